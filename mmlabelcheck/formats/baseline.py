"""The file in which a team records the warnings that it accepts."""

from __future__ import annotations

import json
import os
import re
from typing import Any, Mapping

from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.formats.common.output import write_atomically
from mmlabelcheck.formats.common.text import read_text

_MARK, _SCHEMA = 'mmlabelcheck_baseline', 1
_LEFT_COMMA = re.compile(r',(?=[ \t\r]*\n\s*\})')  # It stays where a last entry is deleted by hand.
Entries = Mapping[str, Mapping[str, int]]  # Each rule has its files, each with a count.


def read_baseline(path: str) -> Entries:
    text = read_text(path)
    try:
        document = json.loads(_LEFT_COMMA.sub('', text))
    except json.JSONDecodeError as error:
        has_conflict = re.search('^<<<<<<< ', text, re.MULTILINE)
        cause = 'it has a merge conflict' if has_conflict else error.msg
        raise CannotRun(f'cannot read the baseline {path}, line {error.lineno}: {cause}') from None
    if not _is_well_formed(document):
        raise CannotRun(f'{path} is not a baseline; `check --write-baseline FILE` writes one')
    if document[_MARK] > _SCHEMA:
        raise CannotRun(f'{path} was written by a newer mmlabelcheck')
    entries: Entries = document['warnings']
    return entries


def _is_well_formed(document: Any) -> bool:
    try:
        counts = (count for own in document['warnings'].values() for count in own.values())
        return all(type(number) is int for number in (document[_MARK], *counts))
    except (AttributeError, LookupError, TypeError):
        return False


def require_room_for_baseline(path: str) -> None:
    """Refuse to replace any file but a baseline. That may be a damaged one."""
    if os.path.lexists(path) and _MARK not in read_text(path, errors='replace'):
        raise CannotRun(f'{path} exists and is not a baseline; choose a new name')


def write_baseline(path: str, entries: Entries) -> None:
    """Write one entry on each line, in sorted order, so that a change reads well in a diff."""
    text = json.dumps(
        {_MARK: _SCHEMA, 'warnings': entries}, ensure_ascii=False, indent=1, sort_keys=True
    )
    write_atomically(path, f'{text}\n'.encode('utf-8', 'backslashreplace'))
