"""The decorator with which users add rules of their own."""

from __future__ import annotations

import difflib
import inspect
import re
from typing import Any, Callable, Iterable, TypeVar

from mmlabelcheck.core.report import SEVERITIES, WARNING, Severity
from mmlabelcheck.core.user_rules import USER_RULES, UserRule
from mmlabelcheck.core.words import quoted
from mmlabelcheck.rules.registry import RULE_NAMES
from mmlabelcheck.rules.rule import Rule

Function = TypeVar('Function', bound=Callable[[Any], object])


def rule(name: str, severity: Severity = WARNING) -> Callable[[Function], Function]:
    """Make a function a rule, which `check` and the hook then apply to every sample.

    The function returns a sentence if the sample breaks the rule, and None otherwise. A sample has
    ``image_path``, ``split`` and ``classes``, and either ``mask``, or ``boxes`` and ``labels``.
    """
    if callable(name):
        raise ValueError("a rule needs a name, as in @mmlabelcheck.rule('no-dog')")
    if not isinstance(name, str) or not re.fullmatch(r'\w[\w.-]*', name):
        raise ValueError(f"a rule's name has only letters, digits and hyphens, unlike {name!r}")
    if name in RULE_NAMES:
        raise ValueError(f'mmlabelcheck has a rule named {name!r} already; choose another name')
    if severity not in SEVERITIES:
        raise ValueError(
            f'the severity of {name!r} is {severity!r}; use one of {quoted(SEVERITIES)}'
        )

    def register(function: Function) -> Function:
        # A notebook's cell may be run again, so the same function may be defined twice.
        earlier = USER_RULES[name].function if name in USER_RULES else None
        if earlier and _name_function(earlier) != _name_function(function):
            raise ValueError(f'{_name_function(earlier)} has the rule name {name!r} already')
        USER_RULES[name] = UserRule(name, severity, function)
        return function

    return register


def _name_function(function: object) -> str:
    name = getattr(function, '__qualname__', type(function).__name__)
    return f'{function.__module__}.{name}'


def document_user_rule(own: UserRule) -> Rule:
    """Its docstring is its documentation."""
    text = inspect.getdoc(own.function) if inspect.isroutine(own.function) else None
    return Rule(own.name, text or '', example='', repair='')


def suggest_rule(name: str, names: Iterable[str]) -> str:
    """What to say about a name that no rule has."""
    near = difflib.get_close_matches(name, list(names), 1)
    return f'did you mean {near[0]}?' if near else '`mmlabelcheck explain` lists the rules'
