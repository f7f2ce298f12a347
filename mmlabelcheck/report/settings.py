"""Config keys and their places, as reports show them."""

from __future__ import annotations

import re
from collections import defaultdict
from typing import Iterable, NamedTuple

from mmlabelcheck.core.edits import name_parts
from mmlabelcheck.core.report import Fix
from mmlabelcheck.core.secrets import hide_secrets
from mmlabelcheck.core.setting import UNSET, Setting
from mmlabelcheck.core.spelling import Language, separator
from mmlabelcheck.core.words import brief, listed

_SHIPPED = re.compile(r'\S*[/\\](mm\w+)[/\\]\.mim[/\\]configs[/\\]')
_SPLIT = re.compile(r'\b(train|val|test)(?=_dataloader|_evaluator|: )')


class Row(NamedTuple):
    """Something to say about a place in a config."""

    place: str
    text: str


def _place(setting: Setting) -> str:
    """A base that ships with a package is named as ``_base_`` takes it."""
    if not setting.file:
        return ''
    shipped = _SHIPPED.search(setting.file)
    file = f'{shipped[1]}::{setting.file[shipped.end() :]}' if shipped else setting.file
    return f'{file}:{setting.line}' if setting.line else file


def merge_split_rows(rows: Iterable[Row]) -> list[Row]:
    """Rows of one place that differ only in their split are shown once."""
    alike: dict[Row, dict[str, Row]] = defaultdict(dict)  # then by split
    for row in rows:
        match = _SPLIT.search(row.text)
        split = match[1] if match else ''
        general = (
            row.text.replace(f'{split}_', '*_').replace(f'{split}: ', '*: ') if split else row.text
        )
        alike[Row(row.place, general)][split] = row
    merged = []
    for by_split in alike.values():
        (_, first), *others = by_split.items()
        if others:
            also = listed(split for split, _ in others)
            first = Row(first.place, f'{first.text}  (the same for {also})')
        merged.append(first)
    return merged


def summarise(key: str, value: object, width: int, language: Language) -> str:
    """Spell the value at this key on one line. A pipeline is shown as the names of its steps."""
    if names := name_parts(value):
        return f'[{", ".join(names)}]'
    return brief(hide_secrets(value, key), width, language)


def _assignment(key: str, value: object, language: Language) -> str:
    return f'{key}{separator(language)}{summarise(key, value, 70, language)}'


def _is_left_out(value: object, language: Language) -> bool:
    """These languages have no None."""
    return value is None and language in ('prototxt', 'darknet')


def setting_rows(settings: Iterable[Setting]) -> list[Row]:
    def text(setting: Setting) -> str:
        if setting.origin == 'not set' or _is_left_out(setting.value, setting.language):
            return f'{setting.key}  (not set)'
        assignment = _assignment(setting.key, setting.value, setting.language)
        origin = _SHIPPED.sub(r'\1::', setting.origin)
        return f'{assignment}  ({origin})' if origin else assignment

    return merge_split_rows(Row(_place(setting), text(setting)) for setting in settings)


def edit_rows(fix: Fix) -> list[Row]:
    """Where to edit, and what."""
    before = {setting.key: setting for setting in fix.before}
    rows = []
    for key, new in fix.patch.items():
        old = before.get(key)
        language = old.language if old else 'python'
        if new is UNSET or _is_left_out(new, language):
            change = f'remove {key}'
        elif old is None or old.default:
            change = f'add {_assignment(key, new, language)}'
        elif old.value == new:
            change = f'repeat {_assignment(key, new, language)} in your own config'
        else:
            was, becomes = (
                summarise(key, old.value, 40, language),
                summarise(key, new, 70, language),
            )
            change = f'{key}: {was} -> {becomes}'
        rows.append(Row(_place_to_edit(old) if old else '', change))
    return merge_split_rows(rows)


def _place_to_edit(setting: Setting) -> str:
    installed = setting.file and re.search('(site|dist)-packages', setting.file)
    return 'override' if installed else _place(setting) or setting.origin
