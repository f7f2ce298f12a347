"""The ids that tie annotations to images and categories."""

from __future__ import annotations

from dataclasses import replace
from typing import Mapping, NamedTuple, Sequence

import numpy as np

from mmlabelcheck.core.annotations import Flaw, FlawKind, Id
from mmlabelcheck.core.outcome import BoxOutcome, Evidence
from mmlabelcheck.core.recipes import CocoRecipe
from mmlabelcheck.core.report import ERROR, WARNING, Conversion, Finding, Severity
from mmlabelcheck.core.setup import Setup
from mmlabelcheck.core.words import agreeing, listed, plural, quoted
from mmlabelcheck.labels.conversions import coco_conversions
from mmlabelcheck.rules.boxes.hits import Hits, distinct, file_settings, select_documents
from mmlabelcheck.rules.boxes.malformed import flawed_entries, flaws_of
from mmlabelcheck.rules.judging import Results, check
from mmlabelcheck.rules.rule import Rule
from mmlabelcheck.rules.symptoms import BOXES_ARE_LOST, LOADING_FAILS, has_no_other_cause
from mmlabelcheck.rules.trains import shifted_table

DUPLICATE_IDS = Rule(
    'duplicate-ids',
    """A COCO file uses an annotation id or an image id twice.
    Repeated annotation ids stop the dataset's build. Of images with one id only the last is kept,
    and it gets the boxes of all.""",
    example='Two files were joined, and both count their annotations from 1.',
    repair='Convert the file with --renumber. Give doubled images new ids yourself.',
    hides=[*LOADING_FAILS, 'boxes-repeated'],
)
UNKNOWN_IDS = Rule(
    'unknown-ids',
    """Annotations name a category id or an image id that the file does not list.
    They are dropped without a message. Typical causes are ids counted from 0 in one table and from
    1 in the other, which also misnames the rest, and ids written as text in one of them.""",
    example='The categories have the ids 1 to 3, and the annotations 0 to 2.',
    repair='Convert the file with --shift-categories 1.',
    hides=[*LOADING_FAILS, *BOXES_ARE_LOST],
    hides_if={'best-score-low': has_no_other_cause},
)


@check('whether ids are unique', emits=[DUPLICATE_IDS])
def check_duplicate_ids(evidence: Evidence) -> Results:
    outcomes = select_documents(evidence)
    if flawed := flaws_of(outcomes, [FlawKind.REPEATED_ANNOTATION_ID]):
        files = [outcome.source.annotations.file for outcome in flawed]
        finding = _report_repeated_ids(
            ERROR, flawed, 'annotation id', 'the dataset cannot be built'
        )
        yield replace(
            finding, conversions=coco_conversions(evidence.setup, files, CocoRecipe(renumber=True))
        )
    if flawed := flaws_of(outcomes, [FlawKind.REPEATED_IMAGE_ID]):
        many = any(flaw.total * 4 >= len(o.data.image_ids) for o, (flaw,) in flawed.items())
        yield _report_repeated_ids(
            ERROR if many else WARNING, flawed, 'image id', 'one image gets the boxes of the others'
        )


def _report_repeated_ids(
    severity: Severity, flawed: Mapping[BoxOutcome, list[Flaw]], noun: str, effect: str
) -> Finding:
    affected = flawed_entries(flawed)
    files = listed(outcome.source.annotations.file for outcome in distinct(flawed))
    return DUPLICATE_IDS.found(
        severity,
        f'{files}: {plural(affected.amount, noun)} {agreeing(affected.amount, "is", "are")} not '
        f'unique, so {effect}',
        affected=affected,
        config=file_settings(outcome.source for outcome in flawed),
    )


class _References(NamedTuple):
    """How the annotations of a file point into one of its other tables."""

    key: str
    table: str
    ids: Sequence[Id]  # of that table
    positions: np.ndarray  # for each annotation; -1 where its id is unknown
    unknown: Sequence[Id]

    @property
    def differ_in_type(self) -> bool:
        return bool(self.unknown) and set(map(str, self.unknown)) <= set(map(str, self.ids))

    def offset(self) -> int:
        """What to add to every reference, if they are all off by one."""
        numbers = [value for value in (*self.unknown, *self.ids) if type(value) is int]
        if len(self.unknown) != 1 or not self.ids or len(numbers) <= len(self.ids):
            return 0
        unknown, *ids = numbers
        used = {unknown, *(ids[at] for at in np.unique(self.positions) if at >= 0)}
        step = 1 if unknown < min(ids) else -1
        # One stray id beside classes that happen to be unused is no shift.
        common = (self.positions < 0).sum() * 20 * len(ids) >= len(self.positions)
        return step if common and {value + step for value in used} <= set(ids) else 0


def _list_category_references(outcome: BoxOutcome) -> _References:
    data = outcome.data
    ids = [category.id for category in data.categories]
    return _References('category_id', 'categories', ids, data.category, data.unknown_categories)


def _list_image_references(outcome: BoxOutcome) -> _References:
    data = outcome.data
    return _References('image_id', 'images', data.image_ids, data.image, data.unknown_images)


@check('the ids that annotations refer to', emits=[UNKNOWN_IDS])
def check_unknown_ids(evidence: Evidence) -> Results:
    outcomes = select_documents(evidence)
    if hits := Hits.where(outcomes, lambda outcome: outcome.data.category < 0):
        yield _unknown(
            evidence.setup, hits, {o: _list_category_references(o) for o in hits.indices}
        )
    if hits := Hits.where(outcomes, lambda outcome: outcome.data.image < 0):
        yield _unknown(evidence.setup, hits, {o: _list_image_references(o) for o in hits.indices})


def _unknown(setup: Setup, hits: Hits, references: Mapping[BoxOutcome, _References]) -> Finding:
    key, table, ids, *_ = references[hits.first]
    unknown = list(dict.fromkeys(value for own in references.values() for value in own.unknown))
    shifted = any(own.offset() for own in references.values())
    note = f'The ids in {table!r} are {quoted(ids, 6)}.'
    if any(own.differ_in_type for own in references.values()):
        note = 'The ids are text in one table and numbers in the other.'
    elif shifted:
        note = f'Every {key} seems to be off by one, so the other boxes are misplaced too.'
    crashes = table == 'categories' and any(source.format.has_stuff for source in hits.sources)
    effect = (
        'so the dataset cannot be built' if crashes else f'and {hits.verb("is", "are")} dropped'
    )
    return UNKNOWN_IDS.found(
        ERROR if shifted or crashes or hits.worst_share >= 0.5 else WARNING,
        f'{hits.subject} {hits.verb("has", "have")} the {key} {quoted(unknown, 5)}, which '
        f'{table!r} does not list, {effect}',
        affected=hits.affected(),
        config=file_settings(hits.sources),
        notes=[note],
        conversions=[one for o in distinct(references) for one in _repair(setup, o, references[o])],
    )


def _repair(setup: Setup, outcome: BoxOutcome, references: _References) -> list[Conversion]:
    """Each file has its own, since each may be off in its own way."""
    files = [outcome.source.annotations.file]
    if references.differ_in_type:
        return list(coco_conversions(setup, files, CocoRecipe(fix_types=True)))
    step = references.offset()
    if not step or references.table != 'categories':
        return []
    conversions = coco_conversions(setup, files, CocoRecipe(shift_categories=step))
    # The usual slip is to count from 0 in one table and from 1 in the other.
    lowest = min(int(number or 0) for number in references.ids)
    is_usual = {lowest, lowest - step} == {0, 1}
    doubt = (
        '' if is_usual else f'{references.unknown[0]} may be a class that the file does not list'
    )
    trains = shifted_table(outcome.data, step)
    return [replace(one, doubt=doubt, trains=trains) for one in conversions]
