"""A COCO file with no config: its own categories are the classes."""

from __future__ import annotations

from dataclasses import replace

from mmlabelcheck.core.annotations import Annotations
from mmlabelcheck.core.classes import ClassList
from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.core.heads import Head
from mmlabelcheck.core.observations import NotChecked
from mmlabelcheck.core.setting import Patch, Setting
from mmlabelcheck.core.setup import Setup
from mmlabelcheck.core.shell import make_path_argument, shell
from mmlabelcheck.core.sources import AnnotationFiles, BoxSource, Listing
from mmlabelcheck.formats.coco import COCO_BOXES
from mmlabelcheck.formats.common.text import peek_at_ends
from mmlabelcheck.hosts.base import number_of_classes
from mmlabelcheck.hosts.trainers.file_project import FileProject


class CocoFile(FileProject):
    """The annotations of `mmlabelcheck scan`. Nothing says where their images are."""

    def __init__(self, path: str, classes: int | None, data: Annotations) -> None:
        super().__init__(path)
        if data.error and b'"shapes"' in peek_at_ends(path):
            raise CannotRun(
                f"{path} holds labelme's polygons. Export them as masks, and scan those."
            )
        self.file = path
        self.names = tuple(dict.fromkeys(category.name for category in data.categories))
        self.classes = classes or len(self.names) or 1

    def command_with(self, patch: Patch) -> str:
        classes = patch.get('--num-classes', self.classes)
        return shell(
            ['mmlabelcheck', 'scan', make_path_argument(self.file), f'--num-classes={classes}']
        )

    def declare(self, with_data: bool) -> Setup:
        self._settings['--num-classes'] = given = Setting('--num-classes', self.classes)
        size = number_of_classes(replace(given, value=self._patch.get(given.key, self.classes)))
        source = BoxSource(
            key='files',
            split='files',
            kind=Setting('', 'scan'),
            classes=ClassList(Setting('', self.names, editable=False), self.names),
            listing=Listing(),
            format=COCO_BOXES,
            annotations=AnnotationFiles(self.file, has_config=False),
        )
        unseen = (NotChecked('the image files', 'only a config says where they are'),)
        return Setup((source,), heads=(Head(size, 'boxes'),), not_checked=unseen)
