"""Masks that lie wrongly on their images, or belong to other ones."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from typing import NamedTuple, Sequence

from mmlabelcheck.core.contents import MaskFits, Misfit, Move
from mmlabelcheck.core.observations import NotChecked, select_observations
from mmlabelcheck.core.outcome import Evidence
from mmlabelcheck.core.report import ERROR, MOST_FILES, WARNING, Finding, Sample
from mmlabelcheck.core.sources import MaskSource, splits_of
from mmlabelcheck.core.words import agreeing, listed, plural
from mmlabelcheck.labels.conversions import realignments
from mmlabelcheck.rules.judging import Results, check
from mmlabelcheck.rules.listing import limit
from mmlabelcheck.rules.masks.wording import mask_sample
from mmlabelcheck.rules.rule import Rule


def _explains_every_size(cause: Finding, symptom: Finding) -> bool:
    """A mask that is turned has another size than its image."""
    return cause.count >= symptom.count or cause.severity == ERROR


MASKS_MISPLACED = Rule(
    'masks-misplaced',
    """Masks are mirrored, upside down, turned, transposed or shifted against their images.
    Training runs without a message, and learns little. The proof is that the mask's boundaries
    follow the image's edges far better once it is moved. It is an error where most masks of a
    dataset are affected.""",
    example='An export counted its rows from the bottom.',
    repair='Convert the masks with --realign --config CONFIG.',
    hides_if={'mask-size-differs': _explains_every_size},
)
MASKS_MISPAIRED = Rule(
    'masks-mispaired',
    """Masks belong to other images than those whose names they have.
    This happens when images and masks are renamed or sorted apart. The proof is that the mask's
    boundaries follow the edges of the other image far better. It is an error where most masks of a
    dataset are affected.""",
    example='The images were numbered from 1, and the masks from 0.',
    repair='Convert the masks with --realign --config CONFIG.',
)
_DOUBT = 'a faint object may have a clearer twin, so look at the pictures of --html'
_FOLLOWS_EDGES = 3  # the median score


class _Wrong(NamedTuple):
    """One mask that does not fit."""

    source: MaskSource
    path: str
    misfit: Misfit


@check('the masks against their images', emits=[MASKS_MISPLACED, MASKS_MISPAIRED], observes=True)
def check_masks_fit_their_images(evidence: Evidence) -> Results:
    sources = {source.key: source for source in evidence.setup.masks}
    every = select_observations(evidence.observed, MaskFits)
    wrong = [
        _Wrong(sources[fits.source_key], path, misfit)
        for fits in every
        for path, misfit in fits.misfits.items()
    ]
    if moved := [one for one in wrong if one.misfit.move]:
        kinds = Counter(_describe_move(one.misfit.move) for one in moved)
        what = listed(kind for kind, _ in kinds.most_common()).replace(' and ', ' or ')
        verb = agreeing(len(moved), 'is', 'are')
        yield _finding(MASKS_MISPLACED, f'{verb} {what}', moved, every, evidence)
    if mispaired := [one for one in wrong if one.misfit.other_image]:
        what = agreeing(len(mispaired), 'belongs to another image', 'belong to other images')
        yield _finding(MASKS_MISPAIRED, what, mispaired, every, evidence)
    unclear = [sources[f.source_key] for f in every if f.typical < _FOLLOWS_EDGES and not f.misfits]
    if unclear:
        splits = listed(splits_of(unclear))
        yield NotChecked(f'{splits}: whether the masks fit their images, as they follow no edges')


def _describe_move(move: Move | None) -> str:
    return move.arrangement.value if move and move.arrangement else 'shifted'


def _finding(
    rule: Rule, what: str, wrong: Sequence[_Wrong], every: Sequence[MaskFits], evidence: Evidence
) -> Finding:
    sources = list(dict.fromkeys(one.source for one in wrong))
    affected = [fits for fits in every if fits.source_key in {source.key for source in sources}]
    tried = sum(fits.tried for fits in affected)
    total = sum(len(source.listing.labels) for source in sources if source.listing)
    among = f'{plural(tried, "mask")} of {listed(splits_of(sources))}'
    among += ' that were compared' if tried < total else ''
    assumed = sum(one.misfit.assumed for one in wrong)
    doubt = '' if all(fits.has_one_cause for fits in affected) else _DOUBT
    clearest = sorted(wrong, key=lambda one: one.misfit.own - one.misfit.better)
    code = [name for source in sources for name in source.pipeline.custom]
    finding = rule.found(
        ERROR if any(fits.is_whole for fits in affected) else WARNING,
        f'{len(wrong):,} of {among} {what}',
        sources,
        config=[source.masks.folder_setting for source in sources],
        count=len(wrong),
        notes=[
            "The score says how well a mask follows the image's edges. Chance gives up to 5.",
            f'For {assumed:,} of them this is assumed, since all others agree.'
            if assumed
            else None,
        ],
        conversions=[replace(one, doubt=doubt) for one in realignments(evidence.setup, sources)],
    )
    samples = tuple(_sample(one, evidence) for one in limit(clearest, MOST_FILES))
    assumes = f'the masks are not moved by {listed(dict.fromkeys(code))}' if code else ''
    return replace(finding, samples=samples, assumes=assumes)


def _sample(wrong: _Wrong, evidence: Evidence) -> Sample:
    source, path, (own, better, move, other_image, _) = wrong
    sample = mask_sample(source, path, '')
    if other_image:
        what = f'belongs to {other_image}'
        beside = replace(sample, detail=f'on {other_image}', image=other_image)
    else:
        what = f'is {_describe_move(move)}'
        if move and not move.arrangement and (file := evidence.scanned.masks(source).get(path)):
            right, down = (-round(a * b) for a, b in zip(move.offset, (file.width, file.height)))
            ways = ((right, 'to the right', 'to the left'), (down, 'down', 'up'))
            parts = [
                f'{plural(abs(n), "pixel")} {plus if n > 0 else minus}'
                for n, plus, minus in ways
                if n
            ]
            what += f' by about {listed(parts)}'
        beside = replace(sample, detail='where it fits', move=move)
    if better > own:
        what += f' (the score goes from {round(own)} to {round(better)})'
    return replace(sample, detail=what, beside=beside)
