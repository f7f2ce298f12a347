"""Boxes that lie wrongly on their images, or that occur twice."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from mmlabelcheck.core.contents import Arrangement, BoxChange, BoxMisfit
from mmlabelcheck.core.observations import select_observations
from mmlabelcheck.core.outcome import BoxOutcome, Evidence
from mmlabelcheck.core.recipes import CocoRecipe
from mmlabelcheck.core.report import ERROR, INFO, WARNING, Finding, Sample
from mmlabelcheck.core.sources import splits_of
from mmlabelcheck.core.words import listed, plural
from mmlabelcheck.labels.conversions import coco_conversions
from mmlabelcheck.rules.boxes.hits import (
    Hits,
    convertible_files,
    file_settings,
    select_annotated,
    sort_repeated,
)
from mmlabelcheck.rules.judging import Results, check
from mmlabelcheck.rules.rule import Rule, Stock


def _may_lower_the_score(cause: Finding, symptom: Finding) -> bool:
    return cause.severity == symptom.severity == WARNING


BOXES_MISPLACED = Rule(
    'boxes-misplaced',
    """A dataset's boxes were drawn at another scale, are flipped, or have x and y exchanged.
    The proof is that their sides follow the edges of the images far better after that one change.
    The sides of a few boxes prove nothing, so single files are not judged.""",
    example='The boxes were drawn on copies of 640 x 640, and training loads the originals.',
    repair='Export the boxes again, or train on the copies.',
    hides=['boxes-invalid', 'boxes-overhang', 'image-size-differs', 'objects-without-anchor'],
    assumes=Stock.PIPELINE,
)
BOXES_REPEATED = Rule(
    'boxes-repeated',
    """The same box of the same class occurs twice in an image.
    This happens when two exports of one project are merged. A detector finds such an object once,
    so the other counts as missed. It is a warning from one box in a hundred.""",
    example='Two exports were joined, and each box is there twice.',
    repair='Convert the file with --drop-repeats.',
    hides_if={'best-score-low': _may_lower_the_score},
)
_PICTURES, _MOST_BOXES = 4, 30


@check('the boxes against their images', emits=[BOXES_MISPLACED], observes=True)
def check_boxes_fit_their_images(evidence: Evidence) -> Results:
    outcomes = {outcome.source.key: outcome for outcome in evidence.boxes}
    misfits = select_observations(evidence.observed, BoxMisfit)
    if not misfits:
        return
    first = max(misfits, key=lambda misfit: len(misfit.images))
    sources = [outcomes[misfit.source_key].source for misfit in misfits]
    others = [one for one in misfits if _story(one.change) != _story(first.change)]
    yield BOXES_MISPLACED.found(
        ERROR,
        f'the boxes of {listed(splits_of(sources))} {_story(first.change)}',
        sources,
        config=file_settings(sources),
        count=sum(len(outcomes[misfit.source_key].fate) for misfit in misfits),
        samples=[
            _sample(outcomes[first.source_key], path, first.change, evidence)
            for path in first.images[:_PICTURES]
        ],
        notes=[
            f'On {plural(len(first.images), "image")}, the fit of the boxes to edges in the image '
            f'scores {first.own:.0f}. With this change undone, it scores {first.better:.0f}.',
            *(f'Those of {one.source_key} {_story(one.change)}.' for one in others),
        ],
    )


def _story(change: BoxChange) -> str:
    if change.arrangement is Arrangement.TRANSPOSED:
        return 'have x and y exchanged'
    if change.arrangement in (Arrangement.MIRRORED, Arrangement.UPSIDE_DOWN):
        return f'are flipped: they are {change.arrangement.value}'
    if change.arrangement:
        return f'are {change.arrangement.value}'
    if change.frame:
        return 'were drawn at another scale, on copies resized to about {:g} x {:g}'.format(
            *change.frame
        )
    return f'were drawn at another scale: they fit once multiplied by about {change.scale:.2g}'


def _sample(outcome: BoxOutcome, path: str, change: BoxChange, evidence: Evidence) -> Sample:
    rows = np.flatnonzero(outcome.data.image == outcome.image_paths.index(path))[:_MOST_BOXES]
    sizes = np.tile(evidence.scanned.decoded(outcome.source)[path].size, (len(rows), 1))
    corners = outcome.corners[rows] * (np.tile(sizes, 2) if outcome.source.format.relative else 1)

    def drawn(boxes: np.ndarray, detail: str) -> Sample:
        unnamed = tuple(('', box) for box in boxes.tolist())
        storage = outcome.source.image_loading.storage
        return Sample(path, detail, image=path, boxes=unnamed, image_storage=storage)

    beside = drawn(change.applied(corners, sizes), 'with the boxes where they fit')
    return replace(drawn(corners, 'shows it clearly'), beside=beside)


@check('whether boxes occur twice', emits=[BOXES_REPEATED], reads=['labels'])
def check_repeated_boxes(evidence: Evidence) -> Results:
    outcomes = [o for o in select_annotated(evidence) if not o.source.format.in_memory]
    if hits := Hits.where(outcomes, _repeats):
        files, recipe = convertible_files(hits.sources), CocoRecipe(drop_repeats=True)
        yield BOXES_REPEATED.found(
            WARNING if hits.worst_share >= 0.01 and hits.count > 1 else INFO,
            f'{hits.subject} {hits.verb("is a duplicate", "are duplicates")}: the same box occurs '
            'twice in an image',
            affected=hits.affected(),
            config=file_settings(source for source in hits.sources if source.format.in_document),
            conversions=coco_conversions(evidence.setup, files, recipe),
        )


def _repeats(outcome: BoxOutcome) -> np.ndarray:
    data, rows = outcome.data, np.flatnonzero(outcome.trains)
    columns = [data.image, data.category, *data.numbers.T]
    # Sorting one number for each box is far quicker than sorting whole rows.
    keys = np.zeros(len(outcome.fate))
    for place, column in enumerate(columns):
        keys += np.sqrt(place + 2.1) * column
    order = rows[sort_repeated(keys[rows])]
    table = np.column_stack([column[order] for column in columns])
    repeats = np.zeros(len(outcome.fate), bool)
    repeats[order[1:]] = (table[1:] == table[:-1]).all(1)
    return repeats
