"""Whether the export from which a config's labels were made has changed since."""

from __future__ import annotations

import os
from dataclasses import replace

from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.core.record import RECORD_KEY, ExportChanges
from mmlabelcheck.core.setup import Setup
from mmlabelcheck.core.sources import BoxSource, MaskSource, Source
from mmlabelcheck.formats.record import compare_export, read_record


def add_export_changes(setup: Setup) -> Setup:
    path = setup.config.get(RECORD_KEY) if setup.config else None
    if not isinstance(path, str) or not any(source.listing for source in setup.sources):
        return setup
    try:
        return replace(setup, export_changes=_find_changes(setup, path))
    except (CannotRun, OSError) as error:
        note = f'whether the export has changed: {error}'
        return replace(setup, not_checked=(*setup.not_checked, note))


def _find_changes(setup: Setup, path: str) -> ExportChanges | None:
    record = read_record(path)
    # A config that inherits from this one may train on other labels.
    in_use = {os.path.abspath(_locate_labels(source)) for source in setup.sources}
    if not record.is_converted or os.path.abspath(record.train_labels) not in in_use:
        return None
    if not os.path.exists(record.options['data']):
        raise CannotRun(f'{record.options["data"]} is gone')
    return compare_export(record)


def _locate_labels(source: Source) -> str:
    if isinstance(source, BoxSource):
        return source.annotations.file or ''
    return (source.masks.folder or '') if isinstance(source, MaskSource) else ''
