"""What configs/label_sanity.py needs to fit beside any other base.

MMEngine refuses two bases that share a key, and configs already use default_hooks, custom_hooks and
custom_imports. So the fragment has a key of its own, and importing this module makes runners read
it. A config without that key is not affected.

Users copy that fragment, so this module has to keep its name.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from mmlabelcheck.hosts.openmmlab.runtime.intrusions import extend_register_hooks
from mmlabelcheck.plugin.hook import LabelSanityHook

if TYPE_CHECKING:
    from mmengine.runner import Runner


def _add_the_hook(runner: Runner) -> None:
    options = runner.cfg.get('label_sanity')
    if options is not None and not any(isinstance(hook, LabelSanityHook) for hook in runner.hooks):
        runner.register_hook({'type': 'LabelSanityHook', **options})


extend_register_hooks(_add_the_hook)
