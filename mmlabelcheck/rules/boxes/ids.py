"""The structure of annotation files: encodings, keys and ids."""

from __future__ import annotations

from typing import Any, Callable, Sequence

import numpy as np

from mmlabelcheck.model.annotations import Annotations, Flaw, FlawKind
from mmlabelcheck.model.box_formats import (
    ALREADY_LOADED,
    COCO,
    COCO_PANOPTIC,
    DARKNET,
    ULTRALYTICS,
    Fate,
)
from mmlabelcheck.model.outcome import BoxOutcome, Evidence
from mmlabelcheck.model.report import ERROR, WARNING, Finding, Sample
from mmlabelcheck.model.text import UNKNOWN_ENCODING, encoding_name
from mmlabelcheck.model.words import label_range, listed, plural, quoted, spans
from mmlabelcheck.rules.boxes.hits import Hits, distinct, file_settings, with_data
from mmlabelcheck.rules.conversions import coco_conversions
from mmlabelcheck.rules.masks.values import OUT_OF_RANGE
from mmlabelcheck.rules.rule import Results, Rule, check, interleaved

ENCODING = Rule(
    'annotation-encoding',
    """A COCO file starts with a byte order mark, or is in an encoding that Python does not expect.
    pycocotools opens it in the system's encoding and fails. The conversion writes ASCII with
    escapes, which reads the same everywhere.""",
    ('class-name-mismatch', 'missing-files', 'classes-missing'),
)
MALFORMED = Rule(
    'malformed-annotations',
    """An entry lacks a key, or has a value of the wrong kind.
    COCO and VOC loaders fail on it. Darknet stops reading the file at that line, and Ultralytics
    drops the image.""",
    (
        'boxes-invalid',
        'unknown-ids',
        'class-lost',
        'image-size-differs',
        'missing-files',
        'class-name-mismatch',
    ),
)
DUPLICATE_IDS = Rule(
    'duplicate-ids',
    """A COCO file uses an annotation id or an image id twice.
    Repeated annotation ids stop the dataset's build. Of images with one id only the last is kept,
    and it gets the boxes of all.""",
)
UNKNOWN_IDS = Rule(
    'unknown-ids',
    """Annotations name a category id or an image id that the file does not list.
    They are dropped without a message. Typical causes are ids counted from 0 in one table and from
    1 in the other, which also misnames the rest, and ids written as text in one of them.""",
    ('class-lost',),
)


def _flaws(
    outcomes: Sequence[BoxOutcome], wanted: Callable[[FlawKind], bool]
) -> tuple[list[BoxOutcome], list[Flaw], list[Sample]]:
    hit = [o for o in outcomes if any(wanted(flaw.kind) for flaw in o.data.flaws)]
    flaws = [flaw for o in distinct(hit) for flaw in o.data.flaws if wanted(flaw.kind)]
    return (
        hit,
        flaws,
        interleaved([Sample(path, text) for path, text in flaw.examples] for flaw in flaws),
    )


@check
def encodings(evidence: Evidence) -> Results:
    documents = {path: data for path, data in evidence.census.coco_files.items() if data.encoding}
    sources = [s for s in evidence.setup.boxes if s.listing and s.annotations.file in documents]
    scorers = [e.file for e in evidence.setup.evaluators if e.file and e.file.value in documents]
    files = list(
        dict.fromkeys([*(s.annotations.file or '' for s in sources), *(s.value for s in scorers)])
    )
    if files:
        codec = documents[files[0]].encoding
        guessed = codec == UNKNOWN_ENCODING
        yield ENCODING.found(
            ERROR,
            f'{files[0]} is saved as {encoding_name(codec)}, an encoding that fails to load',
            sources,
            config=[*file_settings(sources), *scorers],
            count=len(files),
            notes=['Change --encoding in the command if the file is not GBK.'] * guessed,
            conversions=coco_conversions(evidence.setup, files, *['--encoding', 'gbk'] * guessed),
        )


@check
def malformed(evidence: Evidence) -> Results:
    hit, flaws, samples = _flaws(
        with_data(evidence),
        lambda kind: kind <= FlawKind.ISCROWD_IS_TEXT,
    )
    if not hit:
        return
    kinds, count = {flaw.kind for flaw in flaws}, sum(flaw.total for flaw in flaws)
    repairs = {'annotations.area': '--recompute-areas', 'annotations.id': '--renumber'}
    options = {repairs.get(flaw.key, '--fix-types') for flaw in flaws}
    lacking = any('has no' in sample.detail for sample in samples) and '--fix-types' in options
    files = [o.source.annotations.file for o in hit if o.source.format.convertible and not lacking]
    yield MALFORMED.found(
        ERROR,
        f'{samples[0].path}, {samples[0].detail}'
        + (f' (and {count - 1:,} more)' if count > 1 else ''),
        [outcome.source for outcome in hit],
        config=file_settings(outcome.source for outcome in hit),
        count=count,
        samples=samples,
        notes=["Any text counts as true, so iscrowd = '0' marks a crowd."]
        * (FlawKind.ISCROWD_IS_TEXT in kinds),
        conversions=coco_conversions(evidence.setup, files, *sorted(options)),
    )


@check
def duplicate_ids(evidence: Evidence) -> Results:
    for kind, noun, effect in (
        (FlawKind.REPEATED_ANNOTATION_ID, 'annotation id', 'so the dataset cannot be built'),
        (FlawKind.REPEATED_IMAGE_ID, 'image id', 'so one image gets the boxes of the others'),
    ):
        hit, flaws, samples = _flaws(with_data(evidence, (COCO, COCO_PANOPTIC)), kind.__eq__)
        if hit:
            count, files = (
                sum(flaw.total for flaw in flaws),
                [o.source.annotations.file for o in hit],
            )
            crashes = kind == FlawKind.REPEATED_ANNOTATION_ID
            many = any(f.total * 4 >= len(o.data.image_ids) for f, o in zip(flaws, distinct(hit)))
            yield DUPLICATE_IDS.found(
                ERROR if crashes or many else WARNING,
                f'{listed(dict.fromkeys(files))}: {plural(count, noun)} '
                f'{"is" if count == 1 else "are"} not unique, {effect}',
                [outcome.source for outcome in hit],
                config=file_settings(outcome.source for outcome in hit),
                count=count,
                samples=samples,
                conversions=coco_conversions(evidence.setup, files * crashes, '--renumber'),
            )


def _offset(unknown: Sequence[Any], ids: Sequence[Any], positions: np.ndarray) -> int:
    """What to add to every reference, if they are all off by one."""
    if len(unknown) != 1 or not ids or any(type(value) is not int for value in (*unknown, *ids)):
        return 0
    used = {ids[position] for position in np.unique(positions[positions >= 0])} | set(unknown)
    step = 1 if unknown[0] < min(ids) else -1
    shifted = {value + step for value in used}
    # One stray id beside classes that happen to be unused is no shift.
    common = (positions < 0).sum() * 20 * len(ids) >= len(positions)
    return step if shifted <= set(ids) and common else 0


def _unknown(evidence: Evidence, hits: Hits, key: str, table: str) -> Finding:
    data: Annotations = hits.parts[0][0].data
    by_image = table == 'images'
    unknown = data.unknown_images if by_image else data.unknown_categories
    ids = list(data.image_ids if by_image else (category.id for category in data.categories))
    step = _offset(unknown, ids, data.image if by_image else data.category)
    options: list[str] = []
    note = f'The ids in {table!r} are {quoted(ids, 6)}.'
    if unknown and {str(value) for value in unknown} <= {str(value) for value in ids}:
        note, options = 'The ids are text in one table and numbers in the other.', ['--fix-types']
    elif step:
        note = f'Every {key} seems to be off by one, so the other boxes are misplaced too.'
        options = [] if by_image else [f'--shift-categories={step}']
    files = [source.annotations.file for source in hits.sources if options]
    crashes = not by_image and any(source.format.has_stuff for source in hits.sources)
    return UNKNOWN_IDS.found(
        ERROR if step or crashes or hits.worst_share >= 0.5 else WARNING,
        f'{hits.subject} {hits.verb("has", "have")} the {key} {quoted(unknown, 5)}, which '
        f'{table!r} does not list, and {hits.verb("is", "are")} dropped',
        **hits.fields(),
        config=file_settings(hits.sources),
        notes=[note],
        conversions=coco_conversions(evidence.setup, files, *options),
    )


@check
def unknown_ids(evidence: Evidence) -> Results:
    outcomes = with_data(evidence, (COCO, COCO_PANOPTIC))
    if hits := Hits.where(outcomes, lambda outcome: outcome.data.category < 0):
        yield _unknown(evidence, hits, 'category_id', 'categories')
    if hits := Hits.where(outcomes, lambda outcome: outcome.data.image < 0):
        yield _unknown(evidence, hits, 'image_id', 'images')


@check
def label_range_of_boxes(evidence: Evidence) -> Results:
    """For formats that store the label itself, and for what the user's own code makes of it."""
    heads = evidence.setup.box_heads
    largest = max((head.capacity for head in heads), default=None)

    def limit(outcome: BoxOutcome) -> int | None:
        names = outcome.source.classes.names
        return len(names) if names and not outcome.source.classes.broken else largest

    def beyond(outcome: BoxOutcome) -> np.ndarray:
        counted = np.isin(outcome.fate, [Fate.TRAINS, Fate.NO_SUCH_CATEGORY])
        return counted & ((outcome.label < 0) | (outcome.label >= (limit(outcome) or np.inf)))

    direct = [
        o
        for o in with_data(evidence, (ALREADY_LOADED, *(DARKNET, ULTRALYTICS)))
        if not o.relabelled
    ]
    if hits := Hits.where(direct, beyond):
        first = hits.parts[0][0]
        count, labels = limit(first) or 0, {int(v) for o, i in hits.parts for v in o.label[i]}
        every = np.concatenate([outcome.label for outcome in direct])
        shifted = bool(every.min() > 0 and every.max() - every.min() < count)
        yield OUT_OF_RANGE.found(
            ERROR,
            f'{hits.subject} {hits.verb("has", "have")} the class id {spans(labels, 6)}, '
            f'outside {label_range(count)}',
            **hits.fields(),
            config=[first.source.classes.setting, *(head.size for head in heads)],
            notes=[f'No box has the id 0, so the ids seem to start at {every.min()}.'] * shifted,
        )
    smallest = min(heads, key=lambda head: head.capacity, default=None)
    for outcome in evidence.boxes:
        source = outcome.source
        if outcome.relabelled and smallest and source.split == 'train':
            samples = [
                Sample(trial.path, f'leaves the pipeline with the label {spans(bad)}')
                for trial in evidence.census.samples(source)
                if (bad := {v for v in trial.labels if not 0 <= v < smallest.capacity})
            ]
            if samples:
                allowed = label_range(smallest.capacity)
                message = f'after {listed(source.pipeline.custom)}, labels are outside {allowed}'
                yield OUT_OF_RANGE.found(
                    ERROR, message, [source], config=[smallest.size], samples=samples
                )
