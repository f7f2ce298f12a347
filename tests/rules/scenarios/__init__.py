"""A scenario builds a project with one fault, or its nearest valid neighbour."""

from typing import Callable, NamedTuple, Optional

SCENARIOS = []


class Scenario(NamedTuple):
    build: Callable
    rule: str
    severity: str
    mentions: tuple
    repair: Optional[str]  # 'fix' or 'convert'


def fault(rule, severity='error', *mentions, repair=None):
    def register(build):
        SCENARIOS.append(Scenario(build, rule, severity, mentions, repair))

    return register
