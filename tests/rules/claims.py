"""Where a finding says that the run fails, the host has to fail."""

import re
from pathlib import Path

import pytest
from kit import ROOT, can_train

CLAIM = re.compile(r'\bfails\b|will refuse|cannot be (built|stacked)')
ONLY_WITH_A_RIGHT_PREDICTION = 'as soon as a prediction is right'


def score_the_truth(project):
    import torch

    runner = project.runner()
    dataset, evaluator = runner.val_dataloader.dataset, runner.val_evaluator
    for info in map(dataset.get_data_info, range(len(dataset))):
        found = dict(
            bboxes=torch.tensor([one['bbox'] for one in info['instances']]),
            labels=torch.tensor([one['bbox_label'] for one in info['instances']]),
            scores=torch.ones(len(info['instances'])),
        )
        size = info['height'], info['width']
        evaluator.process([dict(img_id=info['img_id'], ori_shape=size, pred_instances=found)])
    return evaluator.evaluate(len(dataset))


def prove_claimed_failure(project, finding):
    text = ' '.join([finding['message'], *finding['notes']])
    if not CLAIM.search(text) or not can_train('config.py'):
        return
    with pytest.raises(Exception) as crash:
        if ONLY_WITH_A_RIGHT_PREDICTION in text:
            score_the_truth(project)
        else:
            project.train_and_validate(steps=6)
    raised_in = Path(str(crash.traceback[-1].path))
    assert (
        ROOT / 'mmlabelcheck' not in raised_in.parents and ROOT / 'tests' not in raised_in.parents
    )
