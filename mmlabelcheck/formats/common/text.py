"""Turn the bytes of a text file into text. No encoding is ever guessed."""

from __future__ import annotations

import json
import locale
import os
import re
from typing import Any

from mmlabelcheck.core.errors import CannotRun

MOST_CONFIG_BYTES = 2**26
MOST_EXPORT_BYTES = 2**29  # A labelling tool's file may hold images too.
_PEEK_BYTES = 2**16
MARKED_UTF_8 = 'UTF-8 with a byte order mark (BOM)'


class NotUtf8(ValueError):
    """Nothing in a file says which encoding it has, and it is not UTF-8."""


def decode_text(data: bytes, errors: str = 'strict') -> str:
    """The text is UTF-8, unless its first bytes prove that it is UTF-16 or UTF-32."""
    try:
        return data.decode(json.detect_encoding(data), errors)
    except UnicodeDecodeError as error:
        line = data.count(b'\n', 0, error.start) + 1
        raise NotUtf8(f'line {line} is not UTF-8; save the file as UTF-8') from None


def name_encoding_mark(data: bytes) -> str:
    """The encoding that the first bytes announce, which most trainers fail on. Empty if none."""
    codec = json.detect_encoding(data)
    if codec == 'utf-8-sig':
        return MARKED_UTF_8
    return '' if codec == 'utf-8' else codec[:6].upper()


def get_system_encoding() -> str:
    """A trainer that calls open() with no encoding reads its files in this one."""
    return locale.getpreferredencoding(False)


def read_file(path: str, most_bytes: int = MOST_CONFIG_BYTES) -> bytes:
    if '\0' in path:
        raise CannotRun(f'{path!r} is not a path')
    try:
        if os.path.getsize(path) > most_bytes:
            raise CannotRun(f'{path} is larger than {most_bytes:,} bytes, the limit for its kind')
        with open(path, 'rb') as file:
            return file.read()
    except OSError as error:
        raise CannotRun(f'cannot read {path}: {error.strerror}') from None


def read_text(path: str, most_bytes: int = MOST_CONFIG_BYTES, errors: str = 'strict') -> str:
    try:
        return decode_text(read_file(path, most_bytes), errors)
    except NotUtf8 as error:
        raise CannotRun(f'cannot read {path}: {error}') from None


def read_unmarked_text(path: str, trainer: str, errors: str = 'strict') -> str:
    """Read a config whose trainer fails on a byte order mark."""
    if mark := name_encoding_mark(read_file(path)):
        raise CannotRun(
            f'{path}:1: the file is saved as {mark}, which {trainer} cannot read; '
            'save it as plain UTF-8'
        )
    return read_text(path, errors=errors)


def split_lines(text: str) -> list[str]:
    """Split only at the line ends that trainers know, since str.splitlines knows more."""
    return re.split(r'\r\n|\r|\n', text)


def read_json(path: str) -> Any:
    try:
        return json.loads(read_text(path, MOST_EXPORT_BYTES))
    except CannotRun:
        raise
    except (ValueError, RecursionError) as error:
        raise CannotRun(f'cannot read {path}: {error}') from None


def peek_at_ends(path: str) -> bytes:
    """The start and the end of a file, by which its format is told. UTF-16 reads as ASCII there."""
    try:
        with open(path, 'rb') as file:
            start = file.read(_PEEK_BYTES)
            file.seek(max(len(start), file.seek(0, os.SEEK_END) - _PEEK_BYTES))
            return (start + file.read()).replace(b'\0', b'')
    except OSError:
        return b''
