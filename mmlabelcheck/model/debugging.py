"""The switch that makes our own bugs raise, where they would be survived."""

from __future__ import annotations

import os


def reraise_bugs() -> bool:
    return bool(os.environ.get('MMLABELCHECK_DEBUG'))
