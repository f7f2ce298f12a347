"""How files are read, and how that can fail."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, Literal, Mapping, NamedTuple, Optional, Protocol, Tuple, Union

Storage = Optional[Mapping[str, Any]]  # MMEngine's backend_args
# 'pillow-8bit' is Pillow with convert('P'), which makes the white of a 1-bit file 255.
Decoder = Literal['pillow', 'pillow-8bit', 'cv2', 'cv2-grey', 'tifffile']
ImageReader = Literal['exif', 'raw']  # whether the trainer turns an image by its EXIF orientation
FileKey = Union[str, Tuple[str, ...]]  # a path, or those of files that are read together


class ReadAs(NamedTuple):
    """A reader's name, and the option that it is given."""

    reader: str
    option: str = ''


AS_IMAGE = ReadAs('image')
AS_PRESENT = ReadAs('present')
AS_CHECKPOINT = ReadAs('checkpoint')
AS_CHECKSUM = ReadAs('checksum')
AS_COCO = ReadAs('coco')


class ReadError(Enum):
    """The ways in which a file cannot be read."""

    MISSING = auto()
    OVER_LIMIT = auto()
    ABANDONED = auto()  # The user's storage backend cannot run in the sandbox.
    UNREADABLE = auto()


@dataclass(frozen=True)
class ReadFailure:
    """Why one file could not be read."""

    text: str
    kind: ReadError = ReadError.UNREADABLE
    near_miss: bool = False  # it is missing, but there is a file with almost its name
    instead: str | None = None  # the path of that file; or the backend that can decode this one

    def __str__(self) -> str:
        return self.text


class FileResult(Protocol):
    """What any reader returns."""

    @property
    def error(self) -> ReadFailure | None: ...


def is_missing(result: FileResult) -> bool:
    return result.error is not None and result.error.kind is ReadError.MISSING
