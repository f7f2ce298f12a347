"""A mask that was saved before anything was drawn in it."""

from __future__ import annotations

import numpy as np

from mmlabelcheck.core.outcome import Evidence, MaskOutcome
from mmlabelcheck.core.report import WARNING
from mmlabelcheck.core.words import agreeing, plural
from mmlabelcheck.rules.judging import Results, check
from mmlabelcheck.rules.masks.wording import mask_sample
from mmlabelcheck.rules.rule import Rule, Stock

EMPTY_MASK = Rule(
    'empty-mask',
    """A few masks hold only 0, while all the others are full of labels.
    Such a mask was often saved before it was drawn. It teaches the model that the objects in its
    image are background. It is not reported where empty masks are common, or objects tiny.""",
    example='One of 200 masks of a field is black, and its photo shows plants.',
    repair='Label the image, or remove it. If it shows no object, silence the rule.',
    assumes=Stock.PIPELINE,
)
_FEWEST_MASKS = 20
_RARE = 0.02
_FULL = 0.01  # Nearly every other mask has at least this share of other values.
_COMPARED = 500


def _find_empty(outcome: MaskOutcome) -> list[str]:
    files = outcome.files
    if not outcome.complete or outcome.observed or len(files) < _FEWEST_MASKS:
        return []
    empty = [path for path, file in files.items() if file.has_one_value and 0 in file.counts]
    if not 0 < len(empty) <= max(1, _RARE * len(files)) or outcome.table.get(0) != 0:
        return []
    others = [file for file in list(files.values())[:_COMPARED] if not file.has_one_value]
    shares = [1 - one.counts.get(0, 0) / (one.width * one.height) for one in others]
    # Among tiles of a large image, some are of one class alone, whichever that is.
    is_tiled = sum(file.has_one_value for file in files.values()) > len(empty)
    return empty if shares and np.quantile(shares, 0.05) >= _FULL and not is_tiled else []


@check('whether a mask was left empty', emits=[EMPTY_MASK], reads=['labels'], observes=True)
def check_empty_masks(evidence: Evidence) -> Results:
    found = {path: one.source for one in evidence.masks for path in _find_empty(one)}
    if count := len(found):
        yield EMPTY_MASK.found(
            WARNING,
            f'{plural(count, "mask")} {agreeing(count, "holds", "hold")} only 0, while the others '
            'are full of labels',
            found.values(),
            count=count,
            samples=[mask_sample(source, path, 'is empty') for path, source in found.items()],
            notes=['Look at the image. If it shows an object, its mask was never drawn.'],
        )
