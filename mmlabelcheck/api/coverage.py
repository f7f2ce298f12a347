"""What a check has read, and what it has not."""

from __future__ import annotations

from mmlabelcheck.effects.allowed_labels import class_count
from mmlabelcheck.model.outcome import Evidence
from mmlabelcheck.model.report import Coverage
from mmlabelcheck.model.sources import Split, is_semantic_map
from mmlabelcheck.model.words import listed, plural
from mmlabelcheck.rules.files.file_sets import image_files


def coverage_of(evidence: Evidence) -> dict[Split, Coverage]:
    found: dict[Split, Coverage] = {}
    for outcome in evidence.outcomes:
        # A detector's semantic maps belong to samples that are counted already.
        if outcome.source.listing and not is_semantic_map(outcome.source):
            checked, total = found.get(outcome.source.split, (0, 0))
            found[outcome.source.split] = Coverage(checked + outcome.checked, total + outcome.total)
    return found


def unseen_parts(evidence: Evidence) -> list[str]:
    notes = []
    for mask in evidence.masks:
        source = mask.source
        if mask.observed and source.listing:
            notes.append(
                f'{source.key}: the stored values, since {listed(source.pipeline.custom)} may '
                f"change them; the pipeline's output was judged on {plural(mask.checked, 'sample')}"
            )
        if class_count(source, evidence.setup) is None:
            notes.append(f'{source.key}: the range of its values, as it has no class count')
    for box in evidence.boxes:
        if box.relabelled and box.source.listing:
            notes.append(
                f'{box.source.key}: class counts and boxes as stored, since '
                f'{listed(box.source.pipeline.custom)} may change them; '
                "the pipeline's output was judged"
            )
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
