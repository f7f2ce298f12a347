"""What the configs of the old and the new OpenMMLab libraries share: their syntax."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property, lru_cache, partial
from typing import Mapping

from mmlabelcheck.core.keys import Tree, apply_patch
from mmlabelcheck.core.paths import shorten_path
from mmlabelcheck.core.place import place_at
from mmlabelcheck.core.secrets import has_secrets, remember_secrets
from mmlabelcheck.core.setting import Patch, Setting
from mmlabelcheck.core.shell import shell
from mmlabelcheck.hosts.base import Project
from mmlabelcheck.hosts.openmmlab.config import loading
from mmlabelcheck.hosts.openmmlab.config.node import Node, Provenance
from mmlabelcheck.hosts.parsing.origins import Origin, Trace, trace


class ConfigProject(Project):
    """A tree of values with their origins. It already includes ``options``, the --cfg-options."""

    _scope = ''

    def __init__(
        self,
        tree: Tree,
        path: str | None,
        options: Mapping[str, object] | None = None,
        elsewhere: str = 'set outside the file',
    ) -> None:
        super().__init__(shorten_path(path) if path else None)
        self.tree, self.options = tree, dict(options or {})
        remember_secrets(tree)
        self._given_path, self._elsewhere = path, elsewhere

    @cached_property
    def _provenance(self) -> Provenance:
        path, options = self._given_path, tuple(self.options)
        traced = trace(path, loading.find_base) if path else Trace(Origin('', None))
        list_ancestors = lru_cache(None)(partial(loading.load_ancestors, path, bool(options)))
        return Provenance(traced, options, self._elsewhere, list_ancestors=list_ancestors)

    def files(self) -> set[str]:
        """The config and its bases."""
        return set(self._provenance.trace.files)

    def root(self, patch: Patch) -> Node:
        provenance = replace(self._provenance, patched=tuple(patch))
        return Node(provenance, '', apply_patch(self.tree, patch), self._scope)

    def current(self, key: str) -> Setting:
        node = place_at(self.root({}), key)
        return replace(node.here(), is_literal=self._is_literal(node))

    def _is_literal(self, node: Node) -> bool:
        """Return True if the config's files spell out each text in this value."""
        if isinstance(node.value, dict):
            return all(self._is_literal(node[name]) for name in node.value if name != 'type')
        if isinstance(node.value, (list, tuple)):
            return all(self._is_literal(node[at]) for at in range(len(node.value)))
        origin, _ = self._provenance.trace.root.find(node.key)
        return not isinstance(node.value, (bytes, str)) or origin.literal == node.value

    def cfg_options(self, patch: Patch) -> str | None:
        words = None if has_secrets(patch) else loading.make_cfg_options(self.tree, patch)
        return shell(['--cfg-options', *words]) if words else None
