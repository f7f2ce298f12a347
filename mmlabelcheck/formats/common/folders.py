"""List the files under a folder."""

from __future__ import annotations

import os

IMAGE_SUFFIXES = ('.png', '.jpg', '.jpeg', '.tif', '.tiff', '.bmp', '.gif', '.webp', '.pgm', '.ppm')


def files_under(folder: str, suffixes: tuple[str, ...] = ('',)) -> list[str]:
    """Sorted paths, without hidden files such as .DS_Store and ._name.png.

    A folder that several links lead to is listed under each of them, as trainers see it.
    """
    found: list[str] = []
    above: dict[str, frozenset[str]] = {folder: frozenset()}  # the real folders on the way to each
    for parent, folders, names in os.walk(folder, followlinks=True):
        real, way = os.path.realpath(parent), above.pop(parent)
        if real in way:  # a link that leads back up
            folders.clear()
            continue
        folders[:] = [name for name in folders if name[0] != '.']
        above.update((os.path.join(parent, name), way | {real}) for name in folders)
        prefix = os.path.join(parent, '')
        found += [prefix + n for n in names if n[0] != '.' and n.lower().endswith(suffixes)]
    return sorted(found)
