"""Find labels that do not fit an MMSegmentation or MMDetection config, before the first step."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from mmlabelcheck import plugin
from mmlabelcheck.core.errors import LabelCheckError
from mmlabelcheck.version import __version__

if TYPE_CHECKING:
    from mmlabelcheck.auditing.command import audit
    from mmlabelcheck.commands.check import check
    from mmlabelcheck.plugin.hook import LabelSanityHook
    from mmlabelcheck.plugin.loss import WeightedCrossEntropyLoss as WeightedCrossEntropyLoss
    from mmlabelcheck.plugin.transform import CheckLabelRange
    from mmlabelcheck.probe.loss_guard import guard
    from mmlabelcheck.report.public import Report
    from mmlabelcheck.rules.user_rules import rule

# Without the loss, so that a star import works where MMSegmentation is absent.
__all__ = [
    'CheckLabelRange',
    'LabelCheckError',
    'LabelSanityHook',
    'Report',
    '__version__',
    'audit',
    'check',
    'guard',
    'rule',
]
_LAZY = {
    'audit': 'auditing.command',
    'check': 'commands.check',
    'guard': 'probe.loss_guard',
    'Report': 'report.public',
    'rule': 'rules.user_rules',
}


def __getattr__(name: str) -> Any:
    if name in plugin.CLASSES:
        return plugin.load(name)
    if name in _LAZY:
        return getattr(importlib.import_module(f'{__name__}.{_LAZY[name]}'), name)
    raise AttributeError(f'module {__name__!r} has no attribute {name!r}')


plugin.register()
