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
    deep: bool  # only the model shows it

    def report(self, project, bad):
        self.build(project, bad)
        return project.check(deep=self.deep)


def fault(rule, severity='error', *mentions, repair=None, untrainable=None, deep=False):
    def register(build):
        SCENARIOS.append(Scenario(build, rule, severity, mentions, repair, untrainable, deep))

    return register


from . import boxes, files, kinds, mask_configs, mask_values, observed  # noqa: E402, F401
