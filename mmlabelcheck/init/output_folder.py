"""The new folder beside a new config, and the work that all kinds of labels share."""

from __future__ import annotations

import os
import zlib
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Collection, Mapping, Sequence

from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.core.exports import VOID_NAME, Item
from mmlabelcheck.core.reading import AS_CHECKSUM
from mmlabelcheck.core.record import RecordedImage
from mmlabelcheck.core.sources import SPLITS, Split
from mmlabelcheck.formats.common.base import Job
from mmlabelcheck.formats.common.export_folder import stem_of
from mmlabelcheck.formats.common.output import write_draft_file
from mmlabelcheck.formats.common.shapes import join_parts
from mmlabelcheck.formats.record import name_within
from mmlabelcheck.init.options import Earlier
from mmlabelcheck.init.splitting import Splitter
from mmlabelcheck.scan.scanner import Progress, Scanner

Labels = Mapping[str, Sequence[int]]  # These are the labels of one image, as the record has them.


@dataclass
class OutputFolder:
    """It remembers the images that it has split, for the record."""

    data: str
    folder: str
    val_share: float
    scanner: Scanner
    progress: Progress
    earlier: Earlier
    notes: list[str] = field(default_factory=list)
    images: dict[str, RecordedImage] = field(default_factory=dict)
    masks: set[str] = field(default_factory=set)

    def write(self, name: str, content: bytes) -> str:
        path = os.path.join(self.folder, name)
        write_draft_file(path, content)
        return path

    def split(self, items: Sequence[Item], labels: Mapping[str, Labels]) -> dict[Split, list[Item]]:
        """``labels`` are those of each image."""
        names = {item.image: name_within(self.data, item.image) for item in items}
        old_names = match_names(list(names.values()), self.earlier.splits)
        earlier = {
            image: self.earlier.splits[old_names[name]]
            for image, name in names.items()
            if name in old_names
        }
        splitter = Splitter(self.data, self.val_share, self.scanner, self.notes)
        if self.earlier.keeps_val:
            splits = splitter.assign_to_train(items, earlier)
            items = [item for item in items if item.image in splits]
        else:
            splits = splitter.assign(items, labels, earlier)
        self.scanner.scan(Job(AS_CHECKSUM, item.mask) for item in items if item.mask)
        checksums = self.scanner.snapshot().of(AS_CHECKSUM)
        for item in items:
            mask = checksums[item.mask].value if item.mask else None
            entry = RecordedImage(splits[item.image], labels[item.image], mask)
            self.images[names[item.image]] = entry
        self.masks = {item.mask for item in items}
        by_split = {s: [item for item in items if splits[item.image] == s] for s in SPLITS}
        if not by_split['train'] or not by_split['val']:
            raise CannotRun(f'{self.data} no longer has images for both train and val')
        return {split: own for split, own in by_split.items() if own}


def match_names(new: Sequence[str], old: Collection[str]) -> dict[str, str]:
    """The old name of each image that had one.

    A later delivery may have other folders, or other endings. An image whose path is new is
    matched by its bare name, if just one image has left a place of that name.
    """
    matches = {name: name for name in new if name in old}
    gone: dict[str, list[str]] = defaultdict(list)
    come: dict[str, list[str]] = defaultdict(list)
    for names, unmatched in ((old, gone), (new, come)):
        for name in (name for name in names if name not in matches):
            unmatched[stem_of(name).partition('.rf.')[0]].append(name)
    matches.update(
        {own[0]: gone[key][0] for key, own in come.items() if len(own) == len(gone[key]) == 1}
    )
    return matches


def describe_shapes(item: Item) -> Labels:
    labels = defaultdict(list)
    for shape in (shape for shape in join_parts(item) if shape.name != VOID_NAME):
        text = repr((list(map(float, shape.box)), shape.outline, shape.crowd))
        labels[shape.name].append(zlib.crc32(text.encode()))
    return dict(labels)


def common_folder(paths: Sequence[str]) -> str:
    return os.path.commonpath([os.path.dirname(path) for path in paths]) or '.'
