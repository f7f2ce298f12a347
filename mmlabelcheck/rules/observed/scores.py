"""The score of a perfect model."""

from __future__ import annotations

from typing import Iterator, Sequence

from mmlabelcheck.core.observations import BestScore, ResizedTruth, ScoreNames, select_observations
from mmlabelcheck.core.outcome import Evidence
from mmlabelcheck.core.place import Place, named, place_at
from mmlabelcheck.core.report import ERROR, INFO, WARNING, Finding, Fix, Sample, Severity
from mmlabelcheck.core.setting import Patch
from mmlabelcheck.core.sources import Source, Split
from mmlabelcheck.core.words import listed, plural, quoted
from mmlabelcheck.labels.patches import merge_patches
from mmlabelcheck.rules.judging import Results, check
from mmlabelcheck.rules.observed.crashes import METRIC_FAILS
from mmlabelcheck.rules.observed.steps import loader_moved
from mmlabelcheck.rules.rule import Rule

VAL_MASK_RESIZED = Rule(
    'val-mask-resized',
    """The evaluation pipeline changes the size of the mask.
    Predictions are restored to the image's original size, so the metric fails on the shapes.
    LoadAnnotations belongs after Resize there.""",
    example='In the val pipeline, Resize follows LoadAnnotations.',
    repair='Put LoadAnnotations after Resize.',
    blocks_checks=True,
)
BEST_SCORE_LOW = Rule(
    'best-score-low',
    """Even a perfect model would score badly.
    The true labels of a few samples, as the network sees them, were sent through the real
    post-processing and the real metric. Usual causes are a Pad that nothing cuts off again, and
    true boxes that are resized with the image. It is an error if that costs 20 points or more.
    Detail that is lost by resizing is a warning only if it limits a class to an IoU below 15.""",
    example='The val pipeline has a Pad, and the predictions are scaled back with the padding.',
    repair="Remove the step, and pad in the preprocessor's test_cfg.",
)
_ERROR_FROM, _WARNING_FROM = 20, 1  # points that are lost
_LOW_WITHOUT_A_CAUSE = 50
_PLATEAU_SCHEDULERS = ('ReduceOnPlateauLR', 'ReduceOnPlateauMomentum')
_LOW_IOU, _HOPELESS_IOU = 50, 15


@check(
    'the best score that can be reached', emits=[VAL_MASK_RESIZED, BEST_SCORE_LOW], observes=True
)
def check_best_scores(evidence: Evidence) -> Results:
    root = evidence.setup.config
    if root is None:
        return
    if resized := select_observations(evidence.observed, ResizedTruth):
        yield _resized(evidence, root, resized)
    scores = select_observations(evidence.observed, BestScore)
    lost = [one for one in scores if one.displacement and one.in_place - one.value >= _WARNING_FROM]
    if lost:
        yield _displaced(evidence, root, min(lost, key=lambda one: one.value))
    elif filtered := [one for one in scores if one.removed_by and one.value <= 100 - _ERROR_FROM]:
        yield _filtered(evidence, root, filtered[0])
    elif negative := [one for one in scores if one.value < 0]:
        yield _report_negative(evidence, root, negative[0])
    elif limited := [one for one in scores if any(iou < _LOW_IOU for _, iou in one.by_class)]:
        yield _report_resolution(evidence, root, limited[0])
    elif low := [one for one in scores if _is_low(one, evidence)]:
        evaluator = root[f'{low[0].split}_evaluator']
        yield BEST_SCORE_LOW.found(
            WARNING,
            _headline(low[0]),
            _sources(evidence, low[0].split),
            config=[evaluator.here()],
            notes=["The metric's truth differs from the labels that the dataset loads."],
        )


@check('the scores that hooks and schedulers wait for', emits=[METRIC_FAILS], observes=True)
def check_awaited_scores(evidence: Evidence) -> Results:
    root = evidence.setup.config
    for given in select_observations(evidence.observed, ScoreNames):
        assert root is not None
        # Which scores of single classes there are depends on the samples.
        if any(node.get('classwise') for node in root['val_evaluator'].walk()):
            continue
        for wanted, severity, result in _list_awaited_scores(root):
            names = [wanted.value] if isinstance(wanted.value, str) else wanted.value
            if lacking := [name for name in names if name not in ('auto', *given.names)]:
                yield METRIC_FAILS.found(
                    severity,
                    f'the validation gives no score {quoted(lacking)}, so {result}',
                    _sources(evidence, 'val'),
                    config=[wanted.here(), root['val_evaluator'].here()],
                    notes=[f'It gives {quoted(given.names, 8)}.'],
                )


def _list_awaited_scores(root: Place) -> Iterator[tuple[Place, Severity, str]]:
    """Each setting that names a score, with what happens if the validation does not give it."""
    if best := root['default_hooks']['checkpoint']['save_best']:
        yield best, ERROR, 'saving the best checkpoint fails with a KeyError'
    for section in ('default_hooks', 'custom_hooks', 'param_scheduler'):
        for part in (one for one in root[section].walk() if one['monitor']):
            if part.type_name == 'EarlyStoppingHook' and part.get('strict'):
                yield part['monitor'], ERROR, 'EarlyStoppingHook fails with a RuntimeError'
            elif part.type_name == 'EarlyStoppingHook':
                yield part['monitor'], WARNING, 'EarlyStoppingHook never stops the training'
            elif part.type_name in _PLATEAU_SCHEDULERS and part.get('by_epoch', True):
                yield part['monitor'], ERROR, f'{part.type_name} fails with a KeyError'


def _sources(evidence: Evidence, split: Split) -> list[Source]:
    return [source for source in evidence.setup.sources if source.split == split]


def _is_low(score: BestScore, evidence: Evidence) -> bool:
    """Own code may change the labels, and small masks lose much by resizing alone."""
    own_code = any(source.pipeline.custom for source in _sources(evidence, score.split))
    return 'mAP' in score.metric and 0 <= score.value < _LOW_WITHOUT_A_CAUSE and not own_code


def _headline(score: BestScore) -> str:
    return (
        f'{score.split}: a perfect model would score {score.value:g} {score.metric} '
        f'on {plural(score.samples, "sample")}'
    )


def _describe_exception(own_code: str) -> str | None:
    return f'If {own_code} makes up for it, this is not a fault.' if own_code else None


def _report_negative(evidence: Evidence, root: Place, score: BestScore) -> Finding:
    evaluator = root[f'{score.split}_evaluator']
    limits = [node.setting('proposal_nums') for node in evaluator.walk() if node['proposal_nums']]
    return BEST_SCORE_LOW.found(
        WARNING,
        f'{score.split}: {score.metric} is -1 even for a perfect model',
        _sources(evidence, score.split),
        config=limits or [evaluator.here()],
        notes=['pycocotools computes it only if 100 is among proposal_nums.' if limits else None],
    )


def _report_resolution(evidence: Evidence, root: Place, score: BestScore) -> Finding:
    steps = [place_at(root, key) for key in score.moves_image]
    name, iou = min(score.by_class, key=lambda pair: pair[1])
    return BEST_SCORE_LOW.found(
        WARNING if iou < _HOPELESS_IOU else INFO,
        f'{score.split}: {listed(map(named, steps)) or "the pipeline"} limits {name!r} to an IoU '
        f'of {iou:g}, even for a perfect model',
        _sources(evidence, score.split),
        config=[step.here() for step in steps],
        notes=[
            f'Its objects are too thin for the size that the network gets. This was measured on '
            f'{plural(score.samples, "sample")}. Use a larger scale, or a sliding window.'
        ],
    )


def _filtered(evidence: Evidence, root: Place, score: BestScore) -> Finding:
    settings = [place_at(root, key).here() for key in score.removed_by]
    limits = listed(f'{setting.name}={setting.value}' for setting in settings)
    return BEST_SCORE_LOW.found(
        WARNING,
        f'{_headline(score)}, because true objects are removed by {limits}',
        _sources(evidence, score.split),
        config=settings,
        notes=['These samples were chosen for their many or small boxes.'],
    )


def _loaded_later(evidence: Evidence, root: Place, split: Split, steps: Sequence[str]) -> Patch:
    """For this split, and for those that have the same pipeline."""
    if not steps:
        return {}
    parent = steps[-1].rpartition('.')[0]
    pipeline = place_at(root, parent)
    loaders = [step.key for step in pipeline.each() if step.type_name == 'LoadAnnotations']
    patch = loader_moved(root, loaders[0], steps[-1]) if loaders else {}
    twins = [s.pipeline.setting for s in evidence.setup.every_source if s.split != 'train']
    same = [one for one in twins if one and one.value == pipeline.value and patch]
    return merge_patches([patch, *(one.to(patch[parent]) for one in same)])


def _resized(evidence: Evidence, root: Place, found: Sequence[ResizedTruth]) -> Finding:
    splits = [one.split for one in found]
    sources = [source for split in splits for source in _sources(evidence, split)]
    patch = merge_patches(_loaded_later(evidence, root, one.split, one.steps) for one in found)
    steps = listed(named(place_at(root, key)) for key in found[0].steps) or 'the pipeline'
    unless = _describe_exception(found[0].own_code)
    return VAL_MASK_RESIZED.found(
        WARNING if unless else ERROR,
        f'{listed(splits)}: {steps} changes the size of the mask, but predictions are scored at '
        'the original size',
        sources,
        config=[source.pipeline.setting for source in sources],
        samples=[
            Sample(one.path, 'leaves the pipeline as {} x {}'.format(*one.size)) for one in found
        ],
        notes=[unless],
        fixes=[] if unless else [Fix('load the mask after that step', patch)],
    )


def _displaced(evidence: Evidence, root: Place, score: BestScore) -> Finding:
    steps = [place_at(root, key) for key in score.moves_truth or score.moves_image]
    names, fix = listed(map(named, steps)) or 'the post-processing', Fix('', {})
    if score.moves_truth:
        cause = f'{names} also moves the true labels'
        advice = (
            'Predictions are restored to the stored image, so LoadAnnotations belongs after it.'
        )
        fix = Fix(
            'load the labels after it',
            _loaded_later(evidence, root, score.split, score.moves_truth),
        )
    else:
        cause = f'nothing undoes what {names} does to the image'
        advice = 'The model undoes Resize, and in segmentation a flip. Remove other such steps.'
        if any(step.type_name == 'Pad' for step in steps) and 'mAP' not in score.metric:
            advice = (
                'Remove Pad, and pad in the preprocessor, which cuts it off again: '
                'data_preprocessor=dict(test_cfg=dict(size_divisor=32)).'
            )
    return BEST_SCORE_LOW.found(
        ERROR if score.in_place - score.value >= _ERROR_FROM and not score.own_code else WARNING,
        f'{_headline(score)}, because {cause}',
        _sources(evidence, score.split),
        config=[step.here() for step in steps],
        notes=[
            f'Predictions lie up to {score.displacement:.0%} of the image beside the truth. '
            f'Without that, the score would be {score.in_place:g}.',
            'The step is random. This is the score of the samples that it changes.'
            if score.by_chance
            else None,
            advice,
            _describe_exception(score.own_code),
        ],
        fixes=[] if score.own_code else [fix],
    )
