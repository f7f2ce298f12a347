"""The classes that a config names."""

from __future__ import annotations

import contextlib
import importlib
import sys
from typing import Callable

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
    return build


def register() -> None:
    """Register with the root registries, which every scope falls back to.

    What is registered are factories, because the classes import torch, and that takes seconds.
    """
    try:
        with contextlib.redirect_stdout(sys.stderr):  # the OneDL fork prints while it loads
            from mmengine import registry
    except ImportError:  # scan, convert and the loss guard need no MMEngine
        return
    for name, (table, _) in CLASSES.items():
        getattr(registry, table).register_module(name, force=True, module=_factory(name))
