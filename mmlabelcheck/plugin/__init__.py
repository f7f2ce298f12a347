"""The classes that a config names."""

from __future__ import annotations

import importlib
from functools import partial
from typing import Any, Callable

from wrapt import register_post_import_hook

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
