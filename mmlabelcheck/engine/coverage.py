"""What a check has read, and what it has not."""

from __future__ import annotations

from collections import defaultdict

from mmlabelcheck.core.outcome import BoxOutcome, Evidence, MaskOutcome
from mmlabelcheck.core.report import Coverage
from mmlabelcheck.core.setup import Unread
from mmlabelcheck.core.sources import Source, Split, is_semantic_map, splits_of
from mmlabelcheck.core.words import agreeing, listed, plural
from mmlabelcheck.labels.allowed_labels import class_count
from mmlabelcheck.rules.files.file_sets import count_labels_read, image_files

_NOT_READ = 'no labels were read'
_NOT_JUDGED = 'the values of the labels were not checked'
_AS_STORED = 'the labels were checked only as stored, since your own code could not be run'


def measure_coverage(evidence: Evidence) -> dict[Split, Coverage]:
    found: dict[Split, Coverage] = {}
    for outcome in evidence.outcomes:
        source = outcome.source
        # A detector's semantic maps belong to samples that are counted already.
        if source.listing and not is_semantic_map(source):
            read, total = found.get(source.split, (0, 0))
            read += count_labels_read(outcome, evidence.scanned)
            found[source.split] = Coverage(read, total + outcome.total)
    return found


def list_gaps(evidence: Evidence) -> list[str]:
    """The labels in use that were not read or not judged, neither in full nor as a sample."""
    setup, coverage = evidence.setup, measure_coverage(evidence)
    datasets: list[Source | Unread] = [*setup.sources, *setup.unread]
    if not datasets:
        return [_NOT_READ]
    outcomes = {outcome.source.key: outcome for outcome in evidence.outcomes}
    subjects: dict[str, list[str]] = defaultdict(list)  # by gap
    for split in dict.fromkeys(dataset.split for dataset in datasets):
        if split not in coverage or not coverage[split].checked:
            subjects[_NOT_READ].append(split)
            continue
        keys = [dataset.key for dataset in datasets if dataset.split == split]
        for key in keys:
            if gap := _gap(outcomes.get(key), evidence):
                subjects[gap].append(key if len(keys) > 1 else split)
    gaps = [f'{listed(names, 3)}: {gap}' for gap, names in subjects.items()]
    if any(map(_is_file_without_annotations, evidence.boxes)):
        gaps.append('the file has no annotations')
    return gaps


def _is_file_without_annotations(outcome: BoxOutcome) -> bool:
    """Only a config says whether that is a fault, since a file for a test server has none."""
    has_config = outcome.source.annotations.has_config
    return not has_config and outcome.checked > 0 and len(outcome.fate) == 0


def _gap(outcome: MaskOutcome | BoxOutcome | None, evidence: Evidence) -> str | None:
    """For one dataset of a split in which some labels were read."""
    if outcome is None:
        return _NOT_READ
    source = outcome.source
    if not count_labels_read(outcome, evidence.scanned):
        outside_the_sample = outcome.total and not outcome.checked and not source.pipeline.custom
        return None if outside_the_sample else _NOT_READ
    if isinstance(outcome, BoxOutcome):
        return _AS_STORED if outcome.assumes else None
    counted = class_count(outcome.source, evidence.setup) is not None
    if not counted or not outcome.files:
        return _NOT_JUDGED
    return _AS_STORED if outcome.assumes else None


def list_assumptions(evidence: Evidence) -> list[str]:
    """What the user's own losses and metrics were taken to do."""
    setup = evidence.setup
    unseen = {head.key: list(head.own_code) for head in setup.heads if head.is_assumed}
    for split in splits_of(setup.masks):
        if split != 'train' and (code := setup.name_own_code(split)):
            unseen[split] = code
    return [
        f'{place}: how {listed(code)} {agreeing(len(code), "uses", "use")} the labels; '
        'the usual way is assumed'
        for place, code in unseen.items()
    ]


def list_unseen_parts(evidence: Evidence) -> list[str]:
    notes = []
    for mask in evidence.masks:
        source = mask.source
        if mask.observed and not mask.learned and source.listing:
            code = listed(source.pipeline.custom)
            note = f'{source.key}: the stored values, since {code} may change them'
            if mask.checked:
                note += f"; the pipeline's output was judged on {plural(mask.checked, 'sample')}"
            notes.append(note)
        if class_count(source, evidence.setup) is None:
            notes.append(f'{source.key}: the range of its values, as it has no class count')
    for box in evidence.boxes:
        if box.reshaped and box.source.listing:
            code = listed(box.source.pipeline.custom)
            what = 'class counts and boxes' if box.relabelled else 'the boxes'
            note = f'{box.source.key}: {what} as stored, since {code} changes them'
            if tried := sum(
                not sample.has_failed for sample in evidence.scanned.samples(box.source)
            ):
                note += f"; the pipeline's output was judged on {plural(tried, 'sample')}"
            notes.append(note)
    unread = {
        path
        for files in image_files(evidence)
        if files.source.image_reader
        for path in files.paths
        if path not in files.results
    }
    if unread:
        notes.append(f'the headers of {plural(len(unread), "image")}')
    return notes
