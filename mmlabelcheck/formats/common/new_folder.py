"""The one writer of labels. It builds in a folder of its own, and publishes that by a rename.

So a command that fails or is cancelled leaves the old state, and two commands do not meet. A
published folder lists what was written into it, and nothing else in it is ever deleted.
"""

from __future__ import annotations

import filecmp
import json
import os
import re
import shutil
import uuid
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Iterator

from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.formats.checksum import compute_checksum
from mmlabelcheck.formats.common.output import explain_write_errors

_WRITTEN = '.mmlabelcheck-written'  # This file has the name and the checksum of each other file.


@dataclass(frozen=True)
class Draft:
    """A folder that will be called ``place``, or a file or a folder that will be moved there."""

    place: str
    mark: str  # Until then, this follows that name. It occurs in no other text.

    @property
    def path(self) -> str:
        return self.place + self.mark

    def respell(self, text: str) -> str:
        """Return the text with each path into the draft as it will be once that is published."""
        return text.replace(self.mark, '')

    def publish(self, replaces: bool = False) -> list[str]:
        """Give the folder its name. Return a note if files of a replaced one were set aside."""
        with explain_write_errors(self.place):
            names = _list_files(self.path)
            if not names:
                return []
            sums = {name: compute_checksum(os.path.join(self.path, name)) for name in names}
            Path(self.path, _WRITTEN).write_text(json.dumps(sums))
            ours, theirs = (os.path.join(one, _WRITTEN) for one in (self.path, self.place))
            if not os.path.lexists(self.place):
                os.rename(self.path, self.place)
            elif replaces:
                return self._replace()
            elif not os.path.isfile(theirs) or _differ(ours, theirs):
                raise CannotRun(f'another command has written {self.place} meanwhile')
        return []

    def _replace(self) -> list[str]:
        aside = find_free_name(f'{self.place}_old')
        os.rename(self.place, aside)
        try:
            os.rename(self.path, self.place)
        except BaseException:
            os.rename(aside, self.place)
            raise
        # A folder without a list is an earlier release's or the user's, and stays whole.
        if os.path.isfile(os.path.join(aside, _WRITTEN)) and not os.path.islink(aside):
            _take_apart(aside, self.place)
        if not os.path.lexists(aside):
            return []
        return [f'moved the earlier files that may hold your own work to {aside}']

    def merge(self, force: bool) -> None:
        """Move the draft to a place that the user has named, and that may hold other files."""
        with explain_write_errors(self.place):
            if not os.path.lexists(self.place):
                return os.rename(self.path, self.place)
            moves = {self.path: self.place}
            if os.path.isdir(self.path):
                names = _list_files(self.path)
                moves = {os.path.join(self.path, n): os.path.join(self.place, n) for n in names}
            for new, old in moves.items():
                if os.path.isdir(old) or (os.path.exists(old) and not force and _differ(old, new)):
                    way_out = '' if os.path.isdir(old) else '; --force replaces it'
                    raise CannotRun(f'{old} exists with other content{way_out}')
            for new, old in moves.items():
                os.makedirs(os.path.dirname(old) or '.', exist_ok=True)
                shutil.move(new, old)  # A folder in it may be a link to another drive.


@contextmanager
def open_draft(place: str) -> Iterator[Draft]:
    """Whatever has not been published at the end is removed."""
    draft = Draft(os.path.normpath(place), f'.partial-{uuid.uuid4().hex[:12]}')
    parents = [one for one in Path(draft.place).absolute().parents if not one.exists()]
    try:
        yield draft
    finally:
        shutil.rmtree(draft.path, ignore_errors=True)
        with suppress(OSError):
            os.remove(draft.path)
        with suppress(OSError):
            for parent in parents:
                parent.rmdir()  # Only an empty folder can be removed in this way.


def find_free_name(start: str, ending: str = '') -> str:
    """Return this path, or the first of start_2, start_3 and so on at which there is nothing."""
    names = (start if number == 1 else f'{start}_{number}' for number in count(1))
    return next(name + ending for name in names if not os.path.lexists(name + ending))


def choose_folder(config: str, force: bool) -> tuple[str, bool]:
    """Return the folder for the labels of a new config, and whether it replaces an earlier one.

    Only the folder of a config that is replaced is replaced too. Any other may be in use.
    """
    start = os.path.splitext(config)[0] + '_labels'
    if force and os.path.isfile(config):
        parent, name = os.path.split(start)
        pattern = rf'(?<![\w.-]){re.escape(name)}(_\d+)?(?=[/\\])'
        if used := re.search(pattern, Path(config).read_text('utf-8', 'replace')):
            return os.path.join(parent, used[0]), True
    return find_free_name(start), False


def _list_files(folder: str) -> list[str]:
    """Return the names of all files, and of the links to folders, with forward slashes."""
    paths = (path for path in Path(folder).rglob('*') if path.is_symlink() or not path.is_dir())
    return sorted(path.relative_to(folder).as_posix() for path in paths)


def _differ(one: str, other: str) -> bool:
    return not filecmp.cmp(one, other, shallow=False)


def _take_apart(old: str, new: str) -> None:
    """Delete the files that we wrote. Those that the user has added keep their paths."""
    written: dict[Path, int] = {}
    for path in list(Path(old).rglob(_WRITTEN)):
        with suppress(ValueError, AttributeError, TypeError):
            written.update(
                {path.parent / n: one for n, one in json.loads(path.read_bytes()).items()}
            )
            path.unlink()
    ours = set(written.values())
    for name in _list_files(old):
        path, target = Path(old, name), Path(new, name)
        if path in written:
            if not path.is_symlink() and compute_checksum(str(path)) in ours:
                path.unlink()
        elif not os.path.lexists(target):
            with suppress(OSError):  # A file may stand where its folder was.
                target.parent.mkdir(parents=True, exist_ok=True)
                path.rename(target)
    for folder, _, _ in os.walk(old, topdown=False):
        with suppress(OSError):
            os.rmdir(folder)
