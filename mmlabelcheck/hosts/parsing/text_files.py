"""Read the text of a config or a list."""

from __future__ import annotations

import os
import re

from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.formats.common.text import decode_text

MOST_CONFIG_BYTES = 2**26


def shown(path: str) -> str:
    """A path as short as the working folder allows."""
    absolute, here = os.path.abspath(path), os.path.join(os.getcwd(), '')
    return absolute[len(here) :] if absolute.startswith(here) else absolute


def read_text(path: str, most_bytes: int = MOST_CONFIG_BYTES) -> tuple[str, str]:
    """A text file's content, and its codec if that is not plain UTF-8."""
    if '\0' in path:
        raise CannotRun(f'{path!r} is not a path')
    try:
        if os.path.getsize(path) > most_bytes:
            raise CannotRun(f'{path} is larger than {most_bytes:,} bytes, the limit for its kind')
        with open(path, 'rb') as file:
            return decode_text(file.read())
    except OSError as error:
        raise CannotRun(f'cannot read {path}: {error.strerror}') from None


def split_lines(text: str) -> list[str]:
    """Only at the line ends that trainers know; str.splitlines knows more."""
    return re.split(r'\r\n|\r|\n', text)
