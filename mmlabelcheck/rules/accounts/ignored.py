"""The labels in the files, against those that train."""

from __future__ import annotations

import numpy as np

from mmlabelcheck.core.box_formats import Fate
from mmlabelcheck.core.outcome import BoxOutcome, Evidence
from mmlabelcheck.core.report import WARNING
from mmlabelcheck.core.words import share
from mmlabelcheck.labels.allowed_labels import ignore_values
from mmlabelcheck.rules.boxes.hits import Hits, file_settings, select_annotated
from mmlabelcheck.rules.judging import Results, check
from mmlabelcheck.rules.rule import Rule, Stock

MUCH_IGNORED = Rule(
    'much-ignored',
    """A large share of the training labels is ignored.
    The model learns nothing from an ignored pixel or box, and is never told that it is wrong there.
    It is a warning from 60% of the pixels, or 30% of the boxes. Sparse labels, such as scribbles,
    are valid; silence the rule for them.""",
    example='The background is stored as 255, so the model paints objects everywhere.',
    repair='Give the background an id of its own, and add it to the classes.',
    assumes=Stock.PIPELINE | Stock.LOSS_AND_METRIC,
)
_MANY_PIXELS, _MANY_BOXES = 0.6, 0.3
_FEWEST_BOXES = 5


@check('how much is ignored', emits=[MUCH_IGNORED], reads=['labels'], observes=True)
def check_ignored_share(evidence: Evidence) -> Results:
    if evidence.boxes:
        yield from _judge_boxes(evidence)
    else:
        yield from _judge_masks(evidence)


def _judge_masks(evidence: Evidence) -> Results:
    """Only a stored void counts. The user has asked for what reduce_zero_label or a map ignores."""
    outcomes = [one for one in evidence.masks if one.source.split == 'train' and not one.observed]
    voids = ignore_values(evidence.setup, 'train')
    total = sum(sum(one.pixels.values()) for one in outcomes)
    for void in (void for void in voids if void != 0):
        ignored = sum(one.pixels.get(void, 0) for one in outcomes if one.table.get(void) == void)
        if total and _MANY_PIXELS * total <= ignored < total:
            sources = [one.source for one in outcomes]
            yield MUCH_IGNORED.found(
                WARNING,
                f'{share(ignored, total)} of the training pixels are {void}, which is ignored',
                sources,
                config=[source.classes.setting for source in sources],
                notes=[
                    f'If {void} is your background, the model never learns it. It then paints '
                    'objects everywhere, and still scores well.',
                    'In that case, give the background an id with `mmlabelcheck convert --map`, '
                    'and add it to the classes and to num_classes.',
                ],
            )


def _judge_boxes(evidence: Evidence) -> Results:
    outcomes = [one for one in select_annotated(evidence) if one.source.split == 'train']
    hits = Hits.where(outcomes, _is_ignored_object)
    trained = sum(int(one.trains.sum()) for one in outcomes)
    if hits.count >= max(_FEWEST_BOXES, _MANY_BOXES * (trained + hits.count)):
        yield MUCH_IGNORED.found(
            WARNING,
            f'{hits.subject} are marked with iscrowd, difficult or ignore, so they do not train',
            affected=hits.affected(),
            config=file_settings(hits.sources),
            notes=[
                'iscrowd is for one outline around many objects. Some tools set it on each object '
                'that was drawn with a brush, or is partly hidden. Set it to 0 on those.'
            ],
        )


def _is_ignored_object(outcome: BoxOutcome) -> np.ndarray:
    """A class of nothing but crowds marks regions to ignore, and has a rule of its own."""
    is_trained_class = np.isin(outcome.label, outcome.label[outcome.trains])
    return is_trained_class & np.isin(outcome.fate, (Fate.CROWD, Fate.MARKED_IGNORE))
