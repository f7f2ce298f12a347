"""The device on which an audit predicts."""

from __future__ import annotations

import os

from mmlabelcheck.core.errors import CannotRun, describe
from mmlabelcheck.hosts.openmmlab.runtime.environment import require


def claim_device(name: str) -> str:
    """Make this device the current one, and return its full name. Each rank has its own."""
    torch = require('torch')
    if ':' not in name and 'LOCAL_RANK' in os.environ:
        name += f':{os.environ["LOCAL_RANK"]}'
    try:
        device = torch.zeros(1, device=name).device
        # Some operators of mmcv, and a user's `.cuda()`, take the current GPU. -1 changes nothing.
        torch.cuda.set_device(device.index if device.type == 'cuda' else -1)
    except (RuntimeError, AssertionError, ImportError) as error:
        raise CannotRun(spell_refusal(name, error)) from error
    return name


def spell_refusal(name: str, error: Exception) -> str:
    return f'the device {name!r} cannot be used: {describe(error)}. Choose another with --device.'
