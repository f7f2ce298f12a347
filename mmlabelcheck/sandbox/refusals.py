"""What the sandbox has refused, and whether that explains an error."""

from __future__ import annotations

import errno
import os
import sys
from dataclasses import dataclass, field
from types import FrameType
from typing import NamedTuple

from mmlabelcheck.core.errors import CannotRun, describe
from mmlabelcheck.core.paths import is_library_file, shorten_path

_DENIED = os.strerror(errno.EACCES)  # Compiled code has only this text for a refusal by Landlock.


class Refused(PermissionError):
    """A change that a check may not make. Libraries do without their caches after such an error."""


class Offline(BaseException):
    """A trial needs the network. Libraries would catch an Exception, and try again for minutes."""


class Abandoned(CannotRun):
    """This code cannot run in the sandbox, or has ended a worker. Its text completes "since"."""


class Refusal(NamedTuple):
    """A change that the user's own code has asked for."""

    code: str  # This is its class, its function or its file.
    reason: str  # It completes "since ...".
    path: str | None  # It is None for a program, which could have written anywhere.
    is_on_import: bool


@dataclass
class _Record:
    is_active: bool = False  # This process is a worker.
    first_of_each: dict[tuple[str, bool], Refusal] = field(default_factory=dict)
    on_import: list[Refusal] = field(default_factory=list)
    recent: Refusal | None = None  # This is the last one in the current step of a trial.


RECORD = _Record()


def note_refusal(caller: FrameType, reason: str, path: str | None) -> None:
    """``caller`` is the frame of the user's code that has asked for the change."""
    module = find_own_import()
    refusal = Refusal(_name_code(module or caller), reason, path, module is not None)
    RECORD.first_of_each.setdefault((refusal.code, refusal.is_on_import), refusal)
    RECORD.recent = refusal
    if module:
        RECORD.on_import.append(refusal)


def list_refusals() -> list[Refusal]:
    """Return the first refusal of each piece of the user's code."""
    return list(RECORD.first_of_each.values())


def explain_by_the_sandbox(error: BaseException) -> str | None:
    """Return why the code has failed, if the sandbox may be the cause. It completes "since ...".

    Code may catch a refusal, and then fail for the lack of its file. So any refusal in the current
    step counts.
    """
    seen: list[BaseException] = []
    cause: BaseException | None = error
    while cause is not None and cause not in seen:
        if isinstance(cause, (Refused, Abandoned)):
            return str(cause)
        if isinstance(cause, Offline):
            return 'it needs the network'
        seen.append(cause)
        cause = cause.__cause__ or cause.__context__
    if RECORD.recent:
        failure = error if isinstance(error, CannotRun) else f'it fails with {describe(error)}'
        return f'{RECORD.recent.reason}, and then {failure}'
    if RECORD.is_active and any(map(_is_denied_by_the_kernel, seen)):
        return f'compiled code was refused a write: {error}'
    return None


def _is_denied_by_the_kernel(error: BaseException) -> bool:
    path = getattr(error, 'filename', None)
    is_unreadable = isinstance(path, str) and os.path.exists(path) and not os.access(path, os.R_OK)
    return _DENIED in str(error) and not is_unreadable


def find_own_caller() -> FrameType | None:
    """Return the innermost frame of the user's code that is running.

    What a library does while it is imported is not the user's, whoever has imported it.
    """
    for frame in _list_frames():
        if _is_own(frame):
            return frame
        if _is_top_level(frame) or frame.f_code.co_filename.startswith('<frozen importlib'):
            return None
    return None


def find_own_import() -> FrameType | None:
    """Return the top-level frame of the user's module or config that is being loaded, if any."""
    frame = next(filter(_is_top_level, _list_frames()), None)
    return frame if frame and _is_own(frame) else None


def _list_frames() -> list[FrameType]:
    """Return the frames from the caller of the sandbox up to our own code that has called it."""
    frames = []
    frame: FrameType | None = sys._getframe()
    while frame:
        module = str(frame.f_globals.get('__name__'))
        if not module.startswith(__name__.rpartition('.')[0]):
            if module.partition('.')[0] == 'mmlabelcheck':
                break
            frames.append(frame)
        frame = frame.f_back
    return frames


def _is_own(frame: FrameType) -> bool:
    return not is_library_file(frame.f_code.co_filename)


def _is_top_level(frame: FrameType) -> bool:
    return frame.f_code.co_name == '<module>'


def _name_code(frame: FrameType) -> str:
    code = frame.f_code
    if _is_top_level(frame):
        is_module = '__file__' in frame.f_globals and os.path.isfile(code.co_filename)
        return f'the top level of {shorten_path(code.co_filename) if is_module else "the config"}'
    return type(frame.f_locals['self']).__name__ if 'self' in frame.f_locals else code.co_name
