"""The config as it would be after an update, without a change to any of its files."""

from __future__ import annotations

from typing import Any, Callable, cast

from mmlabelcheck.core.keys import Tree
from mmlabelcheck.core.setting import UNSET
from mmlabelcheck.hosts.base import Project
from mmlabelcheck.hosts.imports import loading_user_code
from mmlabelcheck.hosts.openmmlab.config import loading
from mmlabelcheck.hosts.openmmlab.project import OpenMMLabProject


def open_updated(data_config: str, new: Tree, open_config: Callable[[], Project]) -> Project:
    """Return the user's config as if ``data_config``, which it inherits, evaluated to ``new``."""
    own = cast(OpenMMLabProject, open_config()).tree
    with loading_user_code():
        old = loading.make_tree(loading.load(data_config))
    return OpenMMLabProject(_merge(old, own, new), None)


def _merge(old: Any, own: Any, new: Any) -> Any:
    """Return the new value wherever the user has kept the old one."""
    if own == old:
        return new
    if all(isinstance(one, dict) for one in (old, own, new)):
        merged = {
            key: _merge(*(one.get(key, UNSET) for one in (old, own, new))) for key in {**own, **new}
        }
        return {key: value for key, value in merged.items() if value is not UNSET}
    if all(isinstance(one, list) for one in (old, own, new)) and len(old) == len(own) == len(new):
        return list(map(_merge, old, own, new))
    return own
