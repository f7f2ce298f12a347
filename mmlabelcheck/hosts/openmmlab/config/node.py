"""A place in a config: its value, its origin, and the class that its `type` names."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, Callable, Collection, Iterator, Mapping, Sequence

from mmlabelcheck.core.errors import CannotRun, describe_with_place
from mmlabelcheck.core.keys import Tree, child, is_within, lookup
from mmlabelcheck.core.setting import UNSET, Patch, Setting
from mmlabelcheck.hosts.openmmlab.runtime.environment import is_installed, require
from mmlabelcheck.hosts.parsing.origins import Trace

UNREGISTERED = 'If your training script imports its module, give that with --import.'


@dataclass(frozen=True)
class Provenance:
    """Turns a key into a Setting that knows where its value comes from."""

    trace: Trace
    overrides: Collection[str]  # keys from the command line
    elsewhere: str  # what to call a value that differs from the file's
    patched: Collection[str] = ()  # keys of the fix that is being tried
    built: Mapping[str, Any] = field(default_factory=dict)  # a running job's datasets, by key
    # It loads the config without the user's latest changes, and then without the earlier ones.
    list_ancestors: Callable[[], Sequence[Tree]] = tuple

    def setting(self, key: str, value: object, default_of: str | None, along: Patch) -> Setting:
        origin, found = self.trace.root.find(key)
        if default_of is not None:
            note = f'default of {default_of}' if default_of else 'not set'
            return Setting(key, value, origin.file or None, origin.line, note, True, along=along)
        if any(is_within(key, override) for override in self.overrides):
            return Setting(key, value, origin='command line', along=along)
        if not found or (origin.literal is not UNSET and origin.literal != value):
            return Setting(key, value, origin=self.elsewhere, along=along)
        return Setting(key, value, origin.file or None, origin.line, origin.note, along=along)


@dataclass(frozen=True)
class Node:
    """A place in a config, which need not exist. It is false where it has no value."""

    provenance: Provenance
    key: str
    value: Any
    scope: str

    def __getitem__(self, part: str | int) -> Node:
        value = child(self.value, str(part))
        scope = value.get('_scope_') if isinstance(value, dict) else None
        key = f'{self.key}.{part}' if self.key else str(part)
        return Node(self.provenance, key, value, scope or self.scope)

    def __bool__(self) -> bool:
        return self.value is not UNSET and self.value is not None

    def get(self, part: str, default: object = None) -> Any:
        value = child(self.value, part)
        return default if value is UNSET else value

    def each(self) -> list[Node]:
        """The dicts of a list, or the one dict."""
        many = isinstance(self.value, (list, tuple))
        nodes = [self[index] for index in range(len(self.value))] if many else [self]
        return [node for node in nodes if isinstance(node.value, dict)]

    def walk(self) -> Iterator[Node]:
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

    def resolve(self, registry: str) -> Any:
        """The registered class, or None."""
        kind = self.get('type')
        if not isinstance(kind, str):
            return kind if callable(kind) else None
        return _registered(registry, self.scope, kind)

    def must_resolve(self, registry: str) -> Any:
        found = self.resolve(registry)
        if found is None:
            kind = self.setting('type')
            place = f'{kind.file}:{kind.line}: ' if kind.line else ''
            raise CannotRun(
                f'{place}{kind.key} = {kind.value!r} is not registered in {self.scope}. '
                f'Check the spelling, or list its module in custom_imports. {UNREGISTERED}'
            )
        return found

    def arguments(self) -> dict[str, Any]:
        return {k: v for k, v in self.value.items() if k not in ('type', '_scope_', '_delete_')}


def _registered(registry: str, scope: str, kind: str) -> Any:
    prefix = kind.partition('.')[0] if '.' in kind else None
    if prefix and not is_installed(prefix):
        return None
    package = prefix or scope
    if package in ('mmseg', 'mmdet'):
        require(f'{package}.models' if registry == 'MODELS' else f'{package}.datasets')
    try:
        return _registry_of(registry, scope).get(kind)
    except RuntimeError:  # a dotted name that cannot be imported
        return None
    except ImportError as error:  # A registry imports its library's modules when it is first asked.
        raise CannotRun(f'{kind} cannot be imported: {describe_with_place(error)}') from error


@lru_cache(maxsize=None)
def _registry_of(registry: str, scope: str) -> Any:
    """Switching the scope copies all scopes, which is slow."""
    with getattr(require('mmengine.registry'), registry).switch_scope_and_registry(scope) as table:
        return table
