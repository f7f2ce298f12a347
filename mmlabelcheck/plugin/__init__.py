"""The classes that a config names."""

from __future__ import annotations

import importlib
import importlib.util
import sys
from functools import partial
from typing import Any, Callable

# Name -> MMEngine's registry, and our module.
CLASSES = {
    'CheckLabelRange': ('TRANSFORMS', 'transform'),
    'LabelSanityHook': ('HOOKS', 'hook'),
    'WeightedCrossEntropyLoss': ('MODELS', 'loss'),
}


def load(name: str) -> type:
    return getattr(importlib.import_module(f'{__name__}.{CLASSES[name][1]}'), name)


def _factory(name: str) -> Callable[..., object]:
    def build(*arguments: object, **keywords: object) -> object:
        return load(name)(*arguments, **keywords)

    build.__name__ = build.__qualname__ = name
    vars(build)['load_class'] = partial(load, name)  # A check needs its signature.
    return build


def register() -> None:
    """Register with the root registries, which every scope falls back to.

    What is registered are factories, because the classes import torch, and that takes seconds.
    MMEngine is not imported for it either: scan, convert and the loss guard do without.
    """
    if 'mmengine' in sys.modules:
        _add_import_hooks()
    else:
        sys.meta_path.insert(0, _WaitForMMEngine())


class _WaitForMMEngine:
    """A finder that acts once. It puts off importing wrapt, which takes a fifth of a start."""

    def __init__(self) -> None:
        self._has_acted = False

    def find_spec(self, name: str, *arguments: object) -> Any:
        if name != 'mmengine' or self._has_acted:
            return None
        self._has_acted = True
        _add_import_hooks()
        return importlib.util.find_spec(name)


def _add_import_hooks() -> None:
    from wrapt import register_post_import_hook

    register_post_import_hook(_register_now, 'mmengine')
    register_post_import_hook(_watch_model_building, 'mmengine.runner')


def _watch_model_building(module: object) -> None:
    from mmlabelcheck.hosts.openmmlab.runtime.intrusions import extend_build_model

    def explain(runner: Any, error: Exception) -> None:
        from mmlabelcheck.plugin.failed_model import explain_model

        explain_model(runner, error)

    extend_build_model(explain)


def _register_now(module: object) -> None:
    try:
        from mmengine import registry
    except ImportError:  # a folder of that name, or a broken installation
        return
    for name, (table, _) in CLASSES.items():
        getattr(registry, table).register_module(name, force=True, module=_factory(name))
