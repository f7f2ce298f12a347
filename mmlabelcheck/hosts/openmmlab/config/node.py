"""A place in a config: its value, its origin, and the class that its `type` names."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, Callable, Collection, Mapping, Sequence

from mmlabelcheck.core.errors import CannotRun, describe_with_place
from mmlabelcheck.core.keys import Tree, is_within
from mmlabelcheck.core.place import Place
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
class Node(Place):
    """A place in a config, with the class that its `type` names."""

    provenance: Provenance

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


def list_registered(registry: str, scope: str) -> list[str]:
    """Return the names that a config of this scope can use without a prefix."""
    return list_names_in(_registry_of(registry, scope))


def list_names_in(table: Any) -> list[str]:
    """Return the names in a registry, and in those that it falls back to."""
    if table is None:
        return []
    table.import_from_location()
    return [*table.module_dict, *list_names_in(table.parent)]
