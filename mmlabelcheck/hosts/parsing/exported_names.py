"""The list of classes that a labelling tool writes beside its export."""

from __future__ import annotations

import os
from dataclasses import replace

from mmlabelcheck.core.box_formats import LabelledBy
from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.core.observations import NotChecked
from mmlabelcheck.core.setup import Setup
from mmlabelcheck.core.sources import BoxSource, ExportedNames, Source
from mmlabelcheck.formats.common.class_lists import read_class_list

_FILES = ('class_names.txt', 'labelmap.txt', 'classes.txt')
_FOLDERS_UP = 2  # as from data/masks/train to data


def add_exported_names(setup: Setup) -> Setup:
    sources, not_checked = [], list(setup.not_checked)
    for source in setup.sources:
        try:
            sources.append(replace(source, exported=_find_names(source)))
        except CannotRun as error:
            sources.append(source)
            not_checked.append(NotChecked(f"the export's own list of classes: {error}"))
    return replace(setup, sources=tuple(sources), not_checked=tuple(not_checked))


def _find_names(source: Source) -> ExportedNames | None:
    """Only label files that hold ids need a list. The others name their classes themselves."""
    by_name = (
        isinstance(source, BoxSource) and source.format.labelled_by is not LabelledBy.STORED_ID
    )
    if by_name or not source.listing or not source.listing.labels or not source.classes.names:
        return None
    folder = os.path.dirname(source.listing.labels[0])
    for _ in range(_FOLDERS_UP + 1):
        for path in filter(os.path.isfile, (os.path.join(folder, name) for name in _FILES)):
            if names := read_class_list(path).names:
                return ExportedNames(path, names)
        folder = os.path.dirname(folder)
    return None
