"""Find labels that do not fit an MMSegmentation or MMDetection config, before the first step."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from . import plugin
from .model.errors import LabelCheckError
from .version import __version__

if TYPE_CHECKING:
    from .api import check
    from .loss_guard import guard
    from .model.report import Report
    from .plugin.hook import LabelSanityHook
    from .plugin.loss import WeightedCrossEntropyLoss as WeightedCrossEntropyLoss
    from .plugin.transform import CheckLabelRange

# Without the loss, so that a star import works where MMSegmentation is absent.
__all__ = [
    'CheckLabelRange',
    'LabelCheckError',
    'LabelSanityHook',
    'Report',
    '__version__',
    'check',
    'guard',
]
_LAZY = {'check': 'api', 'guard': 'loss_guard', 'Report': 'model.report'}


def __getattr__(name: str) -> Any:
    if name in plugin.CLASSES:
        return plugin.load(name)
    if name in _LAZY:
        return getattr(importlib.import_module(f'{__name__}.{_LAZY[name]}'), name)
    raise AttributeError(f'module {__name__!r} has no attribute {name!r}')


plugin.register()
