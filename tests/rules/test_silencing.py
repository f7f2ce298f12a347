"""--ignore silences one rule and nothing else."""

import itertools
import json
from pathlib import Path
from typing import Callable, NamedTuple

import numpy as np
import pytest
from kit import alarms, rules, stripes, write
from PIL import Image


class Fault(NamedTuple):
    """A change of a sound project, and the error or warning that it gives on its own."""

    rule: str
    marker: str  # text that only this fault puts into a finding
    options: dict = {}
    change_files: Callable = lambda project: None
    part: str = ''  # two faults of one part are not independent


def both(key, value):
    return {f'{split}_dataloader.dataset.{key}': value for split in ('train', 'val')}


def rewrite_masks(function, pattern='*/*.png'):
    def change(project):
        for path in Path('data/masks').glob(pattern):
            write(path, function(np.asarray(Image.open(path))))

    return change


def add_pixel(value, name):
    def change(mask):
        mask = mask.astype(np.uint16 if value > 255 else mask.dtype)
        mask[0, 0] = value
        return mask

    return rewrite_masks(change, name)


def edit_json(function, splits='train val'):
    def change(project):
        for split in splits.split():
            with project.edit(split) as document:
                function(document)

    return change


def remove(path):
    return lambda project: Path(path).unlink()


def swap_two_categories(document):
    categories = document['categories']
    categories[0], categories[1] = categories[1], categories[0]


# Those that rewrite all masks come first, so that a single pixel is added to their result.
SEGMENTATION = {
    'one-based': Fault('one-based-ids', 'from 1', {}, rewrite_masks(lambda m: m + 1), 'ids'),
    'grey': Fault('grey-levels', 'grey levels', {}, rewrite_masks(lambda m: m * 100), 'ids'),
    'wide': Fault(
        'uint8-wrap', '514', {}, rewrite_masks(lambda m: m.astype(np.uint16) * 257), 'ids'
    ),
    'reduced': Fault(
        'reduce-zero-drops-class', 'discards', both('reduce_zero_label', True), part='ids'
    ),
    'stray': Fault('label-out-of-range', 'train/1.png', {}, add_pixel(77, 'train/1.png')),
    'wrapped': Fault('uint8-wrap', 'train/2.png', {}, add_pixel(300, 'train/2.png')),
    'colour': Fault(
        'colour-masks',
        'train/3.png',
        {},
        rewrite_masks(lambda m: np.dstack([m.astype(np.uint8)] * 3), 'train/3.png'),
    ),
    'size': Fault(
        'mask-size-differs', 'train/4.png', {}, rewrite_masks(lambda m: m[:16], 'train/4.png')
    ),
    'missing': Fault('missing-files', 'train/5.png', {}, remove('data/masks/train/5.png')),
    'damaged': Fault(
        'unreadable-files', 'train/6.png', {}, lambda p: write('data/masks/train/6.png', b'x')
    ),
    'no-val': Fault('dataset-build-failed', 'gone', {'val_dataloader.dataset.data_root': 'gone'}),
    'small-head': Fault(
        'head-too-small', 'auxiliary_head', {'model.auxiliary_head.num_classes': 2}
    ),
    'large-head': Fault('head-too-large', 'decode_head', {'model.decode_head.num_classes': 5}),
    'channels': Fault('head-channels', 'out_channels', {'model.decode_head.out_channels': 4}),
    'weights': Fault(
        'class-weight-length',
        'class_weight',
        {'model.auxiliary_head.loss_decode.class_weight': [1.0] * 7},
    ),
}
DETECTION = {
    'typo': Fault(
        'class-name-mismatch', 'Fly', {}, edit_json(lambda d: d['categories'][2].update(name='Fly'))
    ),
    'order': Fault(
        'class-order',
        'another order',
        both('metainfo.classes', ('bee', 'ant', 'fly')),
        part='order',
    ),
    'val-order': Fault(
        'categories-differ', 'val.json', {}, edit_json(swap_two_categories, 'val'), 'order'
    ),
    'repeated-id': Fault(
        'duplicate-ids',
        'annotation id',
        {},
        edit_json(lambda d: d['annotations'][1].update(id=1), 'train'),
    ),
    'no-area': Fault(
        'malformed-annotations',
        "no 'area'",
        {},
        edit_json(lambda d: d['annotations'][4].pop('area'), 'train'),
    ),
    'inverted': Fault(
        'boxes-invalid',
        'inverted',
        {},
        edit_json(lambda d: d['annotations'][7].update(bbox=[30, 30, -9, 9]), 'train'),
    ),
    'unknown-id': Fault(
        'unknown-ids',
        '99',
        {},
        edit_json(lambda d: d['annotations'][9].update(category_id=99), 'train'),
    ),
    'missing': Fault('missing-files', 'train4.jpg', {}, remove('data/images/train4.jpg')),
    'small-head': Fault('head-too-small', 'bbox_head', {'model.bbox_head.num_classes': 2}),
    'id-zero': Fault(
        'annotation-id-zero',
        'id 0',
        {},
        edit_json(lambda d: d['annotations'][0].update(id=0), 'val'),
    ),
}
FAULTS = {'seg': SEGMENTATION, 'coco': DETECTION}
ALONE = [(task, name) for task, faults in FAULTS.items() for name in faults]
PAIRS = [
    (task, one, other)
    for task, faults in FAULTS.items()
    for one, other in itertools.combinations(faults, 2)
    if faults[one].rule != faults[other].rule
    if not faults[one].part or faults[one].part != faults[other].part
]


def build(project, task, *names):
    if task == 'seg':
        project.seg(train=12)
    else:
        project.coco()
    options = {}
    for name in names:
        FAULTS[task][name].change_files(project)
        options.update(FAULTS[task][name].options)
    return options


def shows(report, fault):
    own = [finding for finding in alarms(report) if finding['rule'] == fault.rule]
    return fault.marker in json.dumps(own)


@pytest.mark.mostly_slow
@pytest.mark.parametrize('task, name', ALONE)
def test_a_silenced_fault_does_not_return_under_another_name(project, task, name):
    options, fault = build(project, task, name), FAULTS[task][name]
    assert shows(project.check(cfg_options=options), fault)
    left = rules(project.check(cfg_options=options, ignore=fault.rule))
    # A crash that was seen to happen is a finding of its own.
    assert set(left) <= {'dataset-build-failed', 'pipeline-fails'} - {fault.rule}


@pytest.mark.mostly_slow
@pytest.mark.parametrize('task, one, other', PAIRS)
def test_silencing_one_fault_leaves_the_other(project, task, one, other):
    options = build(project, task, one, other)
    for silenced, kept in itertools.permutations([FAULTS[task][one], FAULTS[task][other]]):
        report = project.check(cfg_options=options, ignore=silenced.rule)
        assert silenced.rule not in rules(report)
        assert shows(report, kept), (silenced.rule, alarms(report))


def test_no_repair_touches_what_was_silenced(project):
    """Making the strays void would make the class that is stored as 258 void as well."""
    project.seg(values=(0, 1, 258), dtype=np.uint16)
    write('data/masks/train/1.png', stripes((0, 1, 77), dtype=np.uint16))
    (finding,) = alarms(project.check(ignore='uint8-wrap'))
    assert finding['samples'][0]['path'] == 'data/masks/train/1.png'
    assert (finding['fixes'], finding['conversions']) == ([], [])


def test_weights_have_to_fit_a_head_whose_count_is_accepted(project):
    loss = "dict(type='mmlabelcheck.WeightedCrossEntropyLoss', class_weight=[1.0] * 3)"
    project.seg(f'model = dict(auxiliary_head=dict(num_classes=5, loss_decode={loss}))')
    assert rules(project.check()) == ['head-too-large']
    assert rules(project.check(ignore='head-too-large')) == ['class-weight-length']
    with pytest.raises(RuntimeError, match='weight'):
        project.train()
