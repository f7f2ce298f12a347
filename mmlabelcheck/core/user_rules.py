"""The rules that a user has written."""

from __future__ import annotations

from typing import Any, Callable, NamedTuple

from mmlabelcheck.core.report import Severity


class UserRule(NamedTuple):
    """A function that is given each sample, and returns a sentence about a faulty one."""

    name: str
    severity: Severity
    function: Callable[[Any], object] | None  # It is None where it could not reach the worker.
    why_missing: str = ''


# `mmlabelcheck.rule` adds to this table while the user's modules are imported.
USER_RULES: dict[str, UserRule] = {}
