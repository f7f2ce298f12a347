"""Rules that users write with `mmlabelcheck.rule`."""

import json
import threading
from pathlib import Path

import numpy as np
import pytest
from kit import HOOK, alarms, both, photo, rules, step, stripes, write

import mmlabelcheck
from mmlabelcheck import LabelCheckError
from mmlabelcheck.engine import run

NO_STEM = """
    import mmlabelcheck

    @mmlabelcheck.rule('no-stem', severity='error')
    def no_stem(sample):
        '''Each of our photos shows a stem.'''
        if sample.classes.index('stem') not in sample.mask:
            return 'has no stem'
"""


@pytest.fixture
def seen(no_worker):
    """The samples that a rule is given, by the name of their image."""
    samples = {}

    @mmlabelcheck.rule('record')
    def record(sample):
        name = '/'.join(Path(sample.image_path).parts[-2:])
        samples[name] = sample.split, sample.classes, sample.mask, sample.boxes, sample.labels

    return samples


def without_a_stem(project, *lines):
    project.seg(project.module(NO_STEM), *lines)
    for path in ('train/2', 'val/1'):
        write(f'data/masks/{path}.png', stripes((0, 1)))


def test_one_finding_over_all_files(project):
    without_a_stem(project)
    (finding,) = alarms(project.check())
    assert (finding['rule'], finding['severity'], finding['count']) == ('no-stem', 'error', 2)
    assert finding['message'] == '2 of 9 samples break your rule: Each of our photos shows a stem.'
    assert {Path(one['path']).as_posix() for one in finding['samples']} == {
        'data/masks/train/2.png',
        'data/masks/val/1.png',
    }


def test_it_can_be_silenced_and_explained(project):
    without_a_stem(project)
    report = project.check(ignore='no-stem')
    assert (rules(report), report['silenced'], report['unused_ignores']) == ([], 1, [])
    assert 'did you mean no-stem?' in project.check(ignore='no-stems')['unused_ignores'][0]
    module = next(Path().glob('own_*.py')).stem
    assert 'shows a stem' in project.run(f'explain no-stem --import {module}').out


def test_a_clean_report_says_that_it_ran(project):
    project.seg(project.module(NO_STEM))
    assert 'your rule no-stem' in project.check()['checked']


def test_it_waits_until_other_errors_are_repaired(project):
    without_a_stem(project, both('reduce_zero_label=True'))
    report = project.check()
    assert 'no-stem' not in rules(report) and 'your own rules' in str(report['not_checked'])


def test_the_rules_of_one_config_do_not_reach_the_next(project):
    project.seg()
    write('plain.py', Path('config.py').read_text())
    without_a_stem(project)
    reports = json.loads(project.run('check config.py plain.py --format json').out)
    assert list(map(rules, reports)) == [['no-stem'], []]


def test_the_hook_stops_before_the_first_step(project):
    without_a_stem(project, "default_hooks = dict(label_sanity=dict(type='LabelSanityHook'))")
    with pytest.raises(LabelCheckError, match='has no stem'):
        project.train()
    assert project.losses == []


@pytest.mark.slow
def test_the_hook_applies_a_slow_rule_of_a_script_to_every_sample(project):
    seconds = run._FIRST_ROUND_SECONDS / 4

    @mmlabelcheck.rule('slow')
    def slow(sample):
        import time

        time.sleep(seconds)
        return 'was seen'

    project.seg(HOOK.format(''))
    project.train()
    (finding,) = alarms(json.loads(Path('work/mmlabelcheck.json').read_text()))
    assert finding['count'] == 9


def test_a_rule_that_cannot_reach_the_worker_is_not_checked(project):
    lock = threading.Lock()
    mmlabelcheck.rule('locked', 'error')(lambda sample: str(lock))
    project.seg(HOOK.format(''))
    assert len(project.train()) == 6
    assert 'your rule locked, since' in Path('work/mmlabelcheck.json').read_text()


def test_masks_are_as_the_real_loader_gives_them(project, seen):
    project.seg(both('reduce_zero_label=True'), values=(0, 1, 2, 3))
    assert rules(project.check(ignore='reduce-zero-drops-class')) == []
    real = project.runner().val_dataloader.dataset[0]['data_samples'].gt_sem_seg.data[0].numpy()
    split, names, mask, boxes, labels = seen['val/0.jpg']
    assert (split, names, boxes, labels) == ('val', ('background', 'leaf', 'stem'), None, None)
    assert np.array_equal(mask, real) and 255 in mask and len(seen) == 9


def test_boxes_are_those_that_train(project, seen):
    project.coco()
    project.change(count=1, iscrowd=1)
    project.check()
    _, names, mask, boxes, labels = seen['images/train0.jpg']
    assert (names, mask, labels.tolist()) == (('ant', 'bee', 'fly'), None, [1, 2])
    assert boxes.tolist() == [[26, 6, 46, 30], [48, 6, 68, 30]]


def test_own_steps_count_unless_they_are_random(project, seen):
    imports = project.module("""
        @TRANSFORMS.register_module(force=True)
        class Shift:
            def __init__(self, by_chance):
                self.by_chance = by_chance

            def __call__(self, results):
                right = np.random.randint(1, 4) if self.by_chance else 5
                results['gt_bboxes'].translate_([right, 0])
                return results
    """)
    line = "_base_.train_dataloader.dataset.pipeline.insert(2, dict(type='Shift', by_chance={}))"
    project.coco(imports, line.format(True), line.format(False))
    project.check()
    assert seen['images/train0.jpg'][3][:, 0].tolist() == [9, 31, 53]


def test_boxes_of_another_trainer_are_in_pixels(project, seen):
    for split in ('train', 'val'):
        photo(f'images/{split}/{split}.jpg', 200, 100)
        write(f'labels/{split}/{split}.txt', '0 0.5 0.5 0.5 0.5\n')
    write('data.yaml', 'train: images/train\nval: images/val\nnames: [ant]\n')
    write('own_nothing.py', '')
    project.check('data.yaml', imports='own_nothing')
    assert seen['val/val.jpg'][3].tolist() == [[50, 25, 150, 75]]


def test_pixels_are_loaded_only_when_a_rule_asks(project, no_worker, monkeypatch):
    loaded = []
    monkeypatch.setattr('mmlabelcheck.engine.user_samples._load_mask', lambda *a: loaded.append(a))
    mmlabelcheck.rule('by-name')(lambda sample: sample.image_path.endswith('5.jpg') and 'is odd')
    project.seg()
    assert rules(project.check()) == ['by-name'] and loaded == []


def test_one_rule_cannot_change_what_the_next_sees(project):
    mmlabelcheck.rule('erase')(lambda sample: sample.mask.fill(0))
    mmlabelcheck.rule('blank')(lambda sample: not sample.mask.any() and 'is blank')
    project.seg()
    assert rules(project.check()) == []


@pytest.mark.mostly_slow
@pytest.mark.parametrize(
    'body, words',
    [
        ("return sample.classes.index('dog')", '.py:8 raises ValueError'),
        ('return np.stack([sample.mask, sample.mask[1:]])', '.py:8 raises ValueError'),
        ('raise SystemExit(3)', '.py:8 raises SystemExit'),
        ('return True', '.py:6 returns True, but a rule returns a sentence'),
    ],
)
def test_a_faulty_rule_is_a_warning_with_the_users_line(project, body, words):
    source = (
        f"\nimport mmlabelcheck\n\n@mmlabelcheck.rule('odd', 'error')\ndef odd(sample):\n    {body}"
    )
    project.seg(project.module(source))
    (finding,) = alarms(project.check())
    assert finding['severity'] == 'warning' and words in finding['message']


def test_a_rule_about_masks_is_not_checked_on_boxes(project):
    project.coco(project.module(NO_STEM.replace("'stem')", "'ant')")))
    report = project.check()
    assert rules(report) == [] and 'this dataset has no mask' in str(report['not_checked'])


@pytest.mark.parametrize(
    'arguments, words',
    [
        ([print], 'needs a name'),
        (['a, b'], 'only letters'),
        (['head-too-small'], 'has a rule named'),
        (['mine', 'fatal'], "use one of 'error'"),
    ],
)
def test_bad_arguments_are_refused(arguments, words):
    with pytest.raises(ValueError, match=words):
        mmlabelcheck.rule(*arguments)


def test_a_name_belongs_to_one_function():
    for _ in range(2):
        assert mmlabelcheck.rule('mine')(rules) is rules
    with pytest.raises(ValueError, match="kit.rules has the rule name 'mine'"):
        mmlabelcheck.rule('mine')(alarms)


def test_an_own_step_that_changes_one_mask_in_many(project):
    imports = project.module(
        NO_STEM
        + """
    @TRANSFORMS.register_module(force=True)
    class Erase:
        def __call__(self, results):
            if results['img_path'].endswith('77.jpg'):
                results['gt_seg_map'][results['gt_seg_map'] == 2] = 255
            return results
    """
    )
    project.seg(imports, step(2, "type='Erase'"), train=120)
    (finding,) = alarms(project.check())
    assert finding['count'] == 1 and '77.png' in finding['samples'][0]['path']


def test_a_mistake_is_not_blamed_on_the_kind_of_dataset(project):
    mmlabelcheck.rule('both')(lambda sample: sample.boxes is None and 1 / 0)
    project.seg()
    assert 'ZeroDivisionError' in alarms(project.check())[0]['message']
