"""Run `init`, and load what it wrote with the host's own dataset."""

import hashlib
import re
from pathlib import Path

import numpy as np
from kit import ROOT, write


def init(project, base, options='', status=0):
    """``base`` is one of tests/bases, or else is given as it is."""
    if base in ('segmentation', 'detection'):
        base = write(f'{base}.py', (ROOT / f'tests/bases/{base}.py').read_text())
    before = contents('x')
    result = project.run(f'init x -o new.py {f"--base {base}" if base else ""} {options}')
    assert result.status == status, result.out + result.err
    assert contents('x') == before
    assert status == 0 or not list(Path().glob('new*'))
    return result.out + result.err


def contents(folder):
    files = (path for path in Path(folder).rglob('*') if path.is_file())
    return {path: hashlib.sha256(path.read_bytes()).digest() for path in files}


def datasets():
    from mmengine import Config
    from mmengine.registry import DATASETS, init_default_scope

    config = Config.fromfile('new.py')
    init_default_scope(config.default_scope)
    for split in ('train', 'val'):
        dataset = config[f'{split}_dataloader'].dataset
        while 'dataset' in dataset:
            dataset = dataset.dataset
        loaders = [step for step in dataset.pipeline if step['type'].startswith('Load')]
        yield split, DATASETS.build({**dataset, 'pipeline': loaders}), config


def number_of(sample):
    path = Path(sample['img_path'])
    return int(re.search(r'\d+', path.name + path.parent.name)[0])


def loaded_masks():
    """By split and number, with a class's name or 'void' in each pixel."""
    found = {}
    for split, dataset, config in datasets():
        names = dict(enumerate(dataset.metainfo['classes']))
        names[config.model.decode_head.get('ignore_index', 255)] = 'void'
        name_of = np.vectorize(names.__getitem__, otypes=[object])
        found[split] = {number_of(one): name_of(one['gt_seg_map']) for one in dataset}
    return found


def loaded_boxes():
    found = {}
    for split, dataset, _ in datasets():
        names, found[split] = dataset.metainfo['classes'], {}
        for info in map(dataset.get_data_info, range(len(dataset))):
            found[split][number_of(info)] = [
                (names[one['bbox_label']], tuple(round(side) for side in one['bbox']))
                for one in info['instances']
            ]
    return found
