import json
from pathlib import Path

import pytest
from kit import HOOK, both, heads, rules, step, stripes, write

import mmlabelcheck
from mmlabelcheck import LabelCheckError

NO_TIME = 'time_budget=0, background=False'
WITH_TEST = """
test_dataloader = _base_.val_dataloader
test_evaluator = _base_.val_evaluator
test_cfg = dict()
"""


def report():
    return json.loads(Path('work/mmlabelcheck.json').read_text())


def log():
    return ''.join(path.read_text() for path in Path('work').glob('*/*.log'))


def own_lines():
    return [line for line in log().splitlines() if 'mmlabelcheck:' in line]


def test_stops_before_the_first_step_and_writes_both_reports(project):
    project.seg(HOOK.format(''), both('reduce_zero_label=True'))
    with pytest.raises(LabelCheckError) as stop:
        project.train()
    assert project.losses == []
    assert 'config.py:4' in str(stop.value)
    assert "ignore=['reduce-zero-drops-class']" in str(stop.value)
    assert report()['findings'] == project.check()['findings']
    assert log().count('error[reduce-zero-drops-class]') == 2  # at once, and then with its fix
    assert 'reduce-zero-drops-class' in Path('work/mmlabelcheck.html').read_text()


def test_clean_run_logs_one_line_with_its_coverage(project):
    project.seg(HOOK.format(''))
    assert len(project.train()) == 6
    (line,) = own_lines()
    assert 'train all 6, val all 3' in line
    assert report()['coverage']['val'] == {'checked': 3, 'total': 3}


def test_val_is_checked_before_training(project):
    project.seg(HOOK.format(''))
    write('data/masks/val/1.png', stripes((0, 77)))
    with pytest.raises(LabelCheckError, match='val/1.png'):
        project.train()
    assert project.losses == []


def test_testing_does_not_touch_training_data(project):
    project.seg(
        HOOK.format(''), WITH_TEST, "train_dataloader = dict(dataset=dict(data_root='gone'))"
    )
    project.runner().test()
    assert list(report()['coverage']) == ['test']
    write('data/masks/val/1.png', stripes((0, 77)))
    with pytest.raises(LabelCheckError, match='val/1.png'):
        project.runner().test()


@pytest.mark.slow
@pytest.mark.parametrize('workers', [0, 2])
def test_losses_are_bit_identical(project, workers):
    noisy = [
        step(2, "type='PhotoMetricDistortion'"),
        f'train_dataloader = dict(num_workers={workers})',
    ]
    project.seg(*noisy)
    without = project.train()
    project.seg(*noisy, HOOK.format(''), step(2, "type='CheckLabelRange'"))
    assert project.train() == without
    assert len(set(without)) == 6


def test_losses_are_bit_identical_with_a_transform_that_keeps_state(project):
    lines = [
        step(2, "type='CachedMosaic', img_scale=(96, 64), max_cached_images=4"),
        'val_dataloader = val_evaluator = val_cfg = None\ntrain_cfg = dict(max_epochs=2)',
    ]
    project.coco(*lines)
    without = project.train()
    project.coco(*lines, HOOK.format(''))
    assert project.train() == without


@pytest.mark.operators
def test_detection_trains_and_validates(project):
    project.coco(HOOK.format(''), step(3, "type='CheckLabelRange'"))
    assert len(project.train()) == 3
    assert len(own_lines()) == 1


def test_empty_dataset_is_explained(project):
    project.seg(HOOK.format(''), photos='.png')
    with pytest.raises(LabelCheckError, match='img_suffix') as stop:
        project.train()
    assert 'at least one array' in str(stop.value.__cause__)


def test_empty_dataset_that_would_hang_is_explained(project):
    project.seg(HOOK.format(''), both('serialize_data=False'), photos='.png')
    with pytest.raises(LabelCheckError, match='img_suffix'):
        project.train()


def test_evaluator_that_cannot_be_built_is_explained(project):
    project.coco(HOOK.format(''), "val_evaluator = dict(ann_file='coco/val.json')")
    with pytest.raises(LabelCheckError, match='evaluator-file-differs'):
        project.train()


def test_a_crash_with_another_cause_is_left_alone(project):
    project.seg(HOOK.format(''), "train_dataloader = dict(sampler=dict(type='Nonsense'))")
    with pytest.raises(KeyError, match='Nonsense'):
        project.train()
    assert 'Nonsense' in report()['gaps'][-1]


@pytest.mark.mostly_slow
@pytest.mark.parametrize(
    'options', ["fail_on='never'", 'enabled=False', "ignore=['reduce-zero-drops-class']"]
)
def test_ways_to_go_on(project, options):
    project.seg(HOOK.format(options), both('reduce_zero_label=True'))
    assert len(project.train()) == 6
    assert ('error[reduce-zero' in log()) == ('never' in options)


@pytest.mark.slow
def test_warning_stops_only_on_request(project):
    project.seg(HOOK.format(''), heads('num_classes=19'))
    assert len(project.train()) == 6
    assert 'warning[head-too-large]' in log()
    with pytest.raises(LabelCheckError):
        project.train(**{'default_hooks.label_sanity.fail_on': 'warning'})


@pytest.mark.parametrize('options', [{'fail_on': 'info'}, {'max_samples': 0}, {'time_budget': '5'}])
def test_bad_options_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        mmlabelcheck.LabelSanityHook(**options)


def test_file_outside_the_sample_is_named_by_the_batch_check(project):
    project.seg(HOOK.format(NO_TIME))
    write('data/masks/train/4.png', stripes((0, 77)))
    with pytest.raises(LabelCheckError, match='train/4.png: the label 77'):
        project.train()
    assert report()['coverage']['train'] == {'checked': 0, 'total': 6}
    (finding,) = report()['findings']
    assert (finding['rule'], finding['splits']) == ('label-out-of-range', ['train'])
    assert finding['samples'][0]['path'] == 'data/masks/train/4.png'
    assert 'train/4.png: the label 77' in log()
    options = {
        f'default_hooks.label_sanity.{name}': False for name in ('check_batches', 'use_model')
    }
    with pytest.raises(IndexError, match='77'):
        project.train(**options)


def test_sample_is_seeded_and_spread_and_proves_no_absence(project):
    project.seg(HOOK.format('max_samples=4'), both('reduce_zero_label=True'))
    project.train()
    first = report()
    assert [split['checked'] for split in first['coverage'].values()] == [2, 2]
    assert [finding['severity'] for finding in first['findings']] == ['warning']
    project.train()
    assert report() == first


def test_own_bug_does_not_kill_the_job(project, monkeypatch):
    project.seg(HOOK.format(''))
    monkeypatch.setattr('mmlabelcheck.plugin.job_worker.JobCheck', lambda *given: divmod)
    with pytest.raises(TypeError, match='divmod'):
        project.train()
    monkeypatch.delenv('MMLABELCHECK_DEBUG')
    assert len(project.train()) == 6
    assert 'the labels of train and val, the pipelines on real samples' in log()
    assert 'the pixels of all images, since mmlabelcheck failed with TypeError' in log()
    assert report()['gaps'] == ['train and val: no labels were read']


@pytest.mark.parametrize('function', ['JobCheck', 'open_job', 'list_samples'])
def test_labels_are_still_checked_after_a_bug(project, monkeypatch, function):
    project.seg(HOOK.format(''))
    write('data/masks/train/4.png', stripes((0, 77)))
    monkeypatch.delenv('MMLABELCHECK_DEBUG')
    monkeypatch.setattr(f'mmlabelcheck.plugin.job_worker.{function}', lambda *arguments: 1 / 0)
    with pytest.raises(LabelCheckError, match='train/4.png'):
        project.train()


def test_unread_labels_are_not_called_clean(project):
    project.seg(HOOK.format(NO_TIME))
    project.train()
    assert report()['gaps'] == ['train and val: no labels were read']
    assert 'train and val: no labels were read' in log() and 'no problems found' not in log()


def test_run_without_validation_keeps_its_report(project):
    project.seg(
        HOOK.format(''), heads('num_classes=19'), 'val_cfg = val_dataloader = val_evaluator = None'
    )
    project.train()
    assert (rules(report()), report()['gaps']) == (['head-too-large'], [])
    assert len(own_lines()) == 1


@pytest.mark.slow
def test_report_holds_every_check_of_a_job_and_none_of_the_job_before(project):
    project.seg(HOOK.format(''), WITH_TEST, heads('num_classes=19'))
    runner = project.runner()
    runner.train()
    runner.test()
    assert list(report()['coverage']) == ['train', 'val', 'test']
    assert report()['findings'][0]['splits'] == ['train']
    project.seg(HOOK.format(''))
    project.train()
    assert (list(report()['coverage']), rules(report())) == (['train', 'val'], [])


def test_batches_that_do_not_stop_the_run_are_in_the_report(project):
    project.seg(
        HOOK.format(f"{NO_TIME}, fail_on='never'"),
        step(2, "type='CheckLabelRange', on_error='warn'"),
    )
    write('data/masks/train/4.png', stripes((0, 77)))
    with pytest.raises(IndexError):
        project.train()
    assert rules(report()) == ['label-out-of-range']


@pytest.mark.parametrize('workers', [0, 2])
def test_a_stop_by_the_transform_is_in_the_report(project, workers):
    loader = f'train_dataloader = dict(num_workers={workers})'
    project.seg(HOOK.format(NO_TIME), step(2, "type='CheckLabelRange'"), loader)
    write('data/masks/train/4.png', stripes((0, 77)))
    with pytest.raises(LabelCheckError, match='train/4.png'):
        project.train()
    assert [f['samples'][0]['path'] for f in report()['findings']] == ['data/masks/train/4.png']
    assert report()['coverage']['train']['total'] == 6


def test_wrapper_that_cannot_be_built_is_explained(project):
    inner = '_base_.train_dataloader.dataset'
    wrapper = f"dict(_delete_=True, type='RepeatDataset', times=2, indices=3, dataset={inner})"
    project.seg(HOOK.format(''), f'train_dataloader = dict(dataset={wrapper})')
    with pytest.raises(LabelCheckError, match="RepeatDataset has no argument 'indices'"):
        project.train()


def test_runner_that_was_made_in_code(project):
    from mmengine import Config
    from mmengine.registry import MODELS, init_default_scope
    from mmengine.runner import Runner

    project.seg(heads('ignore_index=3'), 'val_evaluator = dict(ignore_index=3)', values=range(4))
    config = Config.fromfile('config.py')
    init_default_scope('mmseg')
    names = 'work_dir train_dataloader train_cfg val_dataloader val_cfg val_evaluator optim_wrapper'

    def train():
        given = {name: config[name] for name in names.split()}
        hooks = [mmlabelcheck.LabelSanityHook()]
        Runner(
            MODELS.build(config.model), **given, custom_hooks=hooks, default_scope='mmseg'
        ).train()

    train()
    assert rules(report()) == []
    write('data/masks/train/1.png', stripes((0, 77)))
    with pytest.raises(LabelCheckError, match='train/1.png'):
        train()


def test_command_line_values_are_not_blamed_on_a_file(project, monkeypatch):
    project.seg(HOOK.format(''))
    monkeypatch.setattr(
        'sys.argv', ['train.py', '--cfg-options', 'model.decode_head.num_classes=2']
    )
    with pytest.raises(
        LabelCheckError, match='fixed.py --cfg-options model.decode_head.num_classes=2'
    ):
        project.train(**{'model.decode_head.num_classes': 2})
    assert report()['findings'][0]['config'][0]['origin'] == 'command line'


def test_a_fix_that_breaks_the_dataset_is_not_offered(project):
    imports = project.module("""
        from mmseg.datasets import BaseSegDataset

        @DATASETS.register_module(force=True)
        class Picky(BaseSegDataset):
            def __init__(self, **arguments):
                super().__init__(**arguments)
                assert not self.reduce_zero_label

            def load_data_list(self):
                return super().load_data_list()
    """)
    project.seg(imports, HOOK.format('').splitlines()[-1], both("type='Picky'"), values=(1, 2, 3))
    with pytest.raises(LabelCheckError):
        project.train()
    (finding,) = report()['findings']
    assert [fix['name'] for fix in finding['fixes'] if fix['verified']] == []
