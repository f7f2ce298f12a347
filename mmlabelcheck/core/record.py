"""What the labels of a config were made from."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Mapping, NamedTuple, Sequence

from mmlabelcheck.core.sources import Split

RECORD_KEY = 'mmlabelcheck_record'  # A config names its record under this key.


class RecordedFile(NamedTuple):
    """A file from which labels were made."""

    size: int
    checksum: int | None  # Photos have none, since reading them all would take long.


class RecordedImage(NamedTuple):
    """An image that is in use."""

    split: Split
    labels: Mapping[str, Sequence[int]]  # Each class has a checksum for each object, or its pixels.
    mask: int | None = None  # This is the checksum of its mask file.


@dataclass(frozen=True)
class Record:
    """One version of the labels. Paths in the export are relative to it, with forward slashes."""

    version: int
    options: Mapping[str, Any]  # These are the arguments of `init`.
    data_config: int  # This is the checksum of the generated config.
    is_converted: bool  # Otherwise the config reads the export itself.
    names: Sequence[str]
    values: Mapping[str, str]  # Each stored value of masks has the name of its class.
    images: Mapping[str, RecordedImage]
    files: Mapping[str, RecordedFile]


class CopyRecord(NamedTuple):
    """What the result of one conversion was made from. It lies beside that result."""

    source: str  # This path starts at the record's folder.
    files: Mapping[str, RecordedFile]
    witness: tuple[str, int]  # It has the name and the checksum of one file of the result.


class SourceChanges(NamedTuple):
    """How the files from which labels were made differ from their record."""

    source: str
    copy: str = ''  # These labels were made by a conversion. Otherwise `init` made them.
    added: Sequence[str] = ()
    removed: Sequence[str] = ()
    changed: Sequence[str] = ()
    is_superseded: bool = False  # An update has written newer labels than the source.


class EmptiedImages(NamedTuple):
    """The images that had labels before an update, and have none after it."""

    splits: Mapping[str, Split]  # The keys are their paths.
