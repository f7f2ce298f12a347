"""The new folder beside a new config, and the work that all kinds of labels share."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from typing import Collection, Hashable, Mapping, Sequence

from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.core.exports import Item
from mmlabelcheck.core.reading import ReadAs
from mmlabelcheck.core.sources import SPLITS, Split
from mmlabelcheck.core.words import plural
from mmlabelcheck.engine.contents import can_decode
from mmlabelcheck.formats.common.base import Job
from mmlabelcheck.formats.common.output import write_unless_other
from mmlabelcheck.labels.contents.leaks import Image, alike_pairs
from mmlabelcheck.labels.contents.splitting import held_out
from mmlabelcheck.scan.scanner import Progress, Scanner

_AS_THUMBNAIL = ReadAs('pixels', 'any color')


@dataclass
class OutputFolder:
    """``folder`` is made only if something has to be written."""

    data: str
    folder: str
    val_share: float
    force: bool
    scanner: Scanner
    progress: Progress
    notes: list[str] = field(default_factory=list)

    def write(self, name: str, content: bytes) -> str:
        path = os.path.join(self.folder, name)
        write_unless_other(path, content, self.force)
        return path

    def split(
        self, items: Sequence[Item], classes: Mapping[str, Collection[Hashable]]
    ) -> dict[Split, list[Item]]:
        """``classes`` are those of each image."""
        splits = {split: [item for item in items if item.split == split] for split in SPLITS}
        loose = [item for item in items if not item.split]
        if splits['train'] and splits['val']:
            self.notes.append('kept the split of the export')
            if loose:
                self.notes.append(f'left out {plural(len(loose), "image")} of no split')
        else:
            pool = [*splits['train'], *splits['val'], *loose]
            if not pool:
                pool, splits['test'] = splits['test'], []
            if len(pool) < 2:
                raise CannotRun('train and val need a labelled image each, and there is only one')
            val = held_out(
                [classes[item.image] for item in pool], self._links(pool), self.val_share
            )
            splits['train'] = [item for at, item in enumerate(pool) if at not in val]
            splits['val'] = [item for at, item in enumerate(pool) if at in val]
            self.notes.append(
                f'the export has no val split; put {len(val):,} of its {len(pool):,} images in val'
            )
        return {split: own for split, own in splits.items() if own}

    def _links(self, items: Sequence[Item]) -> list[tuple[int, int]]:
        place = {item.image: at for at, item in enumerate(items)}
        # Roboflow names the augmented copies of a photo after it.
        originals: dict[str, int] = {}
        names = ((os.path.basename(path).partition('.rf.'), at) for path, at in place.items())
        links = [(originals.setdefault(name, at), at) for (name, mark, _), at in names if mark]
        if not can_decode():
            self.notes.append(
                'OpenCV is not installed, so copies of an image may be in both splits'
            )
            return links
        self.scanner.scan(Job(_AS_THUMBNAIL, path) for path in place)
        read = self.scanner.snapshot().of(_AS_THUMBNAIL)
        images = [Image('', p, read[p].thumbnail, lambda: None) for p in place if read[p].thumbnail]
        return links + [(place[one], place[other]) for one, other in alike_pairs(images)]


def common_folder(paths: Sequence[str]) -> str:
    return os.path.commonpath([os.path.dirname(path) for path in paths]) or '.'
