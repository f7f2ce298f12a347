"""Where a command's work is done: in a worker, whenever code of the user's may run."""

from __future__ import annotations

import math
import time
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Callable, Iterator, NamedTuple, TypeVar

from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.core.secrets import remember_secrets
from mmlabelcheck.core.user_rules import USER_RULES
from mmlabelcheck.engine.options import Options
from mmlabelcheck.hosts.base import Project
from mmlabelcheck.hosts.registry import choose_trainer, open_project
from mmlabelcheck.scan.scanner import Progress

if TYPE_CHECKING:
    from mmlabelcheck.engine.worker.parent import Worker

Result = TypeVar('Result')
_MEMORY_SHARE = 0.9


class Subject(NamedTuple):
    """A project that is not yet open, since opening it may already run the user's code."""

    open: Callable[[], Project]
    runs_code: bool = False

    @classmethod
    def from_config(cls, config: Any, **opening: Any) -> Subject:
        """``opening`` are the other arguments of ``open_project``."""
        trainer = choose_trainer(config, opening.get('trainer'))
        if not (trainer.runs_code or opening.get('imports') or USER_RULES):
            return cls(partial(open_project, config, **opening))
        from mmlabelcheck.hosts.openmmlab.runtime.handover import PackedConfig

        return cls(PackedConfig.capture(config, opening).open_project, runs_code=True)


class Workplace:
    """Does one piece of work after another. They share a worker, whose imports take seconds."""

    def __init__(self) -> None:
        self._worker: Worker | None = None

    def run(
        self, subject: Subject, work: Callable[[Project, Options], Result], options: Options
    ) -> Result:
        """Open the project, and return what ``work`` makes of it. That has to be plain data."""
        return list(self.stream(subject, partial(_yield_result, work), options))[-1]

    def stream(
        self,
        subject: Subject,
        work: Callable[[Any, Options], Iterator[Result]],
        options: Options,
        seconds: float = math.inf,
    ) -> Iterator[Result]:
        """Yield its results as they come. After a crash, a new worker gives them once more."""
        if not subject.runs_code:
            yield from work(subject.open(), options)
            return
        from mmlabelcheck.engine.worker import parent, protocol  # `scan` starts faster without it

        remember_secrets({})  # This process prints the values of the config.
        limits = protocol.Limits.from_options(options, _MEMORY_SHARE)
        worker = self._worker = self._worker or parent.Worker(limits, reusable=True)
        task = partial(_work_on, subject, work, replace(options, progress=None))
        worker.submit(task, options.progress)
        try:
            yield from worker.results(time.monotonic() + seconds)
        except parent.WorkerEnded as ending:
            raise CannotRun(f'the check did not finish, since {ending}') from None
        if worker.is_busy:
            raise CannotRun(f'the check did not finish in {seconds:g} seconds')

    def close(self) -> None:
        if self._worker:
            self._worker.close()
        self._worker = None


def open_workplace() -> closing[Workplace]:
    return closing(Workplace())


def _yield_result(
    work: Callable[..., Result], project: Project, options: Options
) -> Iterator[Result]:
    yield work(project, options)


def _work_on(
    subject: Subject, work: Callable[..., Iterator[Result]], options: Options, progress: Progress
) -> Iterator[Result]:
    return work(subject.open(), replace(options, progress=progress))
