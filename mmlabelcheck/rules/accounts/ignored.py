"""The labels in the files, against those that train."""

from __future__ import annotations

from collections import Counter

import numpy as np

from mmlabelcheck.core.box_formats import Fate
from mmlabelcheck.core.outcome import BoxOutcome, Evidence, MaskOutcome
from mmlabelcheck.core.report import WARNING
from mmlabelcheck.core.words import listed, share
from mmlabelcheck.labels.allowed_labels import ignore_values
from mmlabelcheck.rules.boxes.hits import Hits, file_settings, select_annotated
from mmlabelcheck.rules.judging import Results, check
from mmlabelcheck.rules.rule import Rule, Stock

MUCH_IGNORED = Rule(
    'much-ignored',
    """A large share of the training labels is ignored.
    The model learns nothing from an ignored pixel or box, and is never told that it is wrong there.
    It is a warning from 60% of the pixels, or 30% of the boxes. reduce_zero_label counts too,
    except with a released dataset and its own classes. Sparse labels, such as scribbles, are valid;
    silence the rule for them.""",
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
    outcomes = [one for one in evidence.masks if one.source.split == 'train' and not one.observed]
    voids = {void for void in ignore_values(evidence.setup, 'train') if void != 0}
    ignored: Counter[float] = Counter()  # pixels, by stored value
    for outcome in outcomes:
        for value, count in outcome.pixels.items():
            if outcome.table.get(value) in voids and not _is_released_mapping(outcome, value):
                ignored[value] += count
    total, lost = sum(sum(one.pixels.values()) for one in outcomes), sum(ignored.values())
    if not total or not _MANY_PIXELS * total <= lost < total:
        return
    sources, ((value, _),) = [one.source for one in outcomes], ignored.most_common(1)
    flags = [one.mapping.reduce_zero for one in sources if one.mapping.values.reduce_zero]
    values, why = listed(sorted(ignored), 3, 'or'), 'which is ignored'
    repair = 'give the background an id with `mmlabelcheck convert --map`'
    if value == 0 and flags:
        why, repair = 'which reduce_zero_label ignores', 'set reduce_zero_label=False'
    yield MUCH_IGNORED.found(
        WARNING,
        f'{share(lost, total)} of the training pixels are {values}, {why}',
        sources,
        config=[*(flags if value == 0 else ()), *(source.classes.setting for source in sources)],
        notes=[
            f'If {value} is your background, the model never learns it. It then paints objects '
            'everywhere, and still scores well.',
            f'In that case, {repair}, and add it to the classes and to num_classes.',
        ],
    )


def _is_released_mapping(outcome: MaskOutcome, value: float) -> bool:
    """Return True if a released dataset class ignores this value of the data that it is for."""
    source = outcome.source
    return outcome.table[value] != value and source.classes.stock_default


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
