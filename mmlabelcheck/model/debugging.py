"""The switch that makes our own bugs raise, where they would be survived."""

from __future__ import annotations

import os

from mmlabelcheck.model.errors import describe


def reraise_bugs() -> bool:
    return bool(os.environ.get('MMLABELCHECK_DEBUG'))


def bug_text(error: Exception) -> str:
    """The cause for a report. With the switch on, the error is raised instead."""
    if reraise_bugs():
        raise error
    return f'it failed with {describe(error)}'
