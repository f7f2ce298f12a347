"""Ultralytics YOLO: data.yaml, with a label file for each image."""

from __future__ import annotations

import os
from contextlib import suppress
from dataclasses import replace
from functools import partial

from mmlabelcheck.core.classes import ClassList
from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.core.heads import Head
from mmlabelcheck.core.observations import NotChecked
from mmlabelcheck.core.setting import Setting
from mmlabelcheck.core.setup import Setup, Unread
from mmlabelcheck.core.sources import (
    SPLITS,
    AnnotationFiles,
    BoxSource,
    BuildFailure,
    Listing,
    Split,
)
from mmlabelcheck.formats.yolo import ULTRALYTICS_BOXES
from mmlabelcheck.hosts.base import Trainer, number_of_classes, whole_number
from mmlabelcheck.hosts.parsing.lists import Resolver, try_listing
from mmlabelcheck.hosts.trainers.file_project import stock_note
from mmlabelcheck.hosts.trainers.ultralytics_paths import datasets_folder, listing_of, resolve_entry
from mmlabelcheck.hosts.trainers.yaml_project import YamlProject

_READ_AS = 'it was read as a config of Ultralytics, which needs that. --trainer chooses another'
# Folders that hold the labels of another task.
_OTHER_TASKS = {
    'masks': 'semantic masks; use `mmlabelcheck scan` on them',
    'depth': 'depth maps, which have no classes',
}


class Ultralytics(YamlProject):
    """A data.yaml."""

    def _count(self) -> Setting:
        count = self.get('nc')
        with suppress(ValueError, TypeError, OverflowError):
            if not isinstance(count.value, bool) and float(count.value).is_integer():
                return replace(count, value=int(float(count.value)))
        return count

    def _classes(self) -> tuple[ClassList, BuildFailure | None]:
        """The classes, and why Ultralytics refuses them, if it does."""
        names, count = self.get('names'), self._count()
        if names.value is None and count.value is None:
            raise CannotRun(f'{self.file} has neither names nor nc; {_READ_AS}')
        if names.value is None:
            return ClassList(count, tuple(map(str, range(number_of_classes(count).value)))), None
        if isinstance(names.value, dict):
            by_id = {str(key): str(name) for key, name in names.value.items()}
            ids = [str(number) for number in range(len(by_id))]
            if set(ids) != set(by_id):
                cause = f'the keys of names have to be 0..{len(ids) - 1}'
                return ClassList(names, tuple(by_id.values())), BuildFailure(
                    cause, settings=(names,)
                )
            return ClassList(names, tuple(by_id[number] for number in ids)), None
        if not isinstance(names.value, (list, tuple)):
            return ClassList(names, (str(names.value),), bare_string=True), None
        return ClassList(names, tuple(map(str, names.value))), None

    def _place(self, split: Split) -> Setting:
        is_renamed = split == 'val' and 'val' not in self.tree and 'validation' in self.tree
        return self.get('validation' if is_renamed else split)

    def _base(self) -> str:
        """The folder at which the paths of the splits start."""
        given = str(self.get('path').value or '')
        if not given:
            return os.path.dirname(self.file)
        bases = [given, os.path.join(datasets_folder(), given)]
        return next(filter(os.path.exists, bases), given)

    def _paths(self, place: Setting, base: str) -> list[str]:
        is_alone = not isinstance(place.value, list)
        entries = [str(entry) for entry in ([place.value] if is_alone else place.value)]
        paths = [resolve_entry(base, entry, is_alone) for entry in entries]
        if not self.root:
            return paths
        given = str(self.get('path').value or '')
        under_root = [self.locate(os.path.join(given, entry)) for entry in entries]
        return [one if os.path.exists(one) else path for one, path in zip(under_root, paths)]

    def _misplaced_base(self, place: Setting) -> BuildFailure | None:
        """A relative `path` that is meant to start at this file."""
        base = self.get('path')
        meant = os.path.abspath(os.path.join(os.path.dirname(self.file), str(base.value)))
        if not base.value or not all(map(os.path.exists, self._paths(place, meant))):
            return None
        return BuildFailure(
            f'Ultralytics looks for {base.value!r} in the working folder and in its datasets '
            f'folder, not beside {os.path.basename(self.file)}',
            settings=(base,),
            patch=base.to(meant),
            repair='give the whole path',
        )

    def _keypoints(self) -> str:
        shape = self.get('kpt_shape').value
        is_pair = isinstance(shape, list) and [type(number) for number in shape] == [int, int]
        return '{}x{}'.format(*shape) if is_pair and shape[0] > 0 and shape[1] in (2, 3) else ''

    def _source(self, split: Split, with_data: bool) -> BoxSource:
        classes, refusal = self._classes()
        place, listing, failure = self._place(split), None, None
        if with_data:
            locate = Resolver(self.locate) if self.root else str
            paths = self._paths(place, self._base())
            listing, failure = try_listing(partial(listing_of, paths, locate))
            failure = failure and (self._misplaced_base(place) or failure)
        return BoxSource(
            key=split,
            split=split,
            kind=Setting('', 'Ultralytics'),
            classes=classes,
            listing=listing,
            places=(place, self.get('path')) if 'path' in self.tree else (place,),
            failure=refusal or failure,
            image_reader='exif' if _pillow_opens(listing) else None,
            format=ULTRALYTICS_BOXES,
            annotations=AnnotationFiles(reader_option=self._keypoints()),
        )

    def _other_task(self, sources: list[BoxSource]) -> str | None:
        """With label files beside them, such a folder does not keep it from training on boxes."""
        labels = (path for source in sources if source.listing for path in source.listing.labels)
        folders = [name for name in _OTHER_TASKS if os.path.isdir(os.path.join(self._base(), name))]
        return folders[0] if folders and not any(map(os.path.isfile, labels)) else None

    def _unread(self, task: str) -> Setup:
        splits = [split for split in SPLITS if self._place(split).value]
        unread = tuple(Unread(split, split) for split in splits)
        return Setup(unread=unread, not_checked=(NotChecked(_OTHER_TASKS[task]),))

    def declare(self, with_data: bool) -> Setup:
        if self.get('masks_dir').value:
            return self._unread('masks')
        sources = []
        for split in SPLITS:
            if self._place(split).value:
                sources.append(self._source(split, with_data))
            elif split != 'test':
                raise CannotRun(f'{self.file} has no {split}; {_READ_AS}')
        if with_data and (task := self._other_task(sources)):
            return self._unread(task)
        count = self._count()
        heads = (
            () if count.value is None else (Head(whole_number(count), 'boxes', must_be='equal'),)
        )
        note = stock_note('Ultralytics', 'YOLODataset', known=True)
        return Setup(tuple(sources), heads=heads, not_checked=(NotChecked(note),))


def _pillow_opens(listing: Listing | None) -> bool:
    """Ultralytics installs a plugin for the formats that this Pillow may lack."""
    from PIL import Image

    suffixes = {os.path.splitext(path)[1].lower() for path in listing.images} if listing else set()
    plugged_in = suffixes & {'.avif', '.heic', '.heif'}
    return not plugged_in or plugged_in <= set(Image.registered_extensions())


ULTRALYTICS_TRAINER = Trainer(
    name='ultralytics',
    suffixes=('.yaml', '.yml'),
    open=lambda path, options: Ultralytics(path, options.root),
    patterns=(r"""(^|[{,]\s*)["']?(names|nc|train)["']?\s*:""",),
)
