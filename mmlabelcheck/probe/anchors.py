"""Match the boxes of some training samples with the real anchors and the real assigner."""

from __future__ import annotations

import math
from typing import Iterator

import numpy as np

from mmlabelcheck.core.observations import AnchorMatches
from mmlabelcheck.core.spread import spread_evenly
from mmlabelcheck.hosts.openmmlab.config.loading import make_config_dict
from mmlabelcheck.hosts.openmmlab.config.node import Node
from mmlabelcheck.hosts.openmmlab.runtime.environment import require
from mmlabelcheck.hosts.openmmlab.runtime.sample_labels import extract_labels
from mmlabelcheck.probe.watched import Fetched, WatchedSplit

_SAMPLES = 8
_MOST_BOXES = 8  # of one sample, so that a crowded image does not speak for all
_GENERATORS = ('AnchorGenerator', 'SSDAnchorGenerator', 'LegacyAnchorGenerator')


def _matching_by_overlap(model: Node) -> tuple[Node, Node] | None:
    """Other assigners give every object an anchor."""
    for head, training in (
        ('rpn_head', model['train_cfg']['rpn']),
        ('bbox_head', model['train_cfg']),
    ):
        generator, assigner = model[head]['anchor_generator'], training['assigner']
        if generator.type_name in _GENERATORS and assigner.type_name == 'MaxIoUAssigner':
            return generator, assigner
    return None


def anchor_matches(watched: WatchedSplit) -> Iterator[AnchorMatches]:
    nodes = _matching_by_overlap(watched.root['model'])
    if nodes is None or watched.root['model']['data_preprocessor']['batch_augments']:
        return
    torch, instances = require('torch'), require('mmengine.structures').InstanceData
    registry = require('mmdet.registry').TASK_UTILS
    generator, assigner = (registry.build(make_config_dict(node.value)) for node in nodes)
    total, sides, paths = 0, [], []
    spread = spread_evenly(len(watched.dataset), _SAMPLES)
    for fetched in map(watched.fetch, filter(watched.is_safe, spread)):
        boxes = extract_labels(fetched.data).boxes if isinstance(fetched, Fetched) else None
        if boxes is None or not isinstance(fetched, Fetched) or len(fetched.seen.shape) != 3:
            continue
        _, height, width = fetched.seen.shape
        levels = [(math.ceil(height / y), math.ceil(width / x)) for x, y in generator.strides]
        anchors = instances(priors=torch.cat(generator.grid_priors(levels, device='cpu')))
        boxes = boxes[:: max(1, math.ceil(len(boxes) / _MOST_BOXES))]
        truth = instances(bboxes=torch.from_numpy(boxes), labels=torch.zeros(len(boxes)).long())
        matched = assigner.assign(anchors, truth).gt_inds.unique().numpy() - 1
        unmatched = np.delete(boxes, matched[matched >= 0], axis=0)
        total += len(boxes)
        sides += np.sqrt(abs(np.prod(unmatched[:, 2:] - unmatched[:, :2], axis=1))).tolist()
        if len(unmatched):
            paths.append(fetched.seen.path)
    bases = torch.cat(generator.base_anchors)
    smallest = float((bases[:, 2:] - bases[:, :2]).prod(1).sqrt().min())
    yield AnchorMatches(nodes[0].key, nodes[1].key, total, sides, paths, smallest)
