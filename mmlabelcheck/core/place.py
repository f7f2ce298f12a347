"""A config that rules can look into, to name the keys behind something that was observed."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Callable, Iterator, Protocol, Sequence, TypeVar

from mmlabelcheck.core.keys import Tree, child, lookup
from mmlabelcheck.core.setting import UNSET, Patch, Setting

Self = TypeVar('Self', bound='Place')
CROP_SIZES = ('crop_size', 'size')  # The keys that give the size of a training batch.


class Origins(Protocol):
    """It knows where the values of a config come from."""

    @property
    def list_ancestors(self) -> Callable[[], Sequence[Tree]]: ...

    def setting(self, key: str, value: object, default_of: str | None, along: Patch) -> Setting: ...


@dataclass(frozen=True)
class Place:
    """A place in a config, which need not exist. It is false where it has no value."""

    provenance: Origins
    key: str
    value: Any
    scope: str

    def __getitem__(self: Self, part: str | int) -> Self:
        value = child(self.value, str(part))
        scope = value.get('_scope_') if isinstance(value, dict) else None
        key = f'{self.key}.{part}' if self.key else str(part)
        return type(self)(self.provenance, key, value, scope or self.scope)

    def __bool__(self) -> bool:
        return self.value is not UNSET and self.value is not None

    def get(self, part: str, default: object = None) -> Any:
        value = child(self.value, part)
        return default if value is UNSET else value

    def each(self: Self) -> list[Self]:
        """The dicts of a list, or the one dict."""
        many = isinstance(self.value, (list, tuple))
        nodes = [self[index] for index in range(len(self.value))] if many else [self]
        return [node for node in nodes if isinstance(node.value, dict)]

    def walk(self: Self) -> Iterator[Self]:
        """Every dict at or below this place."""
        if isinstance(self.value, dict):
            yield self
            parts: Any = self.value
        else:
            parts = range(len(self.value)) if isinstance(self.value, (list, tuple)) else ()
        for part in parts:
            if isinstance(child(self.value, str(part)), (dict, list, tuple)):
                yield from self[part].walk()

    @property
    def name(self) -> str:
        return self.key.rpartition('.')[2]

    @property
    def type_name(self) -> str:
        kind = self.get('type', '')
        return str(getattr(kind, '__name__', kind)).rpartition('.')[2]

    def find_inherited(self) -> Any:
        """The last other value that a base config had at this place, or UNSET."""
        values = (lookup(tree, self.key) for tree in self.provenance.list_ancestors())
        return next((value for value in values if value != self.value), UNSET)

    def here(self, default: object = None, owner: str = '', along: Patch | None = None) -> Setting:
        """This place as a setting. ``owner`` is the class whose default applies."""
        absent = self.value is UNSET
        value = default if absent else self.value
        return self.provenance.setting(self.key, value, owner if absent else None, along or {})

    def setting(self, part: str, default: object = None) -> Setting:
        return self[part].here(default, self.type_name)


def place_at(root: Self, key: str) -> Self:
    for part in key.split('.'):
        root = root[part]
    return root


def find_preprocessor(root: Self) -> Self:
    return root['model']['data_preprocessor'] or root['data_preprocessor']


def named(place: Place) -> str:
    """As in "model.backbone (ResNet)"."""
    return f'{place.key} ({place.type_name})' if place.type_name else place.key
