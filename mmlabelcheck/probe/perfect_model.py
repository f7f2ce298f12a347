"""The true labels, as the network sees them, through the real post-processing and metric."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Generator, Iterator, Sequence

import numpy as np

from mmlabelcheck.core.errors import describe
from mmlabelcheck.core.observations import (
    BestScore,
    Crash,
    NotChecked,
    Observation,
    Passed,
    ResizedTruth,
    ScoreNames,
    Stage,
)
from mmlabelcheck.core.place import find_preprocessor
from mmlabelcheck.hosts.openmmlab.code.classes import is_stock, name_own_code, overrides
from mmlabelcheck.hosts.openmmlab.config.evaluators import metrics
from mmlabelcheck.hosts.openmmlab.config.node import Node
from mmlabelcheck.hosts.openmmlab.runtime.sample_labels import extract_labels
from mmlabelcheck.probe.batches import Batches, build_preprocessor
from mmlabelcheck.probe.crashes import describe_crash
from mmlabelcheck.probe.evaluator import SCORED, Metric, list_unscored, metric_nodes
from mmlabelcheck.probe.frames import Frames
from mmlabelcheck.probe.perfect_predictions import Followed, detection, segmentation
from mmlabelcheck.probe.watched import Fetched, class_names
from mmlabelcheck.sandbox.trials import Trying

_MOST_PIXELS = 2**22  # of all samples together; the first is always taken
_ENOUGH_PIXELS = 200
_MAIN_SCORES = ('mIoU', 'mDice', 'mFscore', 'bbox_mAP', 'segm_mAP', 'mAP')
_POST_PROCESSING = (
    'val_step',
    'predict',
    'predict_by_feat',
    '_predict_by_feat_single',
    '_bbox_post_process',
    'add_pred_to_datasample',
    'inference',
    'whole_inference',
    'slide_inference',
    'encode_decode',
    'postprocess_result',
)


def best_scores(batches: Batches) -> Iterator[Observation | Trying]:
    root, split = batches.watched.root, batches.watched.split
    nodes = [node for node in metric_nodes(root, split) if node.type_name in SCORED]
    unscored = list_unscored(root, split)
    yield from unscored
    if not nodes or not batches.fetched:
        return
    followed, own_code = _follow(batches), _own_post_processing(root['model'])
    subject = f'{split}: the best score that can be reached'
    if lost := next((one.frames.lost_at for one in followed if one.frames.lost_at), None):
        yield NotChecked(
            subject, f'we cannot follow how {lost} moves the image', split, Stage.METRIC
        )
    elif own_code and any(one.frames.by_own_code for one in followed):
        yield NotChecked(
            subject, f'{own_code} may undo what your own step does', split, Stage.METRIC
        )
    elif followed:
        names = []
        for node in nodes:
            yield Trying(Stage.METRIC, [one.seen for one in followed])
            names.append((yield from _scored(node, batches, followed, own_code)))
        if None not in names and not unscored:
            yield Passed(Stage.METRIC, split)
        if split == 'val' and all(names) and _has_no_other_scores(root, nodes):
            yield ScoreNames([name for own in names for name in own or ()])


def _own_post_processing(model: Node) -> str:
    parts = [model, *(node for node in model.walk() if 'head' in node.key and node.type_name)]
    for node in (node for node in parts if 'auxiliary_head' not in node.key):
        cls = node.resolve('MODELS')
        is_unknown = cls is None and (node is model or node.name.endswith('head'))
        if is_unknown or overrides(cls, *_POST_PROCESSING):
            return name_own_code(cls, node.type_name, *_POST_PROCESSING)
    return ''


def _has_no_other_scores(root: Node, scored: Sequence[Node]) -> bool:
    """A loop or a hook of the user's can add some."""
    hooks = [*root['custom_hooks'].each(), *root['default_hooks'].walk()]
    parts = [(hook, 'HOOKS') for hook in hooks] + [(root['val_cfg'], 'LOOPS')]
    own = [node for node, kind in parts if node.type_name and not is_stock(node.resolve(kind))]
    return not own and len(scored) == len(metrics(root['val_evaluator']))


def _follow(batches: Batches) -> list[Followed]:
    watched, followed, pixels = batches.watched, [], 0
    preprocessor = build_preprocessor(find_preprocessor(watched.root))
    for turn, index in enumerate(batches.reasons):
        frames = Frames(turn)
        fetched = watched.fetch(index, batches.reasons[index], inspector=frames.inspect)
        if not isinstance(fetched, Fetched) or len(fetched.seen.shape) != 3:
            continue
        batch = dict(inputs=[fetched.data['inputs']], data_samples=[fetched.data['data_samples']])
        size = fetched.seen.shape[1:]
        if preprocessor:
            batch = preprocessor(batch, False)
            size = tuple(batch['inputs'].shape[-2:])
        sample = batch['data_samples'][0]
        followed.append(Followed(sample, fetched.seen, watched.info(index), frames, size))
        pixels += int(np.prod(sample.get('ori_shape', size)))
        if pixels > _MOST_PIXELS:
            break
    return followed


def _scored(
    node: Node, batches: Batches, followed: Sequence[Followed], own_code: str
) -> Generator[Observation, None, list[str] | None]:
    """Returns the names under which the metric reports its scores, or None if it has not run."""
    split, test_cfg = batches.watched.split, batches.watched.root['model']['test_cfg']
    if node.type_name == 'IoUMetric':
        if resized := [one for one in followed if _truth_is_resized(one.sample)]:
            height, width = resized[0].sample.gt_sem_seg.shape
            path, steps = resized[0].seen.mask_path, resized[0].frames.moves_truth
            yield ResizedTruth(split, path, (width, height), steps, own_code)
            return None
        try:
            predicted = [segmentation(one) for one in followed]
        except ValueError as error:  # A step may leave a shape that the host cannot resize to.
            yield NotChecked(f'{split}: the best score that can be reached: {describe(error)}')
            return None
    else:
        predicted = [detection(one, node, test_cfg) for one in followed]
    usable = [one for one in predicted if one]
    if len(usable) < len(predicted):
        return None
    worst = max(range(len(usable)), key=lambda position: usable[position].displacement)
    try:
        metric = Metric(node, batches.watched.dataset.metainfo)
        scores = in_place = metric.score([one.real for one in usable])
        by_class = _score_classes(metric) if node.type_name == 'IoUMetric' else []
        if usable[worst].displacement:
            in_place = metric.score([one.in_place for one in usable])
    except Exception as error:
        crash = describe_crash(error, Stage.METRIC, split, [one.seen for one in followed], node)
        yield replace(crash, without_model=True) if isinstance(crash, Crash) else crash
        return None
    if not scores and any(one.removed_by for one in usable):  # CocoMetric was given no object
        scores = in_place = {'bbox_mAP': 0}
    unit, frames = 1 if node.type_name == 'IoUMetric' else 100, followed[worst].frames
    for name in (name for name in _MAIN_SCORES if np.isfinite(scores.get(name, np.nan))):
        yield BestScore(
            split,
            name,
            round(float(scores[name]) * unit, 1),
            len(usable),
            in_place=round(float(in_place[name]) * unit, 1),
            displacement=usable[worst].displacement,
            moves_image=frames.moves_image or frames.scales_unrecorded or frames.scales_image,
            moves_truth=frames.moves_truth if node.type_name != 'CocoMetric' else (),
            by_chance=frames.by_chance,
            removed_by=sorted({key for one in usable for key in one.removed_by}),
            own_code=own_code,
            by_class=by_class,
        )
    prefix = f'{metric.real.prefix}/' if metric.real.prefix else ''
    return [] if any(one.removed_by for one in usable) else [prefix + name for name in scores]


def _score_classes(metric: Metric) -> list[tuple[str, float]]:
    """The IoU of each class that has enough pixels to tell, from the metric's own counts."""
    both, either, _, true = (
        np.sum([one.tolist() for one in counts], 0).tolist() for counts in zip(*metric.real.results)
    )
    names = class_names(metric.real.dataset_meta)
    return [
        (str(name), round(100 * common / union, 1))
        for name, common, union, pixels in zip(names, both, either, true)
        if pixels >= _ENOUGH_PIXELS
    ]


def _truth_is_resized(sample: Any) -> bool:
    mask, shape = extract_labels(sample).mask, sample.get('ori_shape')
    return mask is not None and shape is not None and mask.shape[-2:] != tuple(shape[:2])
