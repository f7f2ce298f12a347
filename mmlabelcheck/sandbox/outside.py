"""Let the process that has started a worker write a command's results, as the worker cannot."""

from __future__ import annotations

from typing import Any, Callable, TypeVar, cast

Result = TypeVar('Result')
# A worker puts the function here that sends a call to its parent, and returns the result.
CALL_THE_PARENT: list[Callable[..., Any]] = []


def run_outside(function: Callable[..., Result], *arguments: Any) -> Result:
    """Call a function of ours outside the sandbox. Its arguments have to be plain data."""
    if CALL_THE_PARENT:
        return cast(Result, CALL_THE_PARENT[0](function, arguments))
    return function(*arguments)
