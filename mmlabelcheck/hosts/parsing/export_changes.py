"""Whether the export from which a config's labels were made has changed since."""

from __future__ import annotations

import os
from dataclasses import replace
from typing import Sequence

from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.core.observations import NotChecked
from mmlabelcheck.core.record import RECORD_KEY, ExportChanges
from mmlabelcheck.core.setup import Setup
from mmlabelcheck.core.sources import BoxSource, MaskSource, Source
from mmlabelcheck.formats.common.folders import IMAGE_SUFFIXES
from mmlabelcheck.formats.common.output import overlap
from mmlabelcheck.formats.record import compare_export, read_record

# Git gives the files of a checkout new dates, which lie about so close together.
_SECONDS_OF_A_COPY = 2


def add_export_changes(setup: Setup) -> Setup:
    path = setup.config.get(RECORD_KEY) if setup.config else None
    if not isinstance(path, str) or not any(source.listing for source in setup.sources):
        return setup
    try:
        return replace(setup, export_changes=_find_changes(setup, path))
    except (CannotRun, OSError) as error:
        note = f'whether the export has changed: {error}'
        return replace(setup, not_checked=(*setup.not_checked, NotChecked(note)))


def _find_changes(setup: Setup, path: str) -> ExportChanges | None:
    record, folder = read_record(path), os.path.dirname(path)
    export, was_updated = record.options['data'], record.version > 1
    first_folder = os.path.dirname(folder) if was_updated else folder
    own = _select_training_sources(setup, (export, first_folder))
    files = [file for source in own for file in _locate_labels(source)]
    copies = [file for file in files if not _lies_in(file, (export, folder))]
    if not own or not (record.is_converted or copies):
        return None
    if not os.path.exists(export):
        raise CannotRun(f'{export} is gone; if it has moved, give `mmlabelcheck update` --data')
    changes = compare_export(record)
    if not copies and _lies_in(record.train_labels, [export]):  # These masks are read in place.
        changed = [one for one in changes.changed if not one.lower().endswith(IMAGE_SUFFIXES)]
        changes = changes._replace(changed=changed)
    if not was_updated:
        return changes
    updated = os.path.getmtime(path) - _SECONDS_OF_A_COPY
    outdated = [one for one in copies if os.path.exists(one) and os.path.getmtime(one) < updated]
    return changes._replace(outdated=outdated)


def _select_training_sources(setup: Setup, folders: Sequence[str]) -> list[Source]:
    """Those whose images lie in the folders. A child config may train on other data."""
    training = (source for source in setup.sources if source.split == 'train')
    return [source for source in training if _lies_in(_locate_images(source), folders)]


def _lies_in(path: str, folders: Sequence[str]) -> bool:
    return bool(path) and any(overlap(path, folder) for folder in folders)


def _locate_images(source: Source) -> str:
    if isinstance(source, BoxSource):
        return source.annotations.image_folder
    return (source.images.folder or '') if isinstance(source, MaskSource) else ''


def _locate_labels(source: Source) -> list[str]:
    paths = [source.listing.list_file if source.listing else None]
    if isinstance(source, BoxSource):
        paths.append(source.annotations.file)
    elif isinstance(source, MaskSource):
        paths.append(source.masks.folder)
    return [path for path in paths if path]
