"""Keep keys and passwords out of all that we print or write.

A secret is any value under `backend_args` or `file_client_args`, and the value of an environment
variable whose name says that it is one.
"""

from __future__ import annotations

import os
import re
from typing import Any, Iterator

HIDDEN = '<hidden>'
_STORAGE_KEYS = ('backend_args', 'file_client_args')
_SECRET_NAME = re.compile(
    r'(?i)((^|_)(API)?KEY|(^|_)PASS|SECRET|TOKEN|PASSWORD|PASSWD|CREDENTIALS?)($|_)'
)
_SHORTEST = 8  # A shorter text could be a part of anything.
_known: set[str] = set()


def hide_secrets(value: Any, key: str = '') -> Any:
    """Return a config value with a mark in the place of each secret. ``key`` is its place."""
    if isinstance(value, dict):
        return {name: hide_secrets(item, f'{key}.{name}') for name, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(hide_secrets(item, key) for item in value)
    if is_storage_key(key) and isinstance(value, (bytes, float, int, str)):
        return HIDDEN
    return hide_in_text(value) if isinstance(value, str) and len(value) >= _SHORTEST else value


def has_secrets(value: Any, key: str = '') -> bool:
    return repr(hide_secrets(value, key)) != repr(value)


def is_storage_key(key: str) -> bool:
    return any(part in _STORAGE_KEYS for part in key.split('.'))


def hide_in_text(text: str) -> str:
    """An error's message may quote the arguments of what has failed."""
    for secret in _known:
        text = text.replace(secret, HIDDEN)
    return text


def remember_secrets(config: Any) -> None:
    """Note the secrets of a config and of the environment, to clear texts of them."""
    of_the_environment = [one for name, one in os.environ.items() if _SECRET_NAME.search(name)]
    found = [*of_the_environment, *_list_storage_texts(config, '')]
    _known.update(text for text in found if len(text) >= _SHORTEST)


def _list_storage_texts(value: Any, key: str) -> Iterator[str]:
    """A backend's name and its map of paths also stand in messages that have to stay whole."""
    if isinstance(value, dict):
        for name, item in value.items():
            if name not in ('backend', 'path_mapping'):
                yield from _list_storage_texts(item, f'{key}.{name}')
    elif isinstance(value, (list, tuple)):
        for item in value:
            yield from _list_storage_texts(item, key)
    elif isinstance(value, str) and is_storage_key(key):
        yield value
