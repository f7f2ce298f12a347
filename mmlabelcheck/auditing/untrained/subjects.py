"""What an audit without a checkpoint is given: a config of any trainer, or an export."""

from __future__ import annotations

import os
from functools import partial
from typing import Any, NamedTuple, Sequence

from mmlabelcheck.commands.scan import find_export_at
from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.core.exports import NamedClasses, Omission
from mmlabelcheck.engine.workplace import Subject
from mmlabelcheck.formats.archive import is_packed
from mmlabelcheck.hosts.trainers.folder import Folder
from mmlabelcheck.hosts.trainers.object_export import ObjectExport


class Labels(NamedTuple):
    """Where the labels come from."""

    path: str
    subject: Subject
    is_an_export: bool = False
    exported_classes: NamedClasses | None = None
    left_out: Sequence[str] = ()  # These parts of an export were not read.


def find_labels(config: Any, **opening: Any) -> Labels:
    """``opening`` are the other arguments of ``open_project``."""
    path = os.fspath(config) if isinstance(config, (str, os.PathLike)) else ''
    if not (os.path.isdir(path) or (os.path.isfile(path) and is_packed(path))):
        return Labels(path or config.filename or '', Subject.from_config(config, **opening))
    if given := [name for name, value in opening.items() if value]:
        raise CannotRun(f'{path} is a folder, and {given[0]} is only for a config')
    export = find_export_at(path, expects_masks=False)
    if export is None:
        raise CannotRun(f'{path} holds no images with labels. `mmlabelcheck scan` says more.')
    subject = Subject(partial(ObjectExport, path, export, None, True))
    if export.has_masks:
        subject = Subject(partial(Folder, path, None, 255, False, None, export))
    omissions = [note for note in export.notes if isinstance(note, Omission)]
    left_out = [f'{note}' for note in omissions if note.files or note.needs_consent]
    return Labels(path, subject, True, export.classes, left_out)
