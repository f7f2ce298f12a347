"""A scenario builds a project with one fault, or its nearest valid neighbour."""

from typing import Callable, NamedTuple, Optional

SCENARIOS = []


class Scenario(NamedTuple):
    build: Callable
    rule: str
    severity: str
    mentions: tuple
    repair: Optional[str]  # 'fix' or 'convert'
    untrainable: Optional[str]  # why the host cannot train even the valid project here


def fault(rule, severity='error', *mentions, repair=None, untrainable=None):
    def register(build):
        SCENARIOS.append(Scenario(build, rule, severity, mentions, repair, untrainable))

    return register
