"""Configs of MMSegmentation 0.x and MMDetection 2.x, with neither library installed."""

import json
import shlex
import textwrap
from pathlib import Path

import pytest
from kit import alarms, rules, stripes, write
from old_configs import old_detection, old_segmentation

TWO = dict(classes=('background', 'crack'), head=dict(num_classes=2))


def add(text):
    write('old.py', Path('old.py').read_text() + textwrap.dedent(text))


def the_alarm(project):
    (finding,) = alarms(project.check('old.py'))
    return finding


@pytest.mark.mostly_slow
@pytest.mark.parametrize(
    'build, settings',
    [
        (old_segmentation, {}),
        (old_segmentation, dict(head=dict(type='SegFormerHead'))),
        (
            old_segmentation,
            dict(values=range(4), reduce_zero_label=True, loader=dict(reduce_zero_label=True)),
        ),
        (old_detection, {}),
        (old_detection, dict(voc=True)),
    ],
)
def test_valid_config(project, build, settings):
    build(project, **settings)
    report = project.check('old.py')
    assert (alarms(report), report['gaps']) == ([], [])
    assert report['coverage']['train'] == {'checked': 6, 'total': 6}
    assert 'class_weight' in project.run('stats old.py').out


@pytest.mark.mostly_slow
@pytest.mark.parametrize('head', ['FCNHead', 'SegFormerHead'])
@pytest.mark.parametrize(
    'settings, rule, words',
    [
        (dict(values=(0, 1, 2, 7)), 'void-not-ignored', 'data.val.ignore_index'),
        (dict(TWO, values=(0, 255)), 'binary-0-255', 'data.train.ann_dir'),
        (
            dict(loader=dict(reduce_zero_label=True)),
            'reduce-zero-differs',
            'pipeline.1.reduce_zero',
        ),
        (dict(head=dict(num_classes=2)), 'head-too-small', 'model.decode_head.num_classes'),
        (dict(img_suffix='.png'), 'suffix-mismatch', 'data.train.img_suffix'),
        (dict(classes=None), 'classes-missing', 'data.val.classes'),
        (
            dict(type='ISPRSDataset', classes=('biulding', 'tree', 'car')),
            'classes-not-subset',
            'biulding',
        ),
    ],
)
def test_fault_in_segmentation(project, head, settings, rule, words):
    old_segmentation(project, **{**settings, 'head': {**settings.get('head', {}), 'type': head}})
    finding = alarms(project.check('old.py'))[0]
    assert finding['rule'] == rule and words in json.dumps(finding), finding
    assert 'metainfo' not in json.dumps(finding)


def test_a_stray_value_is_certain_only_for_a_released_head(project):
    for head, severity in (('FCNHead', 'error'), ('SegFormerHead', 'warning')):
        old_segmentation(project, head=dict(type=head))
        write('data/masks/train/1.png', stripes((0, 1, 7)))
        assert the_alarm(project)['severity'] == severity


@pytest.mark.mostly_slow
@pytest.mark.parametrize(
    'settings, rule, severity',
    [
        (dict(names=('ant', 'Bee', 'fly')), 'class-name-mismatch', 'error'),
        (dict(names=('ant', 'Bee', 'fly'), voc=True), 'class-name-mismatch', 'error'),
        (dict(count=2), 'head-too-small', 'error'),
        (dict(count=80), 'head-too-large', 'warning'),
        (
            dict(count=80, rest="custom_hooks = [dict(type='NumClassCheckHook')]"),
            'head-too-large',
            'error',
        ),
        (dict(classes='ant', names=('ant',), count=1), 'classes-is-string', 'error'),
        (dict(classes=None), 'classes-missing', 'error'),
    ],
)
def test_fault_in_detection_and_its_fix(project, settings, rule, severity):
    old_detection(project, **settings)
    finding = the_alarm(project)
    assert (finding['rule'], finding['severity']) == (rule, severity)
    options = shlex.split(finding['fixes'][0]['cfg_options'])[1:]
    assert not alarms(project.check('old.py', cfg_options=options))


def test_classes_on_a_wrapper(project):
    old_detection(project)
    add("""
        names = data['train'].pop('classes')
        data['train'] = dict(type='RepeatDataset', times=2, classes=names, dataset=data['train'])
    """)
    finding = the_alarm(project)
    assert 'RepeatDataset' in finding['message']
    assert list(finding['fixes'][0]['set']) == ['data.train.dataset.classes']


def test_lists_of_folders_make_several_datasets(project):
    old_segmentation(project)
    project.masks((0, 1, 9), root='data/more')
    add("""
        data['train'].update(
            img_dir=['images/train', 'more/images/train'],
            ann_dir=['masks/train', 'more/masks/train'])
    """)
    report = project.check('old.py')
    assert report['coverage']['train']['total'] == 12 and 'more/masks' in json.dumps(alarms(report))


def test_a_dataset_class_in_a_clone_is_read_from_its_source(project):
    old_segmentation(project, type='Leaves', classes=None)
    source = """
        import a_library_that_is_not_installed

        class Leaves(CustomDataset):
            CLASSES = {}

            def __init__(self, **kwargs):
                super().__init__(img_suffix='.jpg', seg_map_suffix='.png', **kwargs)
    """
    write(
        'mmseg_custom/datasets/leaves.py', textwrap.dedent(source).format(('soil', 'leaf', 'stem'))
    )
    report = project.check('old.py')
    assert not alarms(report) and report['labels']['train']['classes'] == ['soil', 'leaf', 'stem']
    write('mmseg_custom/datasets/leaves.py', textwrap.dedent(source).format(('leaf', 'stem')))
    assert 'mmseg_custom/datasets/leaves.py' in json.dumps(the_alarm(project))


def test_a_dataset_class_that_is_nowhere_gives_only_warnings(project):
    old_segmentation(project, (0, 100, 200), type='Unknown', classes=None)
    add("custom_imports = dict(imports=['needs_the_old_library'])")
    finding = the_alarm(project)
    assert (finding['rule'], finding['severity']) == ('grey-levels', 'warning')
    old_segmentation(project, type='Unknown', img_dir='lmdb', classes=None)
    report = project.check('old.py')
    assert not rules(report) and report['gaps'] == ['train and val: no labels were read']


def test_fix_refuses(project):
    old_segmentation(project)
    result = project.run('fix old.py -o new.py')
    assert result.status == 2 and 'MMSegmentation 0.x' in result.err


@pytest.mark.parametrize('key', ['CLASSES', 'metainfo'])
def test_names_under_a_key_that_the_dataset_refuses(project, key):
    names = ('ant', 'bee', 'fly')
    old_detection(project, classes=None, **{key: names if key.isupper() else dict(classes=names)})
    finding = the_alarm(project)
    assert finding['rule'] == 'classes-misplaced' and key in finding['message']
    assert finding['fixes'][0]['set']['data.train.classes'] == list(names)


def test_the_hook_of_the_trainer_counts_the_mask_head_too(project):
    head = "model['roi_head'] = dict(mask_head=dict(type='FCNMaskHead'))"
    old_detection(project, rest=f"{head}\ncustom_hooks = [dict(type='NumClassCheckHook')]")
    add("data['train']['pipeline'][1]['with_mask'] = True")
    finding = the_alarm(project)
    assert (finding['rule'], finding['severity']) == ('head-too-large', 'error')


def test_files_that_val_and_test_share_are_counted_once(project):
    old_segmentation(project)
    add("data['test'] = data['val']")
    write('data/masks/val/1.png', stripes((0, 1, 7)))
    assert '1 of 9 masks' in the_alarm(project)['message']
