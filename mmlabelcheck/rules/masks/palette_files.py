"""The colours of palette files, against each other and against the config's palette."""

from __future__ import annotations

from dataclasses import replace

from mmlabelcheck.core.outcome import Evidence
from mmlabelcheck.core.recipes import make_rgb, spelled
from mmlabelcheck.core.report import Finding
from mmlabelcheck.labels.conversions import mask_conversions
from mmlabelcheck.labels.encodings.mask_group import MaskGroup, mask_groups
from mmlabelcheck.labels.encodings.palette_files import PaletteConflict, palette_conflict
from mmlabelcheck.rules.judging import Results, check
from mmlabelcheck.rules.listing import limit
from mmlabelcheck.rules.masks.values import MASK_VALUE_RULES
from mmlabelcheck.rules.masks.wording import mask_sample, order_doubt
from mmlabelcheck.rules.rule import Rule, Stock, proven
from mmlabelcheck.rules.trains import converted_table

PALETTE_DIFFERS = Rule(
    'palette-differs',
    """Palette masks give one colour different indices, or another index than the config does.
    Training reads the index, and you see the colour. Pillow's quantize() and many image editors
    number the colours anew in each file. If the files agree with each other and every index is a
    class, it is a warning, because the config's colours may only be for display.""",
    example='Red is the index 1 in one mask, and 2 in the next.',
    repair='Convert the masks with a --map of their colours.',
    blocks_checks=True,
    hides=MASK_VALUE_RULES,
    assumes=Stock.PIPELINE,
)


@check('the colours of palette masks', emits=[PALETTE_DIFFERS], reads=['labels'])
def check_palette_files(evidence: Evidence) -> Results:
    for whole in mask_groups(evidence):
        for group in whole.split_by_reduce_zero():
            if conflict := palette_conflict(group):
                yield _finding(group, conflict)


def _finding(group: MaskGroup, conflict: PaletteConflict) -> Finding:
    certain = conflict.between_files or bool(group.fit().bad)
    message = "the masks have the colours of the config's palette, but under other indices"
    if conflict.between_files:
        message = 'the masks have palettes of their own, so one index stands for several colours'
    doubt = order_doubt(conflict.order_is_guessed)
    if not certain:
        doubt = "the indices may be right, and the config's colours only for display"
    sources = {path: o.source for o in group.distinct for path in o.files}
    samples = [
        mask_sample(
            sources[path],
            path,
            f'the index {i} has the colour {spelled(tuple(map(int, make_rgb(c))))}',
        )
        for path, (i, c) in limit(conflict.at_odds.items())
    ]
    trains = converted_table(group.setup, group.first, conflict.pixels, conflict.recipe)
    conversions = mask_conversions(group.setup, group.sources, conflict.recipe)
    return PALETTE_DIFFERS.found(
        proven(certain),
        message,
        group.sources,
        config=[
            s.classes.palette.setting
            for s in group.sources
            if s.classes.palette and s.classes.colours
        ],
        count=len(conflict.at_odds),
        samples=samples,
        notes=['Training reads the index, and not the colour.'],
        conversions=[replace(one, doubt=doubt, trains=trains) for one in conversions],
    )
