"""The polygons and run-length masks of a dataset that loads them."""

from __future__ import annotations

import numpy as np

from mmlabelcheck.core.annotations import Outline
from mmlabelcheck.core.box_formats import Fate
from mmlabelcheck.core.outcome import BoxOutcome, Evidence
from mmlabelcheck.core.report import ERROR, WARNING, Finding, Severity
from mmlabelcheck.rules.boxes.hits import Hits, file_settings, select_annotated, severity_by_share
from mmlabelcheck.rules.judging import Results, check
from mmlabelcheck.rules.rule import Rule, Stock

INSTANCE_MASKS_UNUSABLE = Rule(
    'instance-masks-unusable',
    """A mask model, or with_mask=True, meets annotations without a usable segmentation.
    A missing or malformed one stops training, and a point of NaN kills the loader's process.
    Polygons of fewer than three points make the whole instance ignored, box included.""",
    example='Mask R-CNN reads a file in which every segmentation is [].',
    repair='Label outlines, or choose a model for boxes.',
    hides=['pipeline-fails', 'class-lost'],
    assumes=Stock.PIPELINE,
)


_WORDS = {
    Outline.ABSENT: 'no segmentation',
    Outline.MALFORMED: 'a segmentation that is not a list of polygons, or an RLE of another size',
    Outline.WILD_POINT: 'a polygon point that is not a finite number, or is far beyond any image',
    Outline.TOO_SHORT: 'no polygon of three or more points',
    Outline.NO_COUNTS: 'an RLE without counts or size',
    Outline.RLE: 'an RLE, which poly2mask=False cannot use',
}


@check('the instance masks', emits=[INSTANCE_MASKS_UNUSABLE])
def check_instance_masks(evidence: Evidence) -> Results:
    if finding := _find_mask_model_on_boxes(evidence):
        yield finding
        return
    outcomes = [
        o for o in select_annotated(evidence) if o.source.loads_instance_masks and not o.reshaped
    ]
    if hits := Hits.where(outcomes, _normalised):
        yield INSTANCE_MASKS_UNUSABLE.found(
            ERROR,
            f'the polygons of {hits.subject} are normalised to 0..1, so their masks are empty',
            affected=hits.affected(),
            config=file_settings(hits.sources),
        )
    if hits := Hits.where(outcomes, _fatal):
        has_mask_head = any(head.needs_instance_masks for head in evidence.setup.heads)
        note = 'A model without a mask head needs only with_mask=False.'
        yield _unusable(ERROR, hits, 'loading fails', None if has_mask_head else note)
    elif hits := Hits.where(outcomes, lambda outcome: outcome.fate == Fate.NO_USABLE_MASK):
        yield _unusable(severity_by_share(hits.worst_share), hits, 'the whole instance is ignored')


def has_only_boxes(outcome: BoxOutcome) -> bool:
    """Return True for annotations that stock code has read, and of which none has an outline."""
    source = outcome.source
    if source.pipeline.custom or not outcome.data.complete or not len(outcome.fate):
        return False
    if source.format.reader == 'voc':
        return True
    lacking = np.isin(outcome.data.outline, [Outline.ABSENT, Outline.TOO_SHORT])
    return source.instance_masks is not None and bool(lacking.all())


def _find_mask_model_on_boxes(evidence: Evidence) -> Finding | None:
    """No value of with_mask helps here, so the finding does not send the user to it."""
    heads = [head.size for head in evidence.setup.heads if head.needs_instance_masks]
    sources = [o.source for o in evidence.boxes if o.source.split == 'train' and has_only_boxes(o)]
    if not heads or not sources:
        return None
    lacks = 'no annotation has a segmentation with a polygon or a mask'
    if sources[0].format.reader == 'voc':
        lacks = 'VOC files hold only boxes'
    return INSTANCE_MASKS_UNUSABLE.found(
        ERROR,
        f'the model has a mask head, but {lacks}',
        sources,
        config=[*heads, *file_settings(sources)],
        notes=[
            'Choose a model for boxes, such as Faster R-CNN in the place of Mask R-CNN. Or label '
            'the outlines, and export them as COCO.'
        ],
    )


@check('the outlines of a file that has no config', emits=[INSTANCE_MASKS_UNUSABLE])
def check_outlines_without_a_config(evidence: Evidence) -> Results:
    """Whether a model will load them is not known, so only damaged ones count."""
    outcomes = [o for o in select_annotated(evidence) if not o.source.annotations.has_config]
    damaged = [Outline.MALFORMED, Outline.WILD_POINT, Outline.NO_COUNTS]
    if hits := Hits.where(outcomes, lambda outcome: np.isin(outcome.data.outline, damaged)):
        yield INSTANCE_MASKS_UNUSABLE.found(
            WARNING,
            _describe(hits),
            affected=hits.affected(_remark),
            notes=[
                'A model with a mask head fails on such an annotation, or ignores it. '
                'A model for boxes does not mind.'
            ],
        )


def _normalised(outcome: BoxOutcome) -> np.ndarray:
    index, bounds = outcome.data.outline_bounds[:, 0], outcome.data.outline_bounds[:, 1:]
    tiny = (bounds.max(1, initial=0) <= 1.01) & (outcome.corners[index.astype(int), 2] > 4)
    return outcome.trains & (len(tiny) > 0 and tiny.mean() >= 0.9)


def _fatal(outcome: BoxOutcome) -> np.ndarray:
    loaded = outcome.fate <= Fate.NO_USABLE_MASK
    return loaded & np.isin(
        outcome.data.outline, [Outline.ABSENT, Outline.MALFORMED, Outline.WILD_POINT]
    )


def _remark(outcome: BoxOutcome, index: int) -> str:
    return _WORDS[Outline(outcome.data.outline[index])]


def _describe(hits: Hits) -> str:
    example = _remark(hits.first, hits.indices[hits.first][0])
    return f'{hits.subject} {hits.verb("has", "have")} {example}'


def _unusable(severity: Severity, hits: Hits, effect: str, note: str | None = None) -> Finding:
    flags = [source.instance_masks.flag for source in hits.sources if source.instance_masks]
    return INSTANCE_MASKS_UNUSABLE.found(
        severity,
        f'with_mask is True, but {_describe(hits)}, so {effect}',
        affected=hits.affected(_remark),
        config=[*flags, *file_settings(hits.sources)],
        notes=[note],
    )
