"""The colours of the classes."""

from __future__ import annotations

import colorsys

from mmlabelcheck.core.outcome import Evidence
from mmlabelcheck.core.report import ERROR, WARNING, Fix
from mmlabelcheck.core.setting import Patch, Setting
from mmlabelcheck.core.sources import BoxSource, MaskSource, Source
from mmlabelcheck.core.words import plural
from mmlabelcheck.labels.patches import add_twins
from mmlabelcheck.rules.judging import Results, check
from mmlabelcheck.rules.rule import Rule

PALETTE_LENGTH = Rule(
    'palette-length',
    """The palette does not have one colour per class.
    MMSegmentation refuses to build the dataset. MMDetection accepts spare colours, and fails on
    too few only when it draws.""",
    example='There are 3 classes, and the palette has 19 colours.',
    repair='Give one colour for each class.',
    blocks_checks=True,
    hides=['dataset-build-failed'],
)


@check('the palettes', emits=[PALETTE_LENGTH])
def check_palettes(evidence: Evidence) -> Results:
    setup = evidence.setup
    wrong = {source: palette for source in setup.sources if (palette := _refused_palette(source))}
    if not wrong:
        return
    patch: Patch = {}
    for source in add_twins(setup, list(wrong), lambda source: bool(_refused_palette(source))):
        if palette := _refused_palette(source):
            count = len(source.classes.names or ())
            patch.update(palette.to([*palette.value, *_colours(count)][:count]))
    first, palette = next(iter(wrong.items()))
    yield PALETTE_LENGTH.found(
        ERROR if isinstance(first, MaskSource) else WARNING,
        f'the palette has {plural(len(palette.value), "colour")} for '
        f'{plural(len(first.classes.names or ()), "class")}',
        wrong,
        config=[
            one for source, palette in wrong.items() for one in (palette, source.classes.setting)
        ],
        fixes=[Fix('give each class one colour', patch)],
    )


def _refused_palette(source: Source) -> Setting | None:
    palette = source.classes.palette
    if not palette or palette.accepted or source.classes.broken:
        return None
    if isinstance(source, BoxSource) and palette.setting.default:
        return None  # a public dataset's colours that fall short are not the user's doing
    return palette.setting


def _colours(count: int) -> list[tuple[int, ...]]:
    hues = (colorsys.hsv_to_rgb(index * 0.618 % 1, 0.7, 230) for index in range(count))
    return [tuple(round(part) for part in colour) for colour in hues]
