"""Real MMEngine runs, on any of the supported stacks."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from mmlabelcheck.hosts.openmmlab.config import loading
from mmlabelcheck.hosts.openmmlab.runtime.environment import require
from mmlabelcheck.hosts.openmmlab.runtime.intrusions import allow_missing_operators

if TYPE_CHECKING:
    from mmengine.runner import Runner


def train(path: str, **overrides: object) -> Runner:
    """Train as the hosts' tools/train.py does, with mmcv-lite too. Returns the runner."""
    allow_missing_operators()
    cfg = loading.load(path)
    loading.import_custom_modules(path, cfg.get('custom_imports'))
    cfg.merge_from_dict(overrides)
    require('mmengine.registry').init_default_scope(cfg.default_scope)
    runner = require('mmengine.runner').Runner.from_cfg(cfg)
    runner.train()
    return runner


def ious(runner: Runner, classes: int) -> tuple[list[float], list[float]]:
    """Each class's IoU on val: against the labels as loaded, and against the masks as stored."""
    predicted, loaded, stored = [], [], []
    runner.model.eval()
    with require('torch').no_grad():
        for batch in runner.val_dataloader:
            for sample in runner.model.val_step(batch):
                predicted.append(sample.pred_sem_seg.data[0].cpu().numpy())
                loaded.append(sample.gt_sem_seg.data[0].cpu().numpy())
                stored.append(np.asarray(Image.open(sample.seg_map_path)))

    def against(truth: np.ndarray) -> list[float]:
        guess, scores = np.array(predicted)[truth != 255], []
        for label in range(classes):
            ours, theirs = guess == label, truth[truth != 255] == label
            union = (ours | theirs).sum()
            scores.append((ours & theirs).sum() / union if union else float('nan'))
        return scores

    return against(np.array(loaded)), against(np.array(stored))
