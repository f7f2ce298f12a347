"""What the hook makes of the outputs of validation."""

import json
from pathlib import Path

import pytest
import trained
from kit import HOOK, alarms, classes
from trained import COLOURS, edit_masks, exchange, train, write_squares

from mmlabelcheck.auditing.rules.registry import TRAINED_REGISTRY

OFTEN = {'train_cfg.max_iters': 160, 'train_cfg.val_interval': 20}


def hook(options=''):
    return HOOK.format(f'use_model=False, {options}')


def read_warnings():
    report = json.loads(Path('work/mmlabelcheck.json').read_text())
    return [one for one in alarms(report) if one['rule'] in TRAINED_REGISTRY.rules]


def write_invisible_cracks():
    write_squares(values=(1,), side=3, colours=COLOURS[[0, 0]])
    return classes('background', 'crack', 'unused')


@pytest.mark.slow
def test_a_healthy_job_hears_nothing_and_has_the_same_weights(project):
    write_squares()
    plain = train(project, **OFTEN).model.state_dict()
    watched = train(project, hook(), **OFTEN).model.state_dict()
    assert all(plain[name].equal(watched[name]) for name in plain) and read_warnings() == []


@pytest.mark.slow
def test_exchanged_ids_are_logged_once_and_stop_nothing(project):
    write_squares()
    edit_masks('val/*', exchange)
    runner = train(project, hook(), **OFTEN)
    (finding,) = read_warnings()
    assert finding['rule'] == 'ids-exchanged' and 'after 120 steps' in finding['notes'][-1]
    log = next(Path(runner.log_dir).glob('*.log')).read_text()
    assert log.count('warning[ids-exchanged]') == log.count('mmlabelcheck audit config.py') == 1
    assert runner.iter == 160


@pytest.mark.slow
def test_a_lost_class_waits_for_the_second_half(project):
    schedule = {'train_cfg.max_iters': 280, 'train_cfg.val_interval': 20}
    train(project, hook("fail_on='warning'"), write_invisible_cracks(), **schedule)
    (finding,) = read_warnings()
    assert "never 'crack'" in finding['message'] and 'after 140 steps' in finding['notes'][-1]


@pytest.mark.slow
@pytest.mark.parametrize(
    'options, steps',
    [('', 40), ('check_scores=False', 100), ("ignore='class-never-predicted'", 100)],
)
def test_a_short_trial_and_a_silenced_rule_give_no_warning(project, options, steps):
    schedule = {'train_cfg.max_iters': steps, 'train_cfg.val_interval': 20}
    train(project, hook(options), write_invisible_cracks(), **schedule)
    assert read_warnings() == []


@pytest.mark.operators
@pytest.mark.parametrize('resizes_labels', [True, False])
def test_exchanged_categories_with_labels_in_either_frame(project, resizes_labels):
    trained.write_objects()
    project.change('val', category_id=lambda old: (0, 2, 1, 3)[old])
    order = '_base_.val_dataloader.dataset.pipeline[1:3] = _base_.insects.pipeline[2:0:-1]'
    train(project, hook(), '' if resizes_labels else order, base='detection')
    assert [finding['rule'] for finding in read_warnings()] == ['ids-exchanged']
