"""Break one value in a shipped config of each of ten families, and see whether it is named.

Each config is tried as a child of the working one, and as one flat file that has no base.
"""

from __future__ import annotations

import multiprocessing
import os
import sys
import tempfile
import time
import warnings
from pathlib import Path
from typing import Any

from deep_sweep import datasets, shrunk
from tiny_data import write_data

import mmlabelcheck
from mmlabelcheck.hosts.openmmlab.runtime.intrusions import allow_missing_operators

# No rule knows any of these faults.
FAULTS: dict[str, tuple[str, Any]] = {
    'mmseg::segformer/segformer_mit-b0_8xb2-160k_ade20k-512x512.py': (
        'model.backbone.sr_ratios',
        [8, 4, 2, 64],
    ),
    'mmseg::pspnet/pspnet_r18-d8_4xb2-80k_cityscapes-512x1024.py': (
        'model.decode_head.in_index',
        1,
    ),
    'mmseg::deeplabv3plus/deeplabv3plus_r18-d8_4xb2-80k_cityscapes-512x1024.py': (
        'model.decode_head.c1_in_channels',
        96,
    ),
    'mmseg::swin/swin-tiny-patch4-window7-in1k-pre_upernet_8xb2-160k_ade20k-512x512.py': (
        'model.backbone.num_heads',
        [5, 6, 12, 24],
    ),
    'mmseg::bisenetv2/bisenetv2_fcn_4xb4-160k_cityscapes-1024x1024.py': (
        'model.backbone.out_indices',
        (0, 1, 2),
    ),
    'mmdet::retinanet/retinanet_r18_fpn_1x_coco.py': ('model.neck.num_outs', 4),
    'mmdet::faster_rcnn/faster-rcnn_r50_fpn_1x_coco.py': (
        'model.roi_head.bbox_head.roi_feat_size',
        14,
    ),
    'mmdet::yolox/yolox_tiny_8xb8-300e_coco.py': ('model.neck.out_channels', 128),
    'mmdet::detr/detr_r18_8xb2-500e_coco.py': ('model.positional_encoding.num_feats', 64),
    'mmdet::fcos/fcos_r18_fpn_gn-head-center-normbbox-centeronreg-giou_8xb8-amp-lsj-200e_coco.py': (
        'optim_wrapper.optimizer.momentum',
        -0.9,
    ),
}


def name_cause(path: str, key: str) -> str:
    start = time.monotonic()
    findings = mmlabelcheck.check(path, deep=True, workers=1, no_cache=True).to_dict()['findings']
    errors = [one for one in findings if one['severity'] == 'error']
    named = [name for one in errors for fix in one['fixes'] for name in fix['set']]
    named += [name for one in errors for fix in one['fixes'] for name in fix['unset']]
    verdict = 'named' if named == [key] else f'MISSED {[one["message"][:200] for one in errors]}'
    return f'{verdict} in {time.monotonic() - start:.0f} s'


def try_fault(base: str) -> tuple[str, str, str]:
    from mmengine import Config

    key, value = FAULTS[base]
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        Path('shipped.py').write_text(f'_base_ = [{base!r}]')
        config = shrunk(Config.fromfile('shipped.py').to_dict())
        config.update(test_dataloader=None, test_evaluator=None, test_cfg=None)
        for dataset in datasets(config):
            write_data(dataset, config['default_scope'])
        working = Config(config)
        working.dump('working.py')
        Path('child.py').write_text(f"_base_ = ['working.py']\n_base_.{key} = {value!r}")
        working.merge_from_dict({key: value})
        working.dump('flat.py')
        return f'{base} {key}', name_cause('child.py', key), name_cause('flat.py', key)


def main() -> int:
    warnings.simplefilter('ignore')
    allow_missing_operators()
    bases = [base for base in FAULTS if any(name in base for name in sys.argv[1:] or [''])]
    results = []
    with multiprocessing.get_context('fork').Pool(2, maxtasksperchild=1) as pool:
        for fault, child, flat in pool.imap_unordered(try_fault, bases):
            print(f'{fault}\n  as a child: {child}\n  flat: {flat}', flush=True)
            results.append((child.startswith('named'), flat.startswith('named')))
    as_child, as_flat = map(sum, zip(*results))
    print(f'of {len(results)} values, {as_child} were named in a child, and {as_flat} when flat')
    return int(as_child < 0.9 * len(results))


if __name__ == '__main__':
    sys.exit(main())
