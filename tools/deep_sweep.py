"""Run `check --deep` on tiny valid data for one shipped config of each family.

Give the names of families or packages, such as mmdet/yolox or mmrotate, to run only those.
"""

from __future__ import annotations

import importlib
import multiprocessing
import os
import re
import sys
import tempfile
import traceback
import warnings
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any, Callable, Sequence

from sweep import KNOWN_FAULTS, family, shipped_configs
from tiny_data import NoWriter, datasets_in, write_data, writer_for

import mmlabelcheck
from mmlabelcheck.hosts.openmmlab.runtime.intrusions import allow_missing_operators

# Shipped configs that only their data or their model shows to be broken.
# tests/hosts/test_shipped_configs.py runs each of these faults.
BROKEN = {
    'upernet_r18_4xb4-80k_ade20k-512x512.py': {'batch-fails'},
    'cascade-rpn_r50-caffe_fpn_1x_coco.py': {'model-fails'},
    'dnl_r50-d8_4xb4-80k_ade20k-512x512.py': {'model-fails'},
    'ssd300_coco.py': {'model-fails'},
    # Its head has 20 classes, and its training masks have 21.
    'san-vit-b16_voc12aug-640x640.py': {*KNOWN_FAULTS['san'], 'void-not-ignored'},
}
SMALL_MODEL = re.compile(r'r18|r50|tiny|[-_][ts][-_]|b0|w18|hr18|small')
SIZE_KEYS = ('scale', 'scales', 'img_scale', 'crop_size', 'size', 'random_size_range', 'stride')
MODEL_STEPS = re.compile('the model|a training step|a validation step')


def shrunk(value: Any, is_size: bool = False) -> Any:
    """Image sizes become a quarter, so that a step takes seconds on a CPU."""
    if isinstance(value, dict):
        return {key: shrunk(item, key in SIZE_KEYS) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return type(value)(shrunk(item, is_size) for item in value)
    if is_size and type(value) is int and value > 256:
        return max(128, value // 128 * 32)
    return value


def datasets(config: dict[str, Any]) -> list[dict[str, Any]]:
    loaders = [config.get(f'{split}_dataloader') for split in ('train', 'val')]
    return [one for loader in loaders if loader for one in datasets_in(loader['dataset'])]


def smallest_first(paths: Sequence[Path]) -> list[Path]:
    return sorted(paths, key=lambda path: (not SMALL_MODEL.search(path.name), len(path.name)))


def choose(paths: Sequence[Path]) -> tuple[Path, dict[str, Any]]:
    """The config with the smallest model, among those whose data can be written."""
    from mmengine import Config

    reason = 'no config of it loads and has data'
    for path in smallest_first(paths):
        try:
            config = Config.fromfile(path).to_dict()
        except Exception:
            continue
        try:
            writers = [writer_for(one, config['default_scope']) for one in datasets(config)]
        except NoWriter as error:
            reason = str(error)
            continue
        if writers and config.get('train_dataloader') and config.get('model'):
            return path, config
    raise NoWriter(reason)


def verdict(path: Path, config: dict[str, Any]) -> tuple[str, str]:
    from mmengine import Config

    # The shipped warm-ups do outlast a training on so few images.
    options = dict(deep=True, workers=1, no_cache=True, ignore='warm-up-too-long')
    report = mmlabelcheck.check(Config(config), **options).to_dict()
    alarms = [finding for finding in report['findings'] if finding['severity'] != 'info']
    details = '; '.join(f'{one["rule"]}: {one["message"]}' for one in alarms)
    known = BROKEN.get(path.name) or KNOWN_FAULTS.get(family(path), set())
    if {one['rule'] for one in alarms} - known:
        return 'FALSE ALARM', details
    if alarms:
        return 'known fault', details
    if skipped := [note for note in report['not_checked'] if MODEL_STEPS.search(note)]:
        return 'clean, but the model did not run', skipped[0]
    return 'clean', '; '.join(report['not_checked'])


def _give_val_its_own_folders(config: dict[str, Any]) -> None:
    """The configs for DOTA validate on their training data, which is rightly reported."""
    train, val = datasets(config)[0], datasets(config)[-1]
    if val is not train and 'DOTA' in val['type'] and val['ann_file'] == train['ann_file']:
        val.update(ann_file='val/annfiles', data_prefix=dict(img_path='val/images'))


def run_family(paths: Sequence[Path]) -> tuple[str, str]:
    try:
        path, config = choose(paths)
    except NoWriter as error:
        return 'no tiny data', f'{family(paths[0])}: {error}'
    config.update(test_dataloader=None, test_evaluator=None, test_cfg=None)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        try:
            _give_val_its_own_folders(config)
            for dataset in datasets(config):
                write_data(dataset, config['default_scope'])
            kind, details = verdict(path, shrunk(config))
            if kind in ('FALSE ALARM', 'known fault'):  # some models need their own size
                kind, at_full_size = verdict(path, config)
                details = at_full_size or f'at its own size; at a quarter, {details}'
        except Exception:
            kind, details = 'CRASH', traceback.format_exc()
    return kind, f'{family(path)}/{path.name}: {details}'


def sweep(wanted: Sequence[str], run: Callable[[Sequence[Path]], tuple[str, str]]) -> Counter[str]:
    """``run`` gets the configs of one family, in a process of its own."""
    warnings.simplefilter('ignore')
    os.environ['MMLABELCHECK_DEBUG'] = '1'
    allow_missing_operators()
    import mmdet.models  # noqa: F401
    import mmseg.models  # noqa: F401

    families = defaultdict(list)
    packages = {name.partition('/')[0] for name in wanted}
    folders = [importlib.import_module(name).__path__[0] for name in sorted(packages)]
    for path in shipped_configs(folders):
        package = path.parts[path.parts.index('.mim') - 1]
        name = f'{package}/{family(path)}'
        is_wanted = not wanted or name in wanted or package in wanted
        if family(path) not in ('_base_', 'common') and is_wanted:
            families[name].append(path)
    totals: Counter[str] = Counter()
    with multiprocessing.get_context('fork').Pool(2, maxtasksperchild=1) as pool:
        for kind, details in pool.imap_unordered(run, families.values()):
            totals[kind] += 1
            print(f'{kind}: {details}', flush=True)
    print(f'{len(families)} families:', '; '.join(f'{n} {kind}' for kind, n in totals.items()))
    return totals


if __name__ == '__main__':
    counts = sweep(sys.argv[1:], run_family)
    sys.exit(bool(counts['FALSE ALARM'] or counts['CRASH'] or not counts))
