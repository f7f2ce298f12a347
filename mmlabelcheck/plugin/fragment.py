"""What configs/label_sanity.py needs to fit beside any other base.

MMEngine refuses two bases that share a key, and configs already use default_hooks, custom_hooks and
custom_imports. So the fragment has a key of its own, and importing this module makes runners read
it. A config without that key is not affected.
"""

from __future__ import annotations

import functools
from typing import Any

from mmengine import runner as runners

from mmlabelcheck.plugin.hook import LabelSanityHook


def _read_the_key(runner_class: Any) -> None:
    original = runner_class.register_hooks

    @functools.wraps(original)
    def register_hooks(self: Any, *arguments: Any, **keywords: Any) -> None:
        original(self, *arguments, **keywords)
        options = self.cfg.get('label_sanity')
        if options is not None and not any(isinstance(h, LabelSanityHook) for h in self.hooks):
            self.register_hook({'type': 'LabelSanityHook', **options})

    runner_class.register_hooks = register_hooks


for _name in ('Runner', 'FlexibleRunner'):
    if hasattr(runners, _name):
        _read_the_key(getattr(runners, _name))
