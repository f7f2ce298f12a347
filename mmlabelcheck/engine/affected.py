"""Every file and annotation that the errors and the warnings are about."""

from __future__ import annotations

from typing import Iterable, Iterator

from mmlabelcheck.core.outcome import Evidence
from mmlabelcheck.core.report import INFO, AffectedFile, Finding
from mmlabelcheck.core.sources import Split


def list_affected(findings: Iterable[Finding], evidence: Evidence) -> Iterator[AffectedFile]:
    paths = _group_paths(evidence)
    for finding in (one for one in findings if one.severity != INFO):
        start = finding.rule, finding.severity
        splits = [split for split in finding.splits or paths if split != 'files']
        for sample in finding.samples:
            own = [split for split in splits if sample.path in paths.get(split, ())]
            path = sample.path.replace('/./', '/')
            yield AffectedFile(*start, ' '.join(own), path, sample.detail)
        detail = finding.message
        if finding.samples:
            detail = f'and {finding.count - len(finding.samples):,} more: {detail}'
        if not finding.samples or finding.count > len(finding.samples):
            yield AffectedFile(*start, ' '.join(splits if finding.splits else ()), '', detail)


def _group_paths(evidence: Evidence) -> dict[Split, set[str]]:
    paths: dict[Split, set[str]] = {source.split: set() for source in evidence.setup.sources}
    for source in evidence.setup.sources:
        if listing := source.listing:
            paths[source.split].update(listing.images, listing.labels, [listing.list_file or ''])
    for outcome in evidence.boxes:
        source = outcome.source
        paths[source.split].update(outcome.image_paths, [source.annotations.file or ''])
    return paths
