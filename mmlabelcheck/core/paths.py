"""Paths on any drive, and those that may have been meant by one that does not exist."""

from __future__ import annotations

import functools
import os
import sys
from typing import Iterable, Iterator

_IMAGE_ENDINGS = ('.jpg', '.jpeg', '.png')


def similar_paths(path: str) -> list[str]:
    stem, suffix = os.path.splitext(path)
    others = _IMAGE_ENDINGS if suffix.lower() in _IMAGE_ENDINGS else ()
    folders = stem.split('/')
    candidates = [
        path.replace('\\', '/'),
        *(stem + other for other in (suffix.upper(), suffix.lower(), *others)),
        *('/'.join(single) + suffix for single in _remove_repeated_folders(folders)),
    ]
    if suffix == '.txt':  # YOLO's label files, where another trainer would have them
        swaps = (('labels', 'images'), ('images', 'labels'), ('labels', 'Labels'))
        candidates += ['/'.join(b if n == a else n for n in folders) + suffix for a, b in swaps]
    return [candidate for candidate in dict.fromkeys(candidates) if candidate != path]


def _remove_repeated_folders(parts: list[str]) -> Iterator[list[str]]:
    """A root that was joined twice, as in data/coco/data/coco/train.json."""
    parts = [part for place, part in enumerate(parts) if part != '.' or not place]
    for length in range(1, len(parts) // 2 + 1):
        for start in range(len(parts) - 2 * length + 1):
            if parts[start : start + length] == parts[start + length : start + 2 * length]:
                yield parts[:start] + parts[start + length :]


def changed_part(written: str, wrong: str, right: str) -> str | None:
    """What ``written``, a part of the path ``wrong``, has to become for it to be ``right``."""
    start = wrong.rfind(written) if written else -1
    while start >= 0:
        before, after = wrong[:start], wrong[start + len(written) :]
        if right.startswith(before) and right[len(before) :].endswith(after):
            return right[len(before) : len(right) - len(after)]
        if right == before + after.lstrip('/'):  # all of it is one too many
            return ''
        start = wrong.rfind(written, 0, start + len(written) - 1)
    return None


def make_relative(path: str, start: str) -> str:
    """No relative path leads to another drive of Windows, so that one is made absolute."""
    try:
        return os.path.relpath(path, start)
    except ValueError:
        return os.path.abspath(path)


def find_common_folder(folders: Iterable[str]) -> str | None:
    """None where they lie on different drives, or only some are absolute."""
    try:
        return os.path.commonpath(list(folders)) or '.'
    except ValueError:
        return None


@functools.lru_cache(maxsize=None)
def is_library_file(file: str) -> bool:
    """Whether this source file is Python's or an installed package's, and so not the user's."""
    file = os.path.normcase(file)  # on Windows, Python itself writes both Lib and lib
    is_installed = not {'site-packages', 'dist-packages'}.isdisjoint(file.split(os.sep))
    # On Windows, Python's compiled modules lie in a folder of their own.
    folders = os.path.dirname(os.__file__), os.path.join(sys.base_prefix, 'DLLs')
    python = [os.path.join(os.path.normcase(folder), '') for folder in folders]
    # NumPy before 1.25 generates the wrappers of its functions, and gives them no real file.
    return is_installed or file.startswith((*python, '<frozen', '<__array_function__'))


def shorten_path(path: str) -> str:
    """A path as short as the working folder allows."""
    absolute, here = os.path.abspath(path), os.path.join(os.getcwd(), '')
    return absolute[len(here) :] if absolute.startswith(here) else absolute
