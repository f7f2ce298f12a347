"""BiSeNet: a Python file with a `cfg` dict, and lists of `image,label`."""

from __future__ import annotations

import os
import runpy
from functools import partial

from mmlabelcheck.hosts.base import (
    FileProject,
    fixed,
    mapping_fields,
    number_of_classes,
    stock_note,
)
from mmlabelcheck.hosts.parsing.lists import read_pairs, try_listing
from mmlabelcheck.hosts.parsing.origins import trace
from mmlabelcheck.model.cityscapes import train_ids
from mmlabelcheck.model.errors import CannotRun, describe
from mmlabelcheck.model.setup import NO_NAMES, Head, MaskSource, Setting, Setup, ValueMap

_UNUSED_IN_COCO = (11, 25, 28, 29, 44, 65, 67, 68, 70, 82, 90)
_COCO_IDS = [label for label in range(182) if label not in _UNUSED_IN_COCO]
_MAPS = {
    'CustomerDataset': ValueMap(),
    'CityScapes': ValueMap(table=train_ids()),
    'CocoStuff': ValueMap(table={old: new for new, old in enumerate(_COCO_IDS)}),
    'ADE20k': ValueMap(reduce_zero=True, keeps_void=False),
}


class BiSeNet(FileProject):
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

    def declare(self, with_data: bool) -> Setup:
        dataset, root = self._get('dataset'), self._get('im_root')
        mapping = _MAPS.get(str(dataset.value))
        locate = lambda entry: self.locate(os.path.join(str(root.value), entry))  # noqa: E731
        sources = []
        for split in ('train', 'val'):
            if f'{split}_im_anns' not in self.cfg and split == 'val':
                continue
            file = self._get(f'{split}_im_anns')
            read = partial(read_pairs, self.locate(str(file.value)), locate, ',')
            listing, failure = try_listing(read) if with_data else (None, None)
            sources.append(
                MaskSource(
                    file.key,
                    split,
                    dataset,
                    NO_NAMES,
                    listing,
                    (file, root),
                    failure,
                    image_reader='exif',
                    **mapping_fields(dataset, mapping),
                    decoder='cv2-grey',
                    remap_name='lb_map',
                    without_remap=dataset.to('CustomerDataset'),
                )
            )
        ignore = fixed('lb_ignore', 255, f'the class {dataset.value}')
        head = Head(number_of_classes(self._get('n_cats')), ignores=(ignore,))
        note = stock_note('BiSeNet', dataset.value, mapping is not None)
        return Setup(tuple(sources), heads=(head,), not_checked=(note,))
