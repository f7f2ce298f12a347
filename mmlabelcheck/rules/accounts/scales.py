"""The size of objects in training, against their size in evaluation."""

from __future__ import annotations

from statistics import median
from typing import Sequence

from mmlabelcheck.core.observations import NetworkScale, select_observations
from mmlabelcheck.core.outcome import Evidence
from mmlabelcheck.core.place import Place, named, place_at
from mmlabelcheck.core.report import INFO, WARNING, Finding, Severity
from mmlabelcheck.rules.judging import Results, check
from mmlabelcheck.rules.rule import Rule

SCALE_DIFFERS = Rule(
    'scale-differs',
    """The network sees objects at another size in evaluation than in training.
    It has not learned them at that size, so the scores are too low. The sizes are measured on a few
    real samples. A pipeline that a hook switches to for the last epochs is compared too.""",
    example='Training crops large scenes at full size, and the inherited val Resize shrinks them.',
    repair='Give both pipelines the same scale, or remove Resize and use a sliding window.',
)
# The factors from which a difference is reported. The last epochs exist to prepare for evaluation.
_REMARK_FROM, _WARNING_FROM, _WARNING_IN_THE_LAST_EPOCHS = 2.5, 3.5, 1.9
# A whole scene is often shrunk on purpose, so that it fits into the memory in one piece.
_WARNING_FOR_WHOLE_SCENES = 6
_LIKE_IMAGES = 1.5


@check('the scale of the objects', emits=[SCALE_DIFFERS], observes=True)
def check_scales(evidence: Evidence) -> Results:
    root, scales = evidence.setup.config, select_observations(evidence.observed, NetworkScale)
    val = next((one for one in scales if one.split != 'train'), None)
    if root is None or val is None:
        return
    is_whole = bool(evidence.masks) and root['model']['test_cfg'].get('mode') != 'slide'
    for train in (one for one in scales if one.split == 'train'):
        # In larger images, the objects may be larger or there may be more of them.
        if _compare([train.stored_side], val.stored_side) > _LIKE_IMAGES:
            continue
        factor = _compare(train.factors, median(val.factors))
        limit: float = _WARNING_FOR_WHOLE_SCENES if is_whole else _WARNING_FROM
        limit = _WARNING_IN_THE_LAST_EPOCHS if train.after_hook else limit
        if factor >= min(limit, _REMARK_FROM):
            yield _report(evidence, root, train, val, WARNING if factor >= limit else INFO)
            return


def _compare(values: Sequence[float], other: float) -> float:
    """The factor by which ``other`` lies outside their range."""
    return max(other / max(values), min(values) / other)


def _report(
    evidence: Evidence, root: Place, train: NetworkScale, val: NetworkScale, severity: Severity
) -> Finding:
    trained, scored = median(train.factors), median(val.factors)
    factor = max(trained / scored, scored / trained)
    when = 'training'
    if train.after_hook:
        when = f'the epochs after {named(place_at(root, train.after_hook))} has switched'
    return SCALE_DIFFERS.found(
        severity,
        f'objects are {factor:.2g} times {"larger" if scored > trained else "smaller"} in '
        f'{val.split} than in {when}',
        [source for source in evidence.setup.sources if source.split in ('train', val.split)],
        config=[place_at(root, key).here() for key in (*val.steps, *train.steps)],
        notes=[
            f'Training multiplies the sides of an image by about {trained:.2g}, and {val.split} by '
            f'{scored:.2g}. Give the steps that resize the same scale.'
        ],
    )
