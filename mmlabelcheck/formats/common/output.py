"""Write a file whole or not at all."""

from __future__ import annotations

import contextlib
import os
import uuid
from typing import Iterator

from mmlabelcheck.core.errors import CannotRun

_PARTIAL = '.mmlabelcheck-partial'


@contextlib.contextmanager
def explain_write_errors(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise CannotRun(f'cannot write {path}: {error.strerror}') from error


def write_atomically(path: str, data: bytes) -> None:
    folder = os.path.dirname(path)
    # Hidden and without the real suffix, so that no dataset lists it after a kill.
    temporary = os.path.join(folder, f'.{uuid.uuid4().hex}{_PARTIAL}')
    with explain_write_errors(path):
        if os.path.exists(path) and not os.path.isfile(path):  # such as /dev/stdout
            with open(path, 'wb') as file:
                file.write(data)
            return
        try:
            os.makedirs(folder or '.', exist_ok=True)
            with open(temporary, 'wb') as file:
                file.write(data)
            os.replace(temporary, path)
        finally:
            with contextlib.suppress(OSError):
                os.remove(temporary)


def write_draft_file(path: str, data: bytes) -> None:
    """Write a file that nothing reads yet, since its folder is still a draft."""
    with explain_write_errors(path):
        os.makedirs(os.path.dirname(path) or '.', exist_ok=True)
        with open(path, 'xb') as file:
            file.write(data)


def overlap(one: str, other: str) -> bool:
    """Whether one path is, or lies in, the other, with links followed."""
    first, second = (os.path.join(os.path.realpath(path), '') for path in (one, other))
    return first.startswith(second) or second.startswith(first)
