"""Our model of each loader equals the real one, on seeded random input."""

import json
import random
from collections import Counter

import numpy as np
import pytest
from kit import photo, with_palette, write
from PIL import Image

from mmlabelcheck.core.sources import ValueMap
from mmlabelcheck.engine.options import Options
from mmlabelcheck.engine.variant import Variant
from mmlabelcheck.formats.masks.reader import read_mask
from mmlabelcheck.hosts.registry import open_project
from mmlabelcheck.labels.padding import fills
from mmlabelcheck.labels.values import trained_value

IMAGES = {
    'L.png': Image.fromarray,
    'P.png': with_palette,
    '1.png': lambda a: Image.fromarray(a > 100),
    'I16.png': lambda a: Image.fromarray(a.astype(np.uint16) * 3),
    'I.tif': lambda a: Image.fromarray(a.astype(np.int32) - 2),
    'F.tif': lambda a: Image.fromarray(a.astype(np.float32) / 2),
    'L.bmp': Image.fromarray,
    'L.jpg': Image.fromarray,
    'RGB.png': lambda a: Image.fromarray(a).convert('RGB'),
    'LA.png': lambda a: Image.fromarray(a).convert('LA'),
}


@pytest.mark.parametrize('backend', ['pillow', 'cv2'])
@pytest.mark.parametrize('name', IMAGES)
def test_load_annotations(name, backend):
    from mmseg.datasets import LoadAnnotations

    for seed in range(12):
        noise = np.random.default_rng(seed)
        write(
            name, IMAGES[name](noise.choice([0, 1, 2, 3, 90, 254, 255], (9, 13)).astype(np.uint8))
        )
        label_map = (
            {int(v): int(noise.choice([0, 1, 255])) for v in noise.choice(4, 3)}
            if seed % 3
            else None
        )
        results = dict(seg_map_path=name, reduce_zero_label=bool(seed % 2), label_map=label_map)
        real = LoadAnnotations(imdecode_backend=backend)({**results, 'seg_fields': []})[
            'gt_seg_map'
        ]
        file = read_mask(name, backend)
        assert file.channels == (real.shape[2] if real.ndim == 3 else 1)
        if file.channels == 1:
            mapping = ValueMap(uint8=True, reduce_zero=bool(seed % 2), label_map=label_map)
            ours = Counter()
            for value, count in file.counts.items():
                ours[trained_value(value, mapping)] += count
            assert ours == Counter(real.ravel().tolist())


def compare_with_the_dataset(project):
    from mmengine import Config
    from mmengine.registry import DATASETS, init_default_scope

    init_default_scope('mmdet')
    config = Config.fromfile('config.py').train_dataloader.dataset
    dataset = DATASETS.build({**config, 'serialize_data': False})
    instances = [
        i for index in range(len(dataset)) for i in dataset.get_data_info(index)['instances']
    ]
    outcome = Variant.open(open_project('config.py'), Options()).evidence.boxes[0]
    assert outcome.image_kept.sum() == len(dataset)
    tally = project.check()['labels']['train']
    trained = Counter(i['bbox_label'] for i in instances if not i['ignore_flag'])
    assert {label: count for label, count in enumerate(tally['counts']) if count} == trained
    assert tally['ignored'] == sum(i['ignore_flag'] for i in instances)
    assert tally['stored'] - tally['trained'] == sum(
        sum(r.values()) for r in tally['reasons'].values()
    )


def random_dataset_settings(dice, names, **filters):
    filters.update(filter_empty_gt=dice.random() < 0.5, min_size=dice.choice([0, 50]))
    chosen = dict(classes=tuple(dice.sample(names, 3)))
    settings = dict(metainfo=chosen, filter_cfg=filters, indices=dice.choice([None, None, 5, -5]))
    return f'train_dataloader = dict(dataset={settings})'


@pytest.mark.mostly_slow
@pytest.mark.parametrize('seed', range(12))
def test_coco_dataset(project, seed):
    dice, names = random.Random(seed), ['ant', 'bee', 'fly', 'gnat']
    project.coco(random_dataset_settings(dice, names))
    numbers = [-30, -1, 0, 0.5, 1, 10, 20, 30, 60, 200, float('nan'), float('inf')]
    document = dict(
        categories=[dict(id=n, name=dice.choice(names)) for n in dice.sample(range(6), 6)],
        images=[
            dict(
                id=dice.randrange(14),
                file_name='train0.jpg',
                width=96,
                height=dice.choice([40, 64]),
            )
            for _ in range(20)
        ],
        annotations=[
            dict(
                id=number,
                image_id=dice.randrange(15),
                category_id=dice.choice([*range(7), '1']),
                bbox=[dice.choice(numbers if dice.random() < 0.3 else [10, 20]) for _ in range(4)],
                area=dice.choice([0, 5, 5, 5, 5, float('nan')]),
                iscrowd=dice.choice([0, 0, 0, 1, '0']),
                ignore=dice.random() < 0.1,
            )
            for number in range(80)
        ],
    )
    write('data/train.json', json.dumps(document))
    compare_with_the_dataset(project)


@pytest.mark.mostly_slow
@pytest.mark.parametrize('seed', range(8))
def test_xml_dataset(project, seed):
    dice, names = random.Random(seed), ['ant', 'bee', 'fly', 'Fly']
    project.voc(random_dataset_settings(dice, names, bbox_min_size=dice.choice([None, 10])))
    for number in range(15):
        objects = [
            (
                dice.choice(names),
                [dice.choice([0, 5.9, 15.2, 40, 200]) for _ in range(4)],
                dice.choice([0, 0, 1]),
            )
            for _ in range(dice.randrange(5))
        ]
        project.xml(f'train{number}', objects, (96, dice.choice([40, 64])))
    write('data/train.txt', '\n'.join(f'train{number}' for number in range(15)))
    compare_with_the_dataset(project)


@pytest.mark.mostly_slow
@pytest.mark.parametrize(
    'resize',
    [
        "type='Resize', scale=(60, 30), keep_ratio=True",
        "type='Resize', scale_factor=0.8",
        "type='RandomResize', scale=(64, 40), ratio_range=(0.8, 0.8), keep_ratio=True",
        "type='RandomChoiceResize', scales=[32], resize_type='ResizeShortestEdge', max_size=50",
    ],
)
def test_padding_is_predicted(project, resize):
    project.seg(f'_base_.train_dataloader.dataset.pipeline.insert(2, dict({resize}))', train=1)
    for size in ((48, 32), (64, 40), (120, 40), (40, 64), (61, 41)):
        photo('data/images/train/0.jpg', *size)
        write('data/masks/train/0.png', np.zeros(size[::-1], np.uint8))
        evidence = Variant.open(open_project('config.py'), Options()).evidence
        real = project.runner().train_dataloader.dataset[0]['data_samples'].gt_sem_seg
        (fill,) = fills(evidence.setup.masks[0].pipeline.steps, [size])
        assert fill.happens == (real.shape != (32, 48))
