"""The score of a perfect model."""

from __future__ import annotations

from typing import Sequence

from mmlabelcheck.inference.patches import merged_patch
from mmlabelcheck.model.observations import BestScore, ResizedTruth, of_kind
from mmlabelcheck.model.outcome import Evidence
from mmlabelcheck.model.place import Place, named, place_at
from mmlabelcheck.model.report import ERROR, WARNING, Finding, Fix, Sample
from mmlabelcheck.model.setting import Patch
from mmlabelcheck.model.sources import Source, Split
from mmlabelcheck.model.words import listed, plural
from mmlabelcheck.rules.engine import Results, check
from mmlabelcheck.rules.observed.steps import loader_moved
from mmlabelcheck.rules.rule import Rule

VAL_MASK_RESIZED = Rule(
    'val-mask-resized',
    """The evaluation pipeline changes the size of the mask.
    Predictions are restored to the image's original size, so the metric fails on the shapes.
    LoadAnnotations belongs after Resize there.""",
    hides=True,
)
BEST_SCORE_LOW = Rule(
    'best-score-low',
    """Even a perfect model would score badly.
    The true labels of a few samples, as the network sees them, were sent through the real
    post-processing and the real metric. Usual causes are a Pad that nothing cuts off again, and
    true boxes that are resized with the image. It is an error if that costs 20 points or more.
    Detail that is lost by resizing does not count.""",
)
_ERROR_FROM, _WARNING_FROM = 20, 1  # points that are lost
_LOW_WITHOUT_A_CAUSE = 50


@check(
    'the best score that can be reached', emits=[VAL_MASK_RESIZED, BEST_SCORE_LOW], observes=True
)
def best_scores(evidence: Evidence) -> Results:
    root = evidence.setup.config
    if root is None:
        return
    if resized := of_kind(evidence.observed, ResizedTruth):
        yield _resized(evidence, root, resized)
    scores = of_kind(evidence.observed, BestScore)
    lost = [one for one in scores if one.displacement and one.in_place - one.value >= _WARNING_FROM]
    if lost:
        yield _displaced(evidence, root, min(lost, key=lambda one: one.value))
    elif low := [one for one in scores if _is_low(one, evidence)]:
        evaluator = root[f'{low[0].split}_evaluator']
        yield BEST_SCORE_LOW.found(
            WARNING,
            _headline(low[0]),
            _sources(evidence, low[0].split),
            config=[evaluator.here()],
            notes=["The metric's truth differs from the labels that the dataset loads."],
        )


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
    return merged_patch([patch, *(one.to(patch[parent]) for one in same)])


def _resized(evidence: Evidence, root: Place, found: Sequence[ResizedTruth]) -> Finding:
    splits = [one.split for one in found]
    sources = [source for split in splits for source in _sources(evidence, split)]
    patch = merged_patch(_loaded_later(evidence, root, one.split, one.steps) for one in found)
    return VAL_MASK_RESIZED.found(
        ERROR,
        f'{listed(splits)}: the pipeline resizes the mask, but predictions are scored at the '
        'original size',
        sources,
        config=[source.pipeline.setting for source in sources],
        samples=[
            Sample(one.path, 'leaves the pipeline as {} x {}'.format(*one.size)) for one in found
        ],
        fixes=[Fix('load the mask after Resize', patch)],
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
        advice = 'Only a resize of the whole image is undone, and for masks a flip.'
        if any(step.type_name == 'Pad' for step in steps) and 'mAP' not in score.metric:
            advice = (
                'Remove Pad, and pad in the preprocessor, which cuts it off again: '
                'data_preprocessor=dict(test_cfg=dict(size_divisor=32)).'
            )
    return BEST_SCORE_LOW.found(
        ERROR if score.in_place - score.value >= _ERROR_FROM else WARNING,
        f'{_headline(score)}, because {cause}',
        _sources(evidence, score.split),
        config=[step.here() for step in steps],
        notes=[
            f'Predictions lie up to {score.displacement:.0%} of the image beside the truth. '
            f'In their place they would score {score.in_place:g}.',
            advice,
        ],
        fixes=[fix],
    )
