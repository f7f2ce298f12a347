"""What the labels of a config were made from."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Mapping, NamedTuple, Sequence

from mmlabelcheck.core.sources import Split

RECORD_KEY = 'mmlabelcheck_record'  # A config names its record under this key.


class RecordedFile(NamedTuple):
    """A file of the export."""

    size: int
    modified: int  # This is in nanoseconds.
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
    train_labels: str  # Train reads this file or folder.
    is_converted: bool  # Otherwise the config reads the export itself.
    names: Sequence[str]
    values: Mapping[str, str]  # Each stored value of masks has the name of its class.
    images: Mapping[str, RecordedImage]
    files: Mapping[str, RecordedFile]


class ExportChanges(NamedTuple):
    """The files of an export that differ from its record."""

    export: str
    added: Sequence[str]
    removed: Sequence[str]
    changed: Sequence[str]
    outdated: Sequence[str] = ()  # Train reads these labels, which are older than the last update.
