"""Values as each kind of config file writes them."""

from __future__ import annotations

from typing import Literal

from mmlabelcheck.core.secrets import hide_secrets

Language = Literal['python', 'yaml', 'prototxt', 'darknet']


def spelled(value: object, language: Language) -> str:
    """Return a value as its file writes it, without its secrets."""
    value = hide_secrets(value)
    many = isinstance(value, (list, tuple))
    items = list(value) if isinstance(value, (list, tuple)) else [value]
    if language == 'yaml':
        return _spell_yaml_list(items) if many else _spell_yaml_list(items)[1:-1]
    if language == 'darknet':
        return ','.join(map(str, items))
    if language == 'prototxt':
        text = ', '.join(map(_spell_for_prototxt, items))
        return f'[{text}]' if many else text
    return repr(value)


def _spell_yaml_list(items: list[object]) -> str:
    import yaml

    text = yaml.safe_dump(
        items, default_flow_style=True, allow_unicode=True, sort_keys=False, width=2**30
    )
    return str(text).strip()


def _spell_for_prototxt(value: object) -> str:
    if isinstance(value, str):
        return '"' + value.replace('\\', '\\\\').replace('"', '\\"') + '"'
    return str(value).lower()


def separator(language: Language) -> str:
    """Between a key and its value."""
    return ': ' if language in ('yaml', 'prototxt') else ' = '
