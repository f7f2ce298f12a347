"""What the tracer sample showed about the steps of the training pipeline."""

from __future__ import annotations

from typing import Sequence

from mmlabelcheck.core.keys import is_within
from mmlabelcheck.core.observations import Harm, StepHarm, select_observations
from mmlabelcheck.core.outcome import Evidence, MaskOutcome
from mmlabelcheck.core.place import Place, named, place_at
from mmlabelcheck.core.report import ERROR, INFO, WARNING, Finding, Fix, Severity
from mmlabelcheck.core.setting import Patch
from mmlabelcheck.core.words import listed, spans
from mmlabelcheck.labels.allowed_labels import AllowedLabels, class_count, ignore_values
from mmlabelcheck.rules.judging import Results, check
from mmlabelcheck.rules.masks.values import MASK_VALUE_RULES
from mmlabelcheck.rules.rule import Rule, Stock

LABELS_MISALIGNED = Rule(
    'labels-misaligned',
    """A training step moves the image, and not its labels.
    Nothing fails, and the model learns from labels in the wrong place. Usual causes are a step
    before LoadAnnotations, an Albu keymap that lacks the labels, and a transform of your own. It is
    found with a test sample whose image shows its own labels.""",
    example='RandomFlip stands before LoadAnnotations.',
    repair='Load the labels before any step that moves the image.',
    blocks_checks=True,
)
LABELS_BLENDED = Rule(
    'labels-blended',
    """A training step interpolates the mask.
    Along each edge this makes the ids between those of the two sides. Beside void they are out of
    range, which is an error. With two classes and no void, it does no harm.""",
    example='Your transform resizes the mask with cv2.INTER_LINEAR.',
    repair='Use cv2.INTER_NEAREST for masks.',
    hides=MASK_VALUE_RULES,
    assumes=Stock.LOSS_AND_METRIC,
)
LABELS_PADDED = Rule(
    'labels-padded',
    """A training step pads the mask with a value that is not ignored.
    If that value is a class, the padding trains as that class. Otherwise the loss fails on it.""",
    example='Your transform rotates the mask, and fills its corners with 0.',
    repair='Fill with the ignore value.',
    assumes=Stock.LOSS_AND_METRIC,
)
_FILL_ARGUMENTS = ('seg_pad_value', 'seg_pad_val', 'seg_ignore_label')


@check(
    'whether each step keeps image and labels together',
    emits=[LABELS_MISALIGNED, LABELS_BLENDED, LABELS_PADDED],
    observes=True,
)
def check_harmful_steps(evidence: Evidence) -> Results:
    root = evidence.setup.config
    harms = {
        (one.harm, one.step): one for one in select_observations(evidence.observed, StepHarm)
    }.values()
    if root is None:
        return
    if apart := [one for one in harms if one.harm is Harm.MOVES_APART]:
        yield _misaligned(evidence, root, apart)
    masks = [outcome for outcome in evidence.masks if outcome.source.split == 'train']
    count = class_count(masks[0].source, evidence.setup) if masks else None
    if not count:
        return
    allowed = AllowedLabels(count, tuple(ignore_values(evidence.setup, 'train')))
    for one in harms:
        if one.harm is Harm.BLENDS:
            yield _blended(place_at(root, one.step), masks, allowed)
        elif (
            one.harm is Harm.PADS and one.fill not in allowed.ignores and not _predicted(one, masks)
        ):
            yield _padded(place_at(root, one.step), one.fill, masks, allowed)


def _predicted(harm: StepHarm, masks: Sequence[MaskOutcome]) -> bool:
    """The rule ignore-mismatch knows the fill values of stock steps, and their fix."""
    fills = [step.fill for outcome in masks for step in outcome.source.pipeline.steps if step.fill]
    return any(is_within(fill.key, harm.step) for fill in fills)


def _misaligned(evidence: Evidence, root: Place, harms: Sequence[StepHarm]) -> Finding:
    first, steps = harms[0], [place_at(root, one.step) for one in harms]
    step, patch, title = steps[0], {}, ''
    headline = f'{named(step)} moves the image, but not its {first.labels}'
    advice = f'Change the step so that it moves the {first.labels} with the image.'
    if first.shows_at:
        headline = f'{named(step)} resizes the image but not its mask, so '
        headline += f'{place_at(root, first.shows_at).type_name} moves them apart'
    if first.loader:
        advice = 'It runs before LoadAnnotations, so the labels stay as they are in their files.'
        patch, title = loader_moved(root, first.loader, first.step), 'load the labels first'
    elif step.type_name == 'Albu' and first.labels == 'mask':
        advice = "Its keymap has to map 'gt_seg_map' to 'mask'."
        keymap = {key: name for key, name in (step.get('keymap') or {}).items() if name != 'mask'}
        patch, title = (
            step.setting('keymap').to({**keymap, 'img': 'image', 'gt_seg_map': 'mask'}),
            'give Albu the mask',
        )
    elif step.type_name == 'Albu':
        advice = "It needs bbox_params, and a keymap with gt_bboxes='bboxes' and gt_masks='masks'."
    may_cancel = sum(one.own_code for one in harms) > 1
    return LABELS_MISALIGNED.found(
        WARNING if may_cancel else ERROR,
        headline,
        [source for source in evidence.setup.sources if source.split == 'train'],
        config=[
            *(one.here() for one in steps),
            place_at(root, first.loader).here() if first.loader else None,
        ],
        count=len(harms),
        notes=[
            advice,
            f'So does {listed(map(named, steps[1:]), 4)}.' if steps[1:] else None,
            'If one of your steps makes up for the other, this is not a fault.'
            if may_cancel
            else None,
        ],
        fixes=[Fix(title, patch)],
    )


def loader_moved(root: Place, loader: str, other: str) -> Patch:
    """Put LoadAnnotations on the far side of another step of its pipeline."""
    (parent, _, old), (others_parent, _, new) = loader.rpartition('.'), other.rpartition('.')
    if parent != others_parent:
        return {}
    pipeline = place_at(root, parent)
    steps = list(pipeline.value)
    steps.insert(int(new), steps.pop(int(old)))
    return pipeline.here().to(steps)


def _blended(step: Place, masks: Sequence[MaskOutcome], allowed: AllowedLabels) -> Finding:
    labels = {label for outcome in masks for label in outcome.trained}
    made = range(min(labels, default=0) + 1, max(labels, default=0))
    invalid = [label for label in made if label not in allowed]
    severity: Severity = INFO
    effect = 'which does no harm with these labels'
    if invalid:
        severity, effect = (
            ERROR,
            f'so the edges of void become {spans(invalid, 3)}, which are no classes',
        )
    elif made:
        severity, effect = (
            WARNING,
            f'so an edge between {made.start - 1} and {made.stop} trains as the classes between',
        )
    return LABELS_BLENDED.found(
        severity,
        f'{named(step)} interpolates the mask, {effect}',
        [outcome.source for outcome in masks],
        config=[step.here()],
        notes=[
            'Use RandomRotate and RandomFlip in its place.'
            if step.type_name == 'RandomRotFlip'
            else 'A mask has to be resampled with nearest-neighbour interpolation.'
        ],
    )


def _padded(
    step: Place, fill: int, masks: Sequence[MaskOutcome], allowed: AllowedLabels
) -> Finding:
    names, void = masks[0].source.classes.names or (), min(allowed.ignores)
    effect = 'which is neither a class nor ignored'
    if fill in allowed:
        effect = (
            f'which trains as {names[fill]!r}' if fill < len(names) else 'which trains as a class'
        )
    settings = [step.setting(name) for name in _FILL_ARGUMENTS if step.get(name) == fill]
    return LABELS_PADDED.found(
        WARNING if fill in allowed else ERROR,
        f'{named(step)} pads the mask with {fill}, {effect}',
        [outcome.source for outcome in masks],
        config=settings or [step.here()],
        notes=[
            f'Pad it with the ignore value {void}.',
            'If the padded image really shows that class, this is not a fault.'
            if fill in allowed
            else None,
        ],
        fixes=[Fix(f'pad with {void}', setting.to(void)) for setting in settings[:1]],
    )
