"""Findings that rest on a sample say so."""

from __future__ import annotations

from dataclasses import replace
from typing import Collection, Literal, Sequence

from mmlabelcheck.core.outcome import BoxOutcome, Evidence, MaskOutcome
from mmlabelcheck.core.report import Finding
from mmlabelcheck.core.sources import Split
from mmlabelcheck.core.words import listed, plural
from mmlabelcheck.rules.boxes.hits import distinct
from mmlabelcheck.rules.files.file_sets import image_files

FileKind = Literal['labels', 'images']


def add_sample_size(finding: Finding, evidence: Evidence, reads: Sequence[FileKind]) -> Finding:
    sizes = []
    if 'labels' in reads:
        sizes += _label_sample(evidence, finding.splits)
    if 'images' in reads:
        sizes += _image_sample(evidence, finding.splits)
    if not sizes:
        return finding
    return replace(finding, message=f'{finding.message} (from a sample: {listed(sizes)})')


def _label_sample(evidence: Evidence, splits: Collection[Split]) -> list[str]:
    """Over all splits, like the counts in a headline; but only if one of these was sampled."""
    if all(o.checked == o.total for o in evidence.outcomes if o.source.split in splits):
        return []
    # Test often reads the files of val.
    masks = {id(outcome.source.listing): outcome for outcome in evidence.masks}
    outcomes: list[MaskOutcome | BoxOutcome] = [*masks.values(), *distinct(evidence.boxes)]
    checked, total = sum(o.checked for o in outcomes), sum(o.total for o in outcomes)
    return [f'{checked:,} of {plural(total, "label file" if evidence.boxes else "mask")}']


def _image_sample(evidence: Evidence, splits: Collection[Split]) -> list[str]:
    read = evidence.scanned.images
    opened = [files for files in image_files(evidence) if files.source.image_reader]
    if all(
        path in read for files in opened if files.source.split in splits for path in files.paths
    ):
        return []
    paths = {path for files in opened for path in files.paths}
    return [f'{sum(path in read for path in paths):,} of {plural(len(paths), "image")}']
