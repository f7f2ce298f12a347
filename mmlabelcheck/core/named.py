"""Tables of things that are looked up by name."""

from __future__ import annotations

from typing import Iterable, Protocol, TypeVar


class _HasName(Protocol):
    """A rule, a reader or a trainer."""

    @property
    def name(self) -> str: ...


Named = TypeVar('Named', bound=_HasName)


def index_by_name(what: str, things: Iterable[Named]) -> dict[str, Named]:
    """Two different things of one name are refused. ``what`` they are goes into the error."""
    table: dict[str, Named] = {}
    for thing in things:
        if table.setdefault(thing.name, thing) is not thing:
            raise ValueError(f'two {what} are named {thing.name!r}')
    return table
