"""Each cause of a bad score is built on purpose, and has to be the only finding."""

import json

import numpy as np
import pytest
import trained
from kit import alarms, classes, step
from trained import CHECKPOINT, COLOURS, edit_masks, exchange, train, write_squares

import mmlabelcheck
from mmlabelcheck.auditing.rules.registry import TRAINED_REGISTRY

TESTED_RULES = set()


def finds(rule, *words):
    """The decorated function builds a project. The audit then finds this rule and no other."""
    TESTED_RULES.add(rule)

    def decorate(build):
        def test(project, request):
            build(request.getfixturevalue(build.__code__.co_varnames[0]))
            report = mmlabelcheck.audit('config.py', CHECKPOINT)
            (finding,) = alarms(report.to_dict())
            text = json.dumps(finding)
            assert finding['rule'] == rule and [word for word in words if word not in text] == []
            assert finding['config'] and report.ok
            assert max(map(len, repr(report).splitlines())) <= 160

        trains_a_model = 'project' in build.__code__.co_varnames[:1]
        return pytest.mark.slow(test) if trains_a_model else test

    return decorate


def reconfigure(project, *lines):
    project.config('segmentation', trained.SEGMENTOR, *lines)


@finds('ids-exchanged', "'leaf' and 'stem'", 'masks/val')
def test_two_ids_are_exchanged_in_val(segmentor):
    edit_masks('val/*', exchange)


@finds('ids-exchanged', "'background', 'leaf' and 'stem'")
def test_three_ids_go_round(segmentor):
    edit_masks('val/*', lambda mask: (mask + 1) % 3)


@pytest.mark.operators
@finds('ids-exchanged', "'ant' and 'bee'", 'val.json')
def test_two_categories_are_exchanged_in_val(detector):
    detector.change('val', category_id=lambda old: (0, 2, 1, 3)[old])


@finds('val-prepared-differently', 'Remove val_dataloader.dataset.pipeline.1 (Normalize)')
def test_val_normalises_twice(segmentor):
    reconfigure(segmentor, step(1, "type='Normalize', mean=[128] * 3, std=[64] * 3", 'val'))


@finds('val-prepared-differently', 'only training has Reverse', 'pipeline.2')
def test_only_training_has_a_step_of_the_users(project):
    own = project.module("""
        @TRANSFORMS.register_module(force=True)
        class Reverse:
            def __call__(self, results):
                return dict(results, img=results['img'][..., ::-1].copy())
    """)
    write_squares()
    train(project, own, step(2, "type='Reverse'"), step(3, "type='PhotoMetricDistortion'"))


@finds('val-prepared-differently', 'only val has this Resize')
def test_only_val_is_resized(segmentor):
    reconfigure(segmentor, step(1, "type='Resize', scale=(8, 5)", 'val'))


@finds('val-prepared-differently', 'training shows them', 'Multiply the size')
def test_val_is_far_smaller_than_a_random_resize_of_training(project):
    write_squares(side=7)
    larger = "type='RandomResize', scale=(48, 32), ratio_range=(4.0, 5.0), keep_ratio=True"
    train(
        project,
        step(2, larger),
        '_base_.train_dataloader.dataset.pipeline[3].crop_size = (80, 120)',
        '_base_.model.data_preprocessor.size = (80, 120)',
    )


@finds('val-prepared-differently', 'trained with another bgr_to_rgb', 'Remove model.data_pre')
def test_the_channels_were_turned_after_the_training(segmentor):
    reconfigure(segmentor, '_base_.model.data_preprocessor.bgr_to_rgb = True')


@finds('val-prepared-differently', 'Set model.data_preprocessor.std = [50, 50, 50]')
def test_the_normalisation_was_changed_after_the_training(segmentor):
    reconfigure(segmentor, '_base_.model.data_preprocessor.update(mean=[0] * 3, std=[255] * 3)')


def test_a_fault_of_the_config_is_named_and_not_guessed_from_the_scores(segmentor):
    reconfigure(segmentor, 'val_dataloader = dict(dataset=dict(reduce_zero_label=True))')
    report = mmlabelcheck.audit('config.py', CHECKPOINT)
    assert not report.ok and all('reduce-zero' in one.rule for one in report.findings)


@finds('batch-norm-statistics', 'norm_cfg.momentum', 'The default is 0.1')
def test_the_statistics_lag_behind(project):
    write_squares()
    train(project, "_base_.model.backbone.norm_cfg = dict(type='BN', momentum=0.0001)")


@finds('class-never-predicted', "predicts only 'background'", 'rare', 'small', 'weight')
def test_only_the_background_is_learned(project):
    write_squares(values=(1,), side=3, colours=COLOURS[[0, 0]])
    train(project, classes('background', 'crack', 'unused'))


@finds('class-never-predicted', "'stem'", "is taken for 'leaf'")
def test_a_class_looks_like_another(project):
    write_squares(values=(1, 1))
    edit_masks('train/[0-3].png', lambda mask: mask * (1 + (np.arange(48) >= 24)))
    edit_masks('val/[0-3].png', lambda mask: mask * (1 + (np.arange(48) >= 24)))
    train(project)


@finds('class-never-predicted', "'stem'", 'train has no label of it')
def test_a_class_is_only_in_val(project):
    write_squares()
    write_squares(values=(1,), splits=dict(train=24))
    train(project)


@finds('model-overfits', 'images/val')
def test_val_has_other_objects(segmentor):
    write_squares(colours=COLOURS[[1, 0, 0]], splits=dict(val=8))
    write_squares(colours=COLOURS[[2, 0, 0]], splits=dict(val=4))


@finds('model-underfits', 'max_iters', 'optimizer.lr')
def test_the_model_has_learned_nothing(project):
    write_squares(colours=COLOURS[[0, 0, 0]], side=8)
    weights = "loss_decode=dict(type='CrossEntropyLoss', class_weight=[0.01, 1, 1])"
    train(project, f'_base_.model.decode_head.update({weights})')


def test_a_memorised_training_set_is_only_a_remark(segmentor):
    write_squares(colours=COLOURS[[0, 0, 0]], splits=dict(val=2))
    result = segmentor.run(f'audit config.py {CHECKPOINT} --strict')
    assert result.status == 0 and 'info[training-set-memorised]' in result.out
    assert 'earlier' in result.out


def test_every_rule_is_tested_here():
    tested_otherwise = 'training-set-memorised', 'folder-scores-low'
    assert {*TESTED_RULES, *tested_otherwise} == set(TRAINED_REGISTRY.rules)


def test_a_finding_can_be_silenced_or_made_to_fail(segmentor):
    edit_masks('val/*', exchange)
    command = f'audit config.py {CHECKPOINT} --strict'
    assert segmentor.run(command).status == 1
    silenced = segmentor.run(f'{command} --ignore ids-exchanged')
    assert silenced.status == 0 and '1 silenced' in silenced.out


def test_an_ignored_class_is_not_expected(project):
    write_squares()
    edit_masks('*/*', lambda mask: np.where(np.arange(48) < 8, 2, mask % 2))
    ignored = """
        _base_.model.decode_head.ignore_index = _base_.model.auxiliary_head.ignore_index = 2
        val_evaluator = dict(ignore_index=2)
    """
    train(project, ignored)
    assert mmlabelcheck.audit('config.py', CHECKPOINT).findings == ()
