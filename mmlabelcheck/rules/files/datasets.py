"""Datasets that cannot be built, that are empty, or whose list is broken."""

from __future__ import annotations

from typing import Mapping

from mmlabelcheck.core.outcome import Evidence
from mmlabelcheck.core.report import ERROR, WARNING, Finding, Fix, Sample, Severity
from mmlabelcheck.core.setting import Setting
from mmlabelcheck.core.setup import Setup
from mmlabelcheck.core.sources import BuildFailure, Source, splits_of
from mmlabelcheck.core.words import listed, plural
from mmlabelcheck.labels.patches import merge_patches, path_patch
from mmlabelcheck.rules.files.other_formats import describe_other_labels
from mmlabelcheck.rules.judging import Results, check
from mmlabelcheck.rules.listing import limit
from mmlabelcheck.rules.rule import Rule, first_of, interleave, places_of

BROKEN_LIST_FILE = Rule(
    'broken-list-file',
    """A list of samples has lines that the trainer misreads.
    Blank lines, a byte order mark, suffixes, extra columns and Windows separators all end up in a
    file name. Ultralytics passes over a line that does not end in the suffix of an image.""",
    example='train.txt has the line "001.jpg", so the dataset opens 001.jpg.jpg.',
    repair='Write one bare name on each line.',
    hides=[
        'pipeline-fails',
        'dataset-empty',
        'dataset-build-failed',
        'missing-files',
        'suffix-mismatch',
    ],
)
DATASET_EMPTY = Rule(
    'dataset-empty',
    """A dataset has no samples.
    MMEngine reports this as "need at least one array to concatenate", or hangs.""",
    example='img_path leads to a folder without images.',
    repair='Correct the path. A relative one is joined to data_root.',
    blocks_checks=True,
    hides=['images-dropped'],
)
DATASET_BUILD_FAILED = Rule(
    'dataset-build-failed',
    """The dataset cannot be built.
    The finding gives the trainer's own error, and the config lines that lead to it. It is a
    warning inside a wrapper of your own, which may complete the config.""",
    example="data_root is 'data', and ann_file is 'data/train.txt'.",
    repair="Correct the line that the finding names; here, ann_file='train.txt'.",
    blocks_checks=True,
    hides=['pipeline-fails'],
)


@check('the lists of samples', emits=[BROKEN_LIST_FILE])
def check_broken_lists(evidence: Evidence) -> Results:
    broken = {s: s.listing for s in evidence.setup.sources if s.listing and s.listing.list_faults}
    if not broken:
        return
    faults = {listing.list_file or '': listing.list_faults for listing in broken.values()}
    count = sum(map(len, faults.values()))
    samples = interleave(
        [Sample(file, f'line {line}: {cause}') for line, cause in limit(lines)]
        for file, lines in faults.items()
    )
    mostly_fine = all(one.skips_bad_lines and count < len(one.images) for one in broken.values())
    yield BROKEN_LIST_FILE.found(
        WARNING if mostly_fine else ERROR,
        first_of(samples[0], count),
        broken,
        config=[
            place
            for source, listing in broken.items()
            for place in source.places
            if _leads_to(place, listing.list_file or '')
        ],
        count=count,
        samples=samples,
    )


def _leads_to(place: Setting, file: str) -> bool:
    return isinstance(place.value, str) and file.endswith(place.value.lstrip('./'))


@check(
    'whether the datasets can be built and have samples',
    emits=[DATASET_BUILD_FAILED, DATASET_EMPTY],
)
def check_unusable_datasets(evidence: Evidence) -> Results:
    yield from _build_failures(evidence.setup)
    yield from _empty(evidence)


def _build_failures(setup: Setup) -> Results:
    failures = {source: source.failure for source in setup.sources if source.failure}
    if certain := {source: one for source, one in failures.items() if not one.unless}:
        yield _build_failed(setup, ERROR, certain)
    if doubtful := {source: one for source, one in failures.items() if one.unless}:
        yield _build_failed(setup, WARNING, doubtful)


def _build_failed(
    setup: Setup, severity: Severity, failures: Mapping[Source, BuildFailure]
) -> Finding:
    by_key = {failure.key or source.key: failure for source, failure in failures.items()}
    key, first = next(iter(by_key.items()))
    notes = [f'{other}: {own.cause}' for other, own in by_key.items() if own.cause != first.cause]
    if first.unless:
        notes.append(
            f'If {first.unless} changes its config before it builds it, this is not a fault.'
        )
    return DATASET_BUILD_FAILED.found(
        severity,
        f'{key} cannot be built: {first.cause}',
        failures,
        config=[one for s, own in failures.items() for one in own.settings or s.places or [s.kind]],
        count=len(by_key),
        fixes=[] if first.unless else [_build_fix(setup, failures)],
        notes=[*notes, describe_other_labels(failures) or first.hint],
    )


def _build_fix(setup: Setup, failures: Mapping[Source, BuildFailure]) -> Fix:
    paths = [path_patch(setup, s, *own.moved) for s, own in failures.items() if own.moved]
    if patch := merge_patches(paths):
        return Fix('use the path where the file is', patch)
    first = next(iter(failures.values()))
    return Fix(first.repair, first.patch)


def _empty(evidence: Evidence) -> Results:
    empty: list[Source] = []
    notes = []
    for source in evidence.setup.masks:
        listing, images = source.listing, source.images
        if not listing or source.failure:
            continue
        if not (listing.images or listing.labels or listing.unnamed):
            empty.append(source)
            if listing.left_out:
                notes.append(f'indices drops {plural(listing.left_out, "image")}.')
            elif images.suffix and not listing.list_file:
                notes.append(
                    f'No file under {images.folder or "."} ends in {images.suffix.value!r}.'
                )
    for outcome in evidence.boxes:
        known = (outcome.data.complete or not outcome.total) and not outcome.data.error
        source_is_sound = outcome.source.listing and not outcome.source.failure
        if source_is_sound and known and not outcome.image_kept.any():
            empty.append(outcome.source)
            for setting, indices in outcome.dropped_images:
                notes.append(
                    f'{setting.name}={setting.value} drops {plural(len(indices), "image")}.'
                )
    if empty:
        yield DATASET_EMPTY.found(
            ERROR,
            f'{listed(splits_of(empty))}: the dataset has no samples',
            empty,
            config=places_of(empty),
            count=len(empty),
            notes=notes,
        )
