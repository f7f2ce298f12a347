"""A folder or list of masks with no config: the command line declares the classes."""

from __future__ import annotations

import os
from dataclasses import replace

from mmlabelcheck.core.classes import NO_NAMES
from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.core.exports import Export
from mmlabelcheck.core.heads import Head
from mmlabelcheck.core.observations import NotChecked
from mmlabelcheck.core.setting import Patch, Setting
from mmlabelcheck.core.setup import Setup
from mmlabelcheck.core.shell import make_path_argument, shell
from mmlabelcheck.core.sources import (
    FileSet,
    LabelPlace,
    Listing,
    MaskMapping,
    MaskSource,
    Split,
    ValueMap,
)
from mmlabelcheck.core.words import listed
from mmlabelcheck.formats.common.folders import IMAGE_SUFFIXES, files_under
from mmlabelcheck.hosts.base import number_of_classes
from mmlabelcheck.hosts.parsing.label_places import LABEL_SUFFIXES, label_places
from mmlabelcheck.hosts.parsing.lists import lines_of, read_pairs
from mmlabelcheck.hosts.trainers.file_project import FileProject

_PHOTOS = ('.jpg', '.jpeg')


class Folder(FileProject):
    """The masks of `mmlabelcheck scan`. An ``export`` has paired them with their images."""

    def __init__(
        self,
        path: str,
        classes: int | None,
        ignore: int,
        reduce_zero: bool,
        root: str | None = None,
        export: Export | None = None,
    ) -> None:
        super().__init__(path, root)
        self.file = self.path = path
        self.values = {
            '--num-classes': classes,
            '--ignore-index': ignore,
            '--reduce-zero-label': reduce_zero,
        }
        self.not_checked: list[str] = []
        self.labels_nearby: list[LabelPlace] = []
        self.listings: dict[Split, Listing] = {} if export else {'files': self._list()}
        for split, items in (export.by_split() if export else {}).items():
            self.listings[split] = Listing([i.image for i in items], [i.mask for i in items])

    def _list(self) -> Listing:
        if os.path.isdir(self.file) or self.file.lower().endswith(IMAGE_SUFFIXES):
            return self._list_masks(self.file)
        return self._read_list(self.file)

    def _read_list(self, path: str) -> Listing:
        lines, _ = lines_of(path)
        first = next((line for line in lines if line.strip()), '')
        entry = first.strip()
        if entry.lower().endswith(IMAGE_SUFFIXES) and os.path.isfile(self.locate(entry)):
            separator: str | None = '\n'  # the whole line is one path
        else:
            separator = next((mark for mark in ',\t;' if mark in first), None)
        columns = (1,) if len(first.split(separator)) == 1 else (2, 3)
        listing = read_pairs(path, self.locate, separator, columns, lenient=True)
        return listing if listing.labels else replace(listing, images=(), labels=listing.images)

    def _list_masks(self, path: str) -> Listing:
        if not os.path.exists(path):
            raise CannotRun(f'{path} does not exist')
        files = (
            files_under(path, (*IMAGE_SUFFIXES, *LABEL_SUFFIXES)) if os.path.isdir(path) else [path]
        )
        others = [file for file in files if file.lower().endswith(LABEL_SUFFIXES)]
        masks = sorted(set(files) - set(others)) if others else files
        self.labels_nearby = label_places(path, masks, others)
        if not masks:
            found = [f'{place.format} labels ({place.path})' for place in self.labels_nearby]
            but = f', but seems to hold {listed(found)}' if found else ''
            raise CannotRun(f'{path} holds no image files{but}')
        # A JPEG file beside a mask of the same name is its photo.
        stems = {os.path.splitext(p)[0] for p in masks if not p.lower().endswith(_PHOTOS)}
        photos = {
            p for p in masks if p.lower().endswith(_PHOTOS) and os.path.splitext(p)[0] in stems
        }
        if photos:
            self.not_checked.append(f'{len(photos):,} JPEG files, taken as photos')
        return Listing(labels=[mask for mask in masks if mask not in photos])

    def _option(self, name: str) -> Setting:
        self._settings[name] = Setting(name, self.values[name])
        return Setting(name, self._patch.get(name, self.values[name]))

    def command_with(self, patch: Patch) -> str:
        size, ignore, reduce_zero = {**self.values, **patch}.values()
        words = ['mmlabelcheck', 'scan', make_path_argument(self.file)]
        if size:
            words += ['--num-classes', str(size)]
        if ignore != 255:
            words.append(f'--ignore-index={ignore}')
        if reduce_zero:
            words.append('--reduce-zero-label')
        if self.root:
            words += ['--root', make_path_argument(self.root)]
        return shell(words)

    def declare(self, with_data: bool) -> Setup:
        size, ignore, reduce_zero = map(self._option, self.values)
        heads = (Head(number_of_classes(size), 'pixels', ignores=(ignore,)),) if size.value else ()
        values = ValueMap(
            uint8=bool(heads) and size.value <= 256, reduce_zero=bool(reduce_zero.value)
        )
        sources = tuple(
            MaskSource(
                key=split,
                split=split,
                kind=Setting('', 'scan'),
                classes=NO_NAMES,
                listing=listing,
                image_reader='exif' if listing.images else None,
                masks=FileSet(
                    self.file if os.path.isdir(self.file) and not listing.images else None
                ),
                mapping=MaskMapping(values, reduce_zero),
                labels_nearby=tuple(self.labels_nearby),
            )
            for split, listing in self.listings.items()
        )
        return Setup(sources, heads=heads, not_checked=tuple(map(NotChecked, self.not_checked)))
