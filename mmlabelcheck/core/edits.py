"""The change of a list of parts, such as a pipeline, as edits of only the items that it means."""

from __future__ import annotations

from typing import Any, Iterator, Literal, NamedTuple

from mmlabelcheck.core.setting import UNSET


class Edit(NamedTuple):
    """One step. Its key counts the items as the steps before it have left them."""

    action: Literal['set', 'remove', 'insert', 'move']
    key: str
    value: Any = None  # For a move, this is the position from which the item comes.


def is_list_of_parts(value: object) -> bool:
    return isinstance(value, (list, tuple)) and any(isinstance(item, dict) for item in value)


def name_parts(value: Any) -> list[str] | None:
    """Return the types in a list of parts, or None for any other value."""
    if not is_list_of_parts(value) or not all(isinstance(v, dict) and 'type' in v for v in value):
        return None
    return [str(getattr(part['type'], '__name__', part['type'])) for part in value]


def list_edits(key: str, old: Any, new: Any) -> Iterator[Edit]:
    """Yield the edits that turn the list ``old`` at this key into ``new``."""
    items = list(old)
    for position, wanted in enumerate(new):
        later = list(new[position:])
        while position < len(items) and items[position] not in later:
            if wanted not in items[position:] and _are_alike(items[position], wanted):
                yield from _compare_parts(f'{key}.{position}', items[position], wanted)
                items[position] = wanted
            else:
                yield Edit('remove', f'{key}.{position}')
                del items[position]
        if wanted not in items[position:]:
            yield Edit('insert', f'{key}.{position}', wanted)
            items.insert(position, wanted)
        elif (source := items.index(wanted, position)) != position:
            yield Edit('move', f'{key}.{position}', source)
            items.insert(position, items.pop(source))
    for position in reversed(range(len(new), len(items))):
        yield Edit('remove', f'{key}.{position}')


def _are_alike(one: Any, other: Any) -> bool:
    are_parts = isinstance(one, dict) and isinstance(other, dict)
    return are_parts and one.get('type') == other.get('type')


def _compare_parts(key: str, old: dict[str, Any], new: dict[str, Any]) -> Iterator[Edit]:
    for name in {**old, **new}:
        if name not in new:
            yield Edit('remove', f'{key}.{name}')
        elif new[name] != old.get(name, UNSET):
            yield Edit('set', f'{key}.{name}', new[name])
