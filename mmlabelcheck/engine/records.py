"""Record the files from which labels are made, and compare them with such a record.

Only contents count. The scanner's cache spares reading a file that has not been touched.
"""

from __future__ import annotations

import os
from typing import Callable, Mapping

from mmlabelcheck.core.reading import AS_CHECKSUM
from mmlabelcheck.core.record import RecordedFile, SourceChanges
from mmlabelcheck.formats.common.base import Job
from mmlabelcheck.formats.record import LABEL_SUFFIXES, list_source_files
from mmlabelcheck.scan.scanner import Scanner

_LARGEST_IN_TIME = 2**28  # bytes; the reading of one file cannot be cut short


def record_files(
    source: str, is_mask: Callable[[str], bool], scanner: Scanner
) -> dict[str, RecordedFile]:
    paths = list_source_files(source)
    labels = [one for one in paths.values() if is_mask(one) or one.lower().endswith(LABEL_SUFFIXES)]
    scanner.scan(Job(AS_CHECKSUM, path) for path in labels)
    results = scanner.snapshot().of(AS_CHECKSUM)
    sums = {path: results[path].value for path in labels}
    return {
        name: RecordedFile(os.path.getsize(path), sums.get(path)) for name, path in paths.items()
    }


def compare_files(
    source: str, recorded: Mapping[str, RecordedFile], scanner: Scanner, seconds: float | None
) -> tuple[SourceChanges, list[str]]:
    """Return what differs, and the files that could not be read, or not within the seconds."""
    present = list_source_files(source)
    known = {path: recorded[name] for name, path in present.items() if name in recorded}
    changed = {path for path, old in known.items() if os.path.getsize(path) != old.size}
    to_read = [p for p, old in known.items() if old.checksum is not None and p not in changed]
    in_time = (path for path in to_read if not seconds or known[path].size <= _LARGEST_IN_TIME)
    scanner.scan((Job(AS_CHECKSUM, path) for path in in_time), seconds)
    results = scanner.snapshot().of(AS_CHECKSUM)
    sums = {p: results[p].value for p in to_read if p in results and not results[p].error}
    changed.update(path for path, checksum in sums.items() if checksum != known[path].checksum)
    changes = SourceChanges(
        source,
        added=sorted(path for path in present.values() if path not in known),
        removed=sorted(os.path.join(source, name) for name in recorded if name not in present),
        changed=sorted(changed),
    )
    return changes, [path for path in to_read if path not in sums]
