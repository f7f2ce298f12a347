"""BiSeNet: a Python file with a `cfg` dict, and lists of `image,label`."""

from __future__ import annotations

import os
import runpy
from dataclasses import replace
from functools import partial

from mmlabelcheck.core.cityscapes import train_ids
from mmlabelcheck.core.classes import NO_NAMES
from mmlabelcheck.core.errors import CannotRun, describe
from mmlabelcheck.core.heads import Head
from mmlabelcheck.core.observations import NotChecked
from mmlabelcheck.core.setting import Setting
from mmlabelcheck.core.setup import Setup
from mmlabelcheck.core.sources import MaskDecoding, MaskSource, Split, ValueMap
from mmlabelcheck.hosts.base import Trainer, number_of_classes
from mmlabelcheck.hosts.parsing.lists import read_pairs, try_listing
from mmlabelcheck.hosts.parsing.origins import trace
from mmlabelcheck.hosts.trainers.file_project import (
    FileProject,
    class_mapping,
    make_fixed_setting,
    stock_note,
)

_UNUSED_IN_COCO = (11, 25, 28, 29, 44, 65, 67, 68, 70, 82, 90)
_COCO_IDS = [label for label in range(182) if label not in _UNUSED_IN_COCO]
_MAPS = {
    'CustomerDataset': ValueMap(),
    'CityScapes': ValueMap(table=train_ids()),
    'CocoStuff': ValueMap(table={old: new for new, old in enumerate(_COCO_IDS)}),
    'ADE20k': ValueMap(reduce_zero=True, keeps_void=False),
}


class BiSeNet(FileProject):
    """A BiSeNet config."""

    def __init__(self, path: str, root: str | None = None) -> None:
        super().__init__(path, root)
        try:
            self.cfg = dict(runpy.run_path(path)['cfg'])
        except KeyError:
            raise CannotRun(f'{path} defines no cfg') from None
        except (Exception, SystemExit) as error:
            raise CannotRun(f'cannot load {path}: {describe(error)}') from error
        self.origins = trace(path, lambda name, path: name).root

    def _get(self, name: str) -> Setting:
        if name not in self.cfg:
            raise CannotRun(f'{self.file}: cfg has no {name}')
        return self.setting(name, self.cfg[name], self.origins.find(f'cfg.{name}')[0].line)

    def _source(self, split: Split, with_data: bool) -> MaskSource:
        dataset, root, file = (
            self._get('dataset'),
            self._get('im_root'),
            self._get(f'{split}_im_anns'),
        )

        def locate(entry: str) -> str:
            return self.locate(os.path.join(str(root.value), entry))

        read = partial(read_pairs, self.locate(str(file.value)), locate, ',')
        listing, failure = try_listing(read) if with_data else (None, None)
        mapping = class_mapping(dataset, _MAPS.get(str(dataset.value)), 'lb_map')
        return MaskSource(
            key=file.key,
            split=split,
            kind=dataset,
            classes=NO_NAMES,
            listing=listing,
            places=(file, root),
            failure=failure,
            image_reader='exif',
            decoding=MaskDecoding('cv2-grey'),
            mapping=replace(mapping, without_remap=dataset.to('CustomerDataset')),
        )

    def declare(self, with_data: bool) -> Setup:
        sources = [self._source('train', with_data)]
        if 'val_im_anns' in self.cfg:
            sources.append(self._source('val', with_data))
        dataset = self._get('dataset').value
        ignore = make_fixed_setting('lb_ignore', 255, f'the class {dataset}')
        head = Head(number_of_classes(self._get('n_cats')), 'pixels', ignores=(ignore,))
        note = stock_note('BiSeNet', dataset, known=str(dataset) in _MAPS)
        return Setup(tuple(sources), heads=(head,), not_checked=(NotChecked(note),))


BISENET_TRAINER = Trainer(
    name='bisenet',
    suffixes=('.py',),
    open=lambda path, options: BiSeNet(path, options.root),
    patterns=(r'^cfg\s*=', r'\btrain_im_anns\b'),
    runs_code=True,
)
