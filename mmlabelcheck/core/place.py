"""A config that rules can look into, to name the keys behind something that was observed."""

from __future__ import annotations

from typing import Any, Iterator, Protocol, Sequence

from mmlabelcheck.core.setting import Setting


class Place(Protocol):
    """A place in a config, which need not exist. It is false where it has no value."""

    @property
    def key(self) -> str: ...

    @property
    def value(self) -> Any: ...

    @property
    def type_name(self) -> str: ...

    def __getitem__(self, part: str | int) -> Place: ...

    def get(self, part: str, default: object = None) -> Any: ...

    def each(self) -> Sequence[Place]: ...

    def walk(self) -> Iterator[Place]: ...

    def find_inherited(self) -> Any: ...

    def here(self) -> Setting: ...

    def setting(self, part: str, default: object = None) -> Setting: ...


def place_at(root: Place, key: str) -> Place:
    for part in key.split('.'):
        root = root[part]
    return root


def named(place: Place) -> str:
    """As in "model.backbone (ResNet)"."""
    return f'{place.key} ({place.type_name})' if place.type_name else place.key
