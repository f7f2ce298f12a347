"""Classes whose boxes do not train."""

from __future__ import annotations

from collections import Counter, defaultdict
from itertools import islice
from typing import Dict, Sequence

import numpy as np

from mmlabelcheck.core.box_formats import Fate
from mmlabelcheck.core.outcome import BoxOutcome, Evidence
from mmlabelcheck.core.report import ERROR, INFO, WARNING, Fix
from mmlabelcheck.core.sources import BoxSource
from mmlabelcheck.core.words import alternatives, listed, plural, quoted, share
from mmlabelcheck.labels.patches import assign
from mmlabelcheck.rules.boxes.hits import Hits, file_settings, select_annotated
from mmlabelcheck.rules.judging import Results, check
from mmlabelcheck.rules.masks.balance import CLASS_ABSENT
from mmlabelcheck.rules.rule import Rule, places_of
from mmlabelcheck.rules.symptoms import BOXES_ARE_LOST, has_no_other_cause

CLASS_SUBSET = Rule(
    'class-subset',
    """The files hold more classes than the config trains.
    That is valid. Their boxes are dropped, and count as background.""",
    example="The file has 80 categories, and classes=('person', 'car').",
    repair='Nothing, if you meant that. Otherwise add the other names.',
)
FILTER_REMOVES_CLASS = Rule(
    'filter-removes-class',
    """A size filter removes much of a class.
    bbox_min_size and min_size come with base configs for photographs of large objects. It is a
    warning from 15% of a class's boxes, and an error when none is left.""",
    example='bbox_min_size=32 is inherited, and a fifth of the platelets are smaller.',
    repair='Lower that value in filter_cfg.',
    hides=BOXES_ARE_LOST,
    hides_if={'best-score-low': has_no_other_cause},
)
CLASS_LOST = Rule(
    'class-lost',
    """The files have boxes of a class, but none of them trains.
    They are all crowds, difficult or dropped. The notes give the reasons. It also fires where train
    or val has no box at all.""",
    example="Every box of 'person' has iscrowd=1.",
    repair='Correct the cause that the notes give, in the labels or in the filter.',
    hides=['dataset-empty', 'images-dropped'],
)


Fates = Dict[str, 'Counter[Fate]']  # by class name
_MUCH = 0.15
_FILTERED = (Fate.BELOW_MIN_BOX_SIZE, Fate.BELOW_MIN_IMAGE_SIZE)
_REASONS = {Fate.CROWD: 'marked iscrowd or difficult', Fate.MARKED_IGNORE: 'marked ignore'}


@check(
    'which classes are left to train',
    emits=[FILTER_REMOVES_CLASS, CLASS_LOST, CLASS_ABSENT, CLASS_SUBSET],
    reads=['labels'],
)
def check_classes_left(evidence: Evidence) -> Results:
    outcomes = [
        outcome
        for outcome in select_annotated(evidence)
        if outcome.source.split == 'train'
        and not outcome.relabelled
        and not outcome.source.classes.broken
    ]
    if not outcomes:
        return
    sources, fates = [outcome.source for outcome in outcomes], _fates(outcomes)
    complete = all(outcome.data.complete for outcome in outcomes)
    yield from _filtered(outcomes, fates, complete)
    yield from _lost(sources, fates, complete)
    if (
        complete
        and not any(len(o.fate) for o in outcomes)
        and any(s.pipeline.loads_labels for s in sources)
    ):
        message = (
            f'train has {plural(sum(o.total for o in outcomes), "image")} and no annotations, '
            'so the model has no object to learn'
        )
        yield CLASS_LOST.found(ERROR, message, sources, config=file_settings(sources))
    names = dict.fromkeys(name for outcome in outcomes for name in outcome.label_names)
    if absent := [name for name in names if name not in fates]:
        yield CLASS_ABSENT.found(
            INFO, f'no box of {alternatives(absent)} was seen', sources, count=len(absent)
        )
    if hits := Hits.where(outcomes, lambda outcome: outcome.fate == Fate.CLASS_NOT_LISTED):
        unlisted = {
            str(outcome.data.categories[category].name)
            for outcome, indices in hits.indices.items()
            for category in np.unique(outcome.data.category[indices])
        }
        message = f'{hits.subject} {hits.verb("is", "are")} of unlisted classes: '
        message += quoted(sorted(unlisted))
        yield CLASS_SUBSET.found(INFO, message, hits.sources, count=hits.count)


def _fates(outcomes: Sequence[BoxOutcome]) -> Fates:
    fates: Fates = defaultdict(Counter)
    for outcome in outcomes:
        labelled = (outcome.label >= 0) & (outcome.fate != Fate.NO_SUCH_CATEGORY)
        pairs = outcome.data.category[labelled] * len(Fate) + outcome.fate[labelled]
        for pair, amount in zip(*np.unique(pairs, return_counts=True)):
            category, fate = divmod(int(pair), len(Fate))
            fates[outcome.data.categories[category].name][Fate(fate)] += int(amount)
    return fates


def _lost(sources: Sequence[BoxSource], fates: Fates, complete: bool) -> Results:
    lost = {name: why for name, why in fates.items() if not why[Fate.TRAINS] + why[Fate.STUFF]}
    if not lost or any(source.filters.indices for source in sources):
        return
    # A class of nothing but crowds is how datasets mark regions to ignore.
    deliberate = len(lost) < len(fates) and all(set(why) == {Fate.CROWD} for why in lost.values())
    few = all(sum(why.values()) < 3 for why in lost.values())

    stored = sum(sum(why.values()) for why in lost.values())

    def reasons(why: Counter[Fate]) -> str:
        return listed(f'{count:,} {_REASONS.get(fate, fate.reason)}' for fate, count in why.items())

    yield CLASS_LOST.found(
        ERROR if complete and not deliberate and not few else WARNING,
        f'no box of {alternatives(lost, 5)} trains, though the files have {stored:,}',
        sources,
        config=file_settings(sources),
        count=len(lost),
        notes=[f'{name!r}: {reasons(why)}' for name, why in islice(lost.items(), 5)],
    )


def _filtered(outcomes: Sequence[BoxOutcome], fates: Fates, complete: bool) -> Results:
    removed = {name: sum(why[fate] for fate in _FILTERED) for name, why in fates.items()}
    totals = {name: removed[name] + why[Fate.TRAINS] for name, why in fates.items()}
    hurt = [n for n in fates if removed[n] >= max(_MUCH * totals[n], min(3, totals[n]), 1)]
    if not hurt:
        return
    hits = Hits.where(outcomes, lambda outcome: np.isin(outcome.fate, _FILTERED))
    settings = []
    if any(fates[name][Fate.BELOW_MIN_BOX_SIZE] for name in hurt):
        settings += [source.filters.min_box_size for source in hits.sources]
    if any(fates[name][Fate.BELOW_MIN_IMAGE_SIZE] for name in hurt):
        settings += [source.filters.min_image_size for source in hits.sources]
    filters = listed(
        dict.fromkeys(f'{setting.name}={setting.value}' for setting in settings if setting)
    )
    losses = listed((f'{share(removed[name], totals[name])} of {name!r}' for name in hurt), 4)
    wiped_out = any(removed[name] == totals[name] >= 3 for name in hurt)
    yield FILTER_REMOVES_CLASS.found(
        ERROR if wiped_out and complete else WARNING,
        f'{filters} removes {plural(hits.count, "box")}: {losses}',
        affected=hits.affected(),
        config=settings,
        fixes=[Fix('keep everything that has a size', assign(settings, 1))],
    )


@check('whether val has annotations', emits=[CLASS_LOST])
def check_unlabelled_val(evidence: Evidence) -> Results:
    outcomes = [outcome for outcome in select_annotated(evidence) if outcome.source.split == 'val']
    if outcomes and all(o.data.complete and not len(o.fate) for o in outcomes):
        sources = [outcome.source for outcome in outcomes]
        message = (
            f'val has {plural(sum(o.total for o in outcomes), "image")} and no annotations, '
            'so there is nothing to score'
        )
        yield CLASS_LOST.found(WARNING, message, sources, config=places_of(sources))
