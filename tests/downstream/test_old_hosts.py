"""Our reading of old configs against MMSegmentation 0.30 and MMDetection 2.28 themselves."""

import json
import os
import subprocess
import sys

import pytest
from kit import write
from old_configs import old_detection, old_segmentation

FOLDER = os.environ.get('OLD_HOSTS')
pytestmark = pytest.mark.skipif(not FOLDER, reason='`make downstream` installs the old libraries')
COUNT = """
import importlib.machinery, json, sys, types
import numpy as np
operators = sys.modules['mmcv._ext'] = types.ModuleType('mmcv._ext')
operators.__spec__ = importlib.machinery.ModuleSpec('mmcv._ext', None)
operators.__getattr__ = lambda name: object.__getattribute__(object, name) if '__' in name else 0
from mmcv import Config
config, counts = Config.fromfile('old.py'), {}
for split in ('train', 'val'):
    given = dict(config.data[split], test_mode=split == 'val')
    if 'img_dir' not in given:
        from mmdet.datasets import build_dataset
        dataset = build_dataset(given)
        labels = np.concatenate([dataset.get_ann_info(i)['labels'] for i in range(len(dataset))])
        counts[split] = np.bincount(labels, minlength=3).tolist()
        continue
    from mmseg.datasets import build_dataset
    dataset = build_dataset(given)
    size = len(dataset.CLASSES)
    if split == 'train':
        labels = np.ravel([dataset[i]['gt_semantic_seg'] for i in range(len(dataset))])
        counts[split] = np.bincount(labels, minlength=size)[:size].tolist()
    else:
        blank = np.zeros((32, 48), np.int64)
        areas = [dataset.pre_eval(blank, i)[0][3].numpy() for i in range(len(dataset))]
        counts[split] = np.sum(areas, 0).astype(int).tolist()
print(json.dumps(counts))
"""
REDUCED = dict(reduce_zero_label=True)


def counted_by_the_host():
    environment = {**os.environ, 'PYTHONPATH': os.pathsep.join([FOLDER, *sys.path])}
    done = subprocess.run([sys.executable, '-c', COUNT], env=environment, capture_output=True)
    assert not done.returncode, done.stderr.decode()[-500:]
    return json.loads(done.stdout.splitlines()[-1])


def counted_by_us(project):
    return {split: tally['counts'] for split, tally in project.check('old.py')['labels'].items()}


@pytest.mark.parametrize(
    'settings',
    [
        dict(values=(0, 1, 1, 2, 255)),
        dict(values=(0, 1, 2, 2, 3), loader=REDUCED),
        dict(values=(0, 1, 2, 2, 3), **REDUCED),
        dict(values=(0, 1, 2, 2), ignore_index=1),
        dict(
            values=(0, 1, 1, 2, 7, 7, 7),
            type='CityscapesDataset',
            classes=('traffic sign', 'road', 'sidewalk'),
            img_suffix='.jpg',
            seg_map_suffix='.png',
        ),
    ],
    ids=['plain', 'flag of the loader', 'flag of the dataset', 'ignore value', 'subset'],
)
def test_masks(project, settings):
    old_segmentation(project, **settings)
    assert counted_by_us(project) == counted_by_the_host()


@pytest.mark.parametrize('voc', [False, True])
def test_boxes(project, voc):
    old_detection(project, ('ant', 'moth', 'fly'), voc=voc)
    if voc:
        project.xml('train0', [('ant', (4, 4, 20, 20), 1), ('fly', (4, 4, 20, 20))])
        project.xml('train1', [('ant', (4, 4, 20, 20))], size=(96, 31))
    else:
        project.change(count=1, iscrowd=1)
        with project.edit() as document:
            document['images'][1]['height'] = 31
            document['annotations'][-1]['area'] = 0
    assert counted_by_us(project) == counted_by_the_host()


def test_the_lvis_base_has_no_pipeline():
    base = os.path.join(FOLDER, 'mmdet/.mim/configs/_base_/datasets/lvis_v0.5_instance.py')
    write('old.py', f'_base_ = {base!r}')
    with pytest.raises(AssertionError, match="required positional argument: 'pipeline'"):
        counted_by_the_host()


@pytest.mark.parametrize('key', ['CLASSES', 'metainfo'])
def test_keys_that_a_dataset_refuses(project, key):
    old_detection(project, **{key: ()})
    with pytest.raises(AssertionError, match=f"unexpected keyword argument '{key}'"):
        counted_by_the_host()
