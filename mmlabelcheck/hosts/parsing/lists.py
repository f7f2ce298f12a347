"""Folders, and the text files that list samples."""

from __future__ import annotations

import os
import re
from dataclasses import replace
from typing import Callable, Iterator, Sequence

from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.core.sources import BuildFailure, Listing
from mmlabelcheck.formats.common.folders import IMAGE_SUFFIXES
from mmlabelcheck.formats.common.limits import MOST_LIST_BYTES
from mmlabelcheck.formats.common.text import (
    decode_text,
    get_system_encoding,
    name_encoding_mark,
    read_file,
    read_text,
    split_lines,
)

_UNDECODED_BYTE = re.compile('[\udc80-\udcff]')


def lines_of(path: str, encoding: str = 'utf-8') -> tuple[list[str], list[tuple[int, str]]]:
    """The lines of a list that a trainer reads in this encoding, and its fault if it cannot."""
    data, faults = read_file(path, MOST_LIST_BYTES), []
    if mark := name_encoding_mark(data):
        text = decode_text(data, 'replace')
        faults.append((1, f'the file is saved as {mark}; save it as plain UTF-8'))
    else:
        text = data.decode(encoding, 'surrogateescape')
    lines = split_lines(text)
    if not lines[-1]:
        lines.pop()
    if undecoded := _UNDECODED_BYTE.search(text):
        number = len(split_lines(text[: undecoded.start()]))
        faults.append((number, f'it is not {encoding.upper()}; save the file in that encoding'))
    return lines, faults


def _windows_fault(entry: str, path: str) -> str | None:
    if '\\' in entry and os.path.exists(path.replace('\\', '/')):
        return f'{entry!r} has Windows separators, which this system reads as part of the name'
    return None


def add_list_faults(
    listing: Listing, file: str | None, suffix: str, strips: bool = True
) -> Listing:
    """Add the faults of the list that the samples come from, if there is a local one."""
    if not file or not os.path.isfile(file):
        return listing
    faults = _stem_list_faults(file, listing.images, suffix, strips)
    return replace(listing, list_file=file, list_faults=faults)


def _stem_list_faults(
    file: str, paths: Sequence[str], suffix: str, strips: bool
) -> list[tuple[int, str]]:
    """Why lines of a list of bare names lead to no file. ``paths`` are what they lead to."""
    lines, faults = lines_of(file)
    if len(lines) != len(paths):  # a subset is in use, so lines and paths do not pair up
        return faults
    for number, (line, path) in enumerate(zip(lines, paths), 1):
        entry = line.strip()
        if not entry:
            fault = 'a blank line, which is read as a sample without a name'
        elif re.fullmatch(r'[^\s.\\,;]+', line) or os.path.exists(path):
            continue
        elif entry != line and not strips:
            fault = f'{line!r} has spaces around the name, which are read as part of it'
        elif len(re.split(r'[\s,;]+', entry)) > 1:
            fault = f'{entry!r} has several columns, where one name without suffix is expected'
        elif entry.lower().endswith((*IMAGE_SUFFIXES, '.xml')):
            fault = f'{entry!r} has a suffix, and {suffix!r} is appended to it'
        else:
            fault = _windows_fault(entry, path) or ''
        if fault:
            faults.append((number, fault))
    return faults


def read_pairs(
    file: str,
    locate: Callable[[str], str],
    separator: str | None,
    columns: Sequence[int] = (2,),
    lenient: bool = False,
    blank_lines_ok: bool = False,
) -> Listing:
    """A list of image and label. ``separator`` None splits at white space.

    ``lenient`` is for a list that no trainer reads: only its paths matter.
    """
    lines, faults = lines_of(file, get_system_encoding())
    if lenient:
        lines = split_lines(read_text(file, MOST_LIST_BYTES))
        lines, faults = [line.strip().replace('\\', '/') for line in lines], []
    images, labels = [], []
    resolve = Resolver(locate)
    for number, line in enumerate(lines, 1):
        fields = [field.strip(' "') if lenient else field for field in line.split(separator)]
        if not line.strip():
            if not (blank_lines_ok or lenient):
                faults.append((number, 'a blank line, which the trainer rejects'))
        elif len(fields) not in columns:
            between = f'{separator!r}' if separator else 'white space'
            wanted = f'an image and a label with {between} between them'
            faults.append(
                (number, f'{line[:120]!r} is not {wanted if max(columns) > 1 else "one path"}')
            )
        else:
            paths = [resolve(entry) for entry in fields[:2]]
            if cause := next(_entry_faults(fields, paths), None):
                faults.append((number, cause))
            else:
                images += paths[:1]
                labels += paths[1:]
    labels = labels if len(labels) == len(images) else []
    return Listing(images, labels, list_file=file, list_faults=faults)


def _entry_faults(fields: Sequence[str], paths: Sequence[str]) -> Iterator[str]:
    for entry, path in zip(fields, paths):
        if entry != entry.strip() and not os.path.exists(path):
            yield f'{entry!r} has spaces around the path, which are read as part of it'
        elif entry[:1] in ('"', "'") and not os.path.exists(path):
            yield f'{entry!r} is in quotes, which are read as part of the path'
        elif '\\' in entry and not os.path.exists(path):
            yield from filter(None, [_windows_fault(entry, path)])


class Resolver:
    """Locates each folder once, however many files a list names in it."""

    def __init__(self, locate: Callable[[str], str]) -> None:
        self.locate = locate
        self.folders: dict[str, str] = {}

    def __call__(self, entry: str) -> str:
        foreign = re.match(r'[A-Za-z]:\\', entry)  # a list that was written for another machine
        folder, name = os.path.split(entry.replace('\\', '/') if foreign else entry)
        if folder in self.folders:
            return os.path.join(self.folders[folder], name)
        path = self.locate(os.path.join(folder, name))
        if os.path.exists(path):
            self.folders[folder] = os.path.dirname(path)
        return path


def try_listing(read: Callable[[], Listing]) -> tuple[Listing, BuildFailure | None]:
    """A list that cannot be opened is a finding about its split, not the end of the check."""
    try:
        return read(), None
    except CannotRun as error:
        return Listing(), BuildFailure(str(error))
