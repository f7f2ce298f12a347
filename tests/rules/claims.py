"""Where a finding says that the run fails, the host has to fail."""

import functools
import importlib
import inspect
import re
from dataclasses import replace
from pathlib import Path

import pytest
from kit import ROOT, can_train

CLAIM = re.compile(r'\bfails\b|will refuse|cannot be (built|stacked)')
REGISTRIES = ('MODELS', 'TRANSFORMS', 'DATASETS', 'METRICS', 'HOOKS', 'TASK_UTILS', 'OPTIMIZERS')
NOT_OF_A_CLASS = {'type', 'drop_last', 'batch_size', 'on_error', 'num_classes'}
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


def require_known_keys(project, finding):
    """Each key that it advises is read by a class of this config, or by one that it names."""
    from mmlabelcheck.hosts.registry import open_project

    opened = open_project('config.py')
    text = ' '.join(finding['notes'])
    advised = set(re.findall(r'(?<![\w.-])([a-z]+_[a-z_]+)=', text))
    advised |= {key.rpartition('.')[2] for fix in finding['fixes'] for key in fix['set']}
    root = opened.root({key: new for fix in finding['fixes'] for key, new in fix['set'].items()})
    named = [replace(root, value=dict(type=name)) for name in re.findall(r'\b[A-Z]\w+', text)]
    with opened.host():
        nodes = [*root.walk(), *named]
        classes = {node.resolve(registry) for node in nodes for registry in REGISTRIES}
    sources = [
        read_source(base) for cls in classes if inspect.isclass(cls) for base in inspect.getmro(cls)
    ]
    if any(node.type_name == 'nms' for node in nodes):  # This type names a function of mmcv.
        sources.append(inspect.getsource(importlib.import_module('mmcv.ops').nms))
    unknown = [key for key in advised if not any(re.search(rf'\b{key}\b', s) for s in sources)]
    assert set(unknown) - NOT_OF_A_CLASS == set()


@functools.lru_cache(maxsize=None)
def read_source(cls):
    is_of_a_host = cls.__module__.startswith(('mm', 'torch.optim'))
    return inspect.getsource(cls) if is_of_a_host else ''
