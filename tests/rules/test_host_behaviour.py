"""What findings say about the host, beyond the failures that every scenario proves."""

import math

import pytest
from kit import alarms, heads, rules, shipped_model
from scenarios import SCENARIOS

UNBUILDABLE = [scenario for scenario in SCENARIOS if scenario.rule == 'dataset-build-failed']


@pytest.mark.parametrize('scenario', UNBUILDABLE, ids=lambda scenario: scenario.build.__name__)
def test_the_neighbour_of_an_unbuildable_dataset_can_be_built(project, scenario):
    scenario.build(project, False)
    runner = project.runner(test_dataloader=None)
    assert len(runner.train_dataloader.dataset) and len(runner.val_dataloader.dataset)


def inverted_box(project, model):
    project.voc(
        shipped_model('mmdet', f'_base_/models/{model}_r50_fpn.py'),
        "_base_.model.get('rpn_head', {}).update(num_classes=1)",
    )
    project.xml('train1', [('ant', (50, 40, 10, 5))])
    assert rules(project.check()) == ['boxes-invalid']


@pytest.mark.operators
def test_some_models_fail_on_an_inverted_box(project):
    inverted_box(project, 'faster-rcnn')
    with pytest.raises(RuntimeError, match='ROIs'):
        project.train()


@pytest.mark.operators
def test_some_models_give_nan_on_an_inverted_box(project):
    inverted_box(project, 'retinanet')
    assert any(map(math.isnan, project.train()))


def test_void_that_tversky_loss_does_not_ignore_trains_as_the_last_class(project):
    def losses(void):
        loss = "loss_decode=dict(type='TverskyLoss')"
        ignored = heads(f'ignore_index=3, {loss}'), 'val_evaluator = dict(ignore_index=3)'
        project.seg(*ignored, values=(0, 1, void))
        return project.train()

    as_the_last_class = losses(2)
    assert losses(3) == as_the_last_class
    assert 'trains as the last class' in alarms(project.check())[0]['message']
