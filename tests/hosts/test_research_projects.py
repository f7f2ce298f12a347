"""A project with each habit is clean when it is valid, and the classic faults are found in it."""

import json
from pathlib import Path

import numpy as np
import pytest
from habits import change_detection, in_a_clone, module_name, overriding, with_texts
from kit import alarms, both, classes, heads, rules, step, stripes, write

PARTS = ['head', 'loss', 'model', 'preprocessor', 'metric', 'width']
TWO_CLASSES = classes('background', 'crack')
ALL_HEADS = '_base_.model.decode_head.num_classes = _base_.model.auxiliary_head.num_classes = {}'


def stray(values, split='train'):
    mask = stripes(values)
    mask[:2, :2] = 7
    write(f'data/masks/{split}/1.png', mask)


def says(report, *words):
    text = json.dumps(alarms(report))
    return all(word in text for word in words)


def classic_fault(project, fault, *lines):
    """Returns the words that the report has to contain."""
    if fault == '0/255':
        project.seg(*lines, TWO_CLASSES, ALL_HEADS.format(2), values=(0, 255))
        return ['binary-0-255']
    more, words = {
        'none': ('', []),
        'stray': ('', ['7', 'train/1.png', 'val/1.png']),
        'reduce zero': (both('reduce_zero_label=True'), ['reduce-zero-drops-class']),
        'count': (ALL_HEADS.format(2), ['head-too-small']),
        'name': (
            classes('background', 'laef', 'stem').splitlines()[1],
            ['classes-differ', 'laef'],
        ),
    }[fault]
    project.seg(*lines, more)
    for split in ('train', 'val') if fault == 'stray' else ():
        stray((0, 1, 2), split)
    return words


FAULTS = ['none', 'stray', '0/255', 'reduce zero', 'count', 'name']


@pytest.mark.mostly_slow
@pytest.mark.parametrize('fault', FAULTS)
@pytest.mark.parametrize('part', PARTS)
def test_one_harmless_override(project, part, fault):
    words = classic_fault(project, fault, *overriding(project, part))
    report = project.check()
    assert says(report, *words) and len(alarms(report)) == (fault != 'none'), alarms(report)


@pytest.mark.mostly_slow
@pytest.mark.parametrize('fault', FAULTS)
def test_a_script_does_the_importing(project, fault):
    imports = project.module("""
        from mmseg.datasets import BaseSegDataset

        @DATASETS.register_module(name=f'Clouds_{__name__}')
        class Clouds(BaseSegDataset):
            pass
    """)
    name = module_name(imports)
    types = '\n'.join(
        f'_base_.{s}_dataloader.dataset.type = "Clouds_{name}"' for s in ('train', 'val')
    )
    words = classic_fault(project, fault, types)
    refused = project.run('check config.py')
    assert refused.status == 2 and '--import' in refused.err
    report = json.loads(project.run(f'check config.py --import {name} --format json').out)
    assert says(report, *words) and len(alarms(report)) == (fault != 'none')
    for fix in (fix for finding in alarms(report) for fix in finding['fixes']):
        assert f'--import {name}' in fix['command']


def test_a_head_that_is_not_registered_keeps_the_width_of_its_features(project):
    project.seg("model = dict(decode_head=dict(type='NotImported', out_channels=256))")
    report = project.check()
    assert not alarms(report) and '--import' in report['not_checked'][0]
    project.seg(
        "model = dict(decode_head=dict(type='NotImported', out_channels=256, num_classes=19))"
    )
    (fix,) = alarms(project.check())[0]['fixes']
    assert fix['set'] == {'model.decode_head.num_classes': 3} and not fix['automatic']


@pytest.mark.parametrize('name, words', [('nowhere', 'PYTHONPATH'), ('tools/train.py', 'a name')])
def test_an_import_that_fails(project, name, words):
    project.seg()
    for command in ('check config.py', 'stats config.py', 'fix config.py -o new.py'):
        result = project.run(f'{command} --import {name}')
        assert result.status == 2 and words in result.err
    with pytest.raises(ValueError, match=words):
        project.check(imports=name)


@pytest.mark.mostly_slow
@pytest.mark.parametrize(
    'fault, words',
    [
        ('none', []),
        ('stray', ['label-out-of-range', 'train/1.png']),
        ('0/255', ['binary-0-255', 'val']),
        ('reduce zero', ['single-class-left', 'reduce_zero_label', 'keep-zero']),
        ('count', ['head-too-large']),
        ('name', ['classes-differ']),
    ],
)
def test_a_transform_in_a_clone(project, fault, words):
    lines = [in_a_clone(project), step(2, "type='WhiteToOne'"), TWO_CLASSES]
    if fault != '0/255':
        lines.append(step(2, "type='WhiteToOne'", 'val'))
    if fault == 'reduce zero':
        lines += [
            f'_base_.{s}_dataloader.dataset.reduce_zero_label = True' for s in ('train', 'val')
        ]
    if fault == 'name':
        lines[2] = TWO_CLASSES.replace('crack', 'crakc', 1)
    project.seg(*lines, heads(f'num_classes={19 if fault == "count" else 2}'), values=(0, 255))
    if fault == 'stray':
        stray((0, 255))
    report = project.check()
    assert says(report, *words) and len(alarms(report)) == (fault != 'none'), alarms(report)


def test_change_detection_is_clean_and_trains(project):
    change_detection(project)
    report = project.check()
    assert (alarms(report), report['gaps']) == ([], [])
    assert report['labels']['train']['counts'] == [6 * 32 * 32, 6 * 32 * 16]
    assert project.train()


@pytest.mark.mostly_slow
@pytest.mark.parametrize(
    'settings, words',
    [
        (dict(values=(0, 1)), ['single-class-left', 'turns the stored 1 into 0', 'format_seg_map']),
        (dict(arguments=''), ['binary-0-255']),
        (dict(arguments='', values=(0, 1, 1, 1, 7)), ['7']),
        (dict(arguments='reduce_zero_label=True', values=(0, 1)), ['reduce_zero_label']),
        (dict(classes=1), ['one-channel-without-sigmoid']),
        (dict(classes=19), ['head-too-large']),
        (dict(arguments="metainfo=dict(classes=('unchanged', 'chnaged'))"), ['chnaged']),
    ],
)
def test_faults_in_change_detection(project, settings, words):
    change_detection(project, **settings)
    report = project.check()
    assert says(report, *words) and len(alarms(report)) == 1, alarms(report)


def test_the_fix_for_masks_that_a_threshold_erases_brings_them_back(project):
    change_detection(project, values=(0, 1))
    assert project.run('fix config.py -o new.py').status == 1  # it may be on purpose
    assert project.run('fix config.py -o new.py --choose no-format-seg-map').status == 0
    loaded = project.runner('new.py').val_dataloader.dataset[0]['data_samples'].gt_sem_seg.data
    assert np.array_equal(loaded[0], stripes((0, 1)))


def test_the_second_image_of_a_pair_is_missing(project):
    change_detection(project)
    Path('data/images/train_later/4.jpg').unlink()
    (finding,) = alarms(project.check())
    assert [sample['path'] for sample in finding['samples']] == ['data/images/train_later/4.jpg']


@pytest.mark.mostly_slow
@pytest.mark.parametrize(
    'fault, expected',
    [
        ('none', []),
        ('name', ['class-name-mismatch']),
        ('count', ['head-too-small']),
        ('id', ['unknown-ids']),
        ('file', ['missing-files']),
        ('fractions', ['box-convention']),
    ],
)
def test_a_wrapper_that_adds_texts(project, fault, expected):
    count = 2 if fault == 'count' else 3
    names = ('ant', 'Bee' if fault == 'name' else 'bee', 'fly')
    with_texts(project, f'model = dict(bbox_head=dict(num_classes={count}))', names=names)
    if fault == 'id':
        project.change(count=1, category_id=7)
    if fault == 'fractions':
        project.change(bbox=lambda box: [number / 100 for number in box])
    if fault == 'file':
        Path('data/images/train2.jpg').unlink()
    report = project.check()
    assert rules(report) == expected
    assert fault != 'count' or alarms(report)[0]['severity'] == 'error'  # its wrapper was sampled


@pytest.mark.parametrize('assigned, expected', [(80, []), (3, ['head-channels'])])
def test_text_slots_may_differ_from_the_dataset_but_not_from_the_assigner(
    project, assigned, expected
):
    model = f"""
        model = dict(backbone=dict(type='TwoTowers', text_model=dict(type='Clip')),
                     bbox_head=dict(num_classes=80),
                     train_cfg=dict(assigner=dict(num_classes={assigned})))
    """
    with_texts(project, model)
    assert rules(project.check()) == expected


def test_a_child_may_overrule_the_idle_variable_of_its_base(project):
    project.seg('num_classes = 19')
    heads = 'decode_head=dict(num_classes=3), auxiliary_head=dict(num_classes=3)'
    write('child.py', f"_base_ = 'config.py'\nmodel = dict({heads})")
    assert [rules(project.check(name)) for name in ('config.py', 'child.py')] == [
        ['variable-has-no-effect'],
        [],
    ]


def test_a_dumped_config_has_no_variable_without_effect(project):
    from mmengine import Config

    project.seg()
    flat = Config.fromfile('config.py')
    flat.num_classes, flat.data_root = 150, 'elsewhere'
    flat.dump('flat.py')
    write('child.py', "_base_ = 'flat.py'")
    write('sets_it.py', "_base_ = 'flat.py'\nnum_classes = 19")
    found = [rules(project.check(name)) for name in ('flat.py', 'child.py', 'sets_it.py')]
    assert found == [[], [], ['variable-has-no-effect']]


@pytest.mark.parametrize('name, expected', [('ReinResNet', []), ('Resnet', ['unknown-type'])])
def test_a_backbone_that_is_not_registered_is_a_fault_only_if_misspelt(project, name, expected):
    project.seg(f'model = dict(backbone=dict(type={name!r}))')
    assert rules(project.check(deep=True)) == expected
