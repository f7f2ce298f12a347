"""The list of classes that a labelling tool writes beside its export."""

from __future__ import annotations

import os
import re
from dataclasses import replace

from mmlabelcheck.core.box_formats import LabelledBy
from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.core.setup import Setup
from mmlabelcheck.core.sources import BoxSource, ExportedNames, Source
from mmlabelcheck.hosts.parsing.text_files import read_text, split_lines

_FILES = ('class_names.txt', 'labelmap.txt', 'classes.txt')
_FOLDERS_UP = 2  # as from data/masks/train to data
_MOST_BYTES = 2**20


def with_exported_names(setup: Setup) -> Setup:
    return replace(setup, sources=tuple(map(_with_names, setup.sources)))


def _with_names(source: Source) -> Source:
    """Only where the label files hold ids; the others name their classes themselves."""
    by_name = (
        isinstance(source, BoxSource) and source.format.labelled_by is not LabelledBy.STORED_ID
    )
    if by_name or not source.listing or not source.listing.labels or not source.classes.names:
        return source
    folder = os.path.dirname(source.listing.labels[0])
    for _ in range(_FOLDERS_UP + 1):
        for path in filter(os.path.isfile, (os.path.join(folder, name) for name in _FILES)):
            if names := _names_in(path):
                return replace(source, exported=ExportedNames(path, names))
        folder = os.path.dirname(folder)
    return source


def _names_in(path: str) -> list[str]:
    """A line is a name, perhaps after its id. CVAT adds a colon and a colour."""
    try:
        lines = [line.strip() for line in split_lines(read_text(path, _MOST_BYTES)[0])]
    except CannotRun:
        return []
    names = [line for line in lines if line and line[0] != '#']
    numbered = [re.fullmatch(rf'{at}[\s:,]+(.+)', name) for at, name in enumerate(names)]
    if all(numbered):
        return [match[1] for match in numbered if match]
    names = [name.partition(':')[0].strip() for name in names]
    return names[1:] if names[:1] == ['__ignore__'] else names  # labelme gives that the id -1
