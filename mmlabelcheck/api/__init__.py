"""Put the steps of a check in order."""

from __future__ import annotations

import os
from typing import Any, Mapping, Sequence

from ..model.report import Report
from .projects import open_project
from .session import Options, Session


def check(
    config: Any,
    *,
    cfg_options: Mapping[str, Any] | Sequence[str] | None = None,
    config_only: bool = False,
    ignore: str | Sequence[str] = (),
    strict: bool = False,
    max_samples: int | None = None,
    workers: int | None = None,
    no_cache: bool = False,
    html: str | os.PathLike[str] | None = None,
    launcher: str = 'none',
    trainer: str | None = None,
    root: str | os.PathLike[str] | None = None,
    model_cfg: str | os.PathLike[str] | None = None,
) -> Report:
    """Check a config, given as a path or an MMEngine ``Config``, and all its labels.

    The keywords are the options of ``mmlabelcheck check``. Faults are returned in the report.
    A ``ValueError`` means that the check could not run.
    """
    from .team import launched

    options = Options(config_only, ignore, strict, max_samples, workers, use_cache=not no_cache)
    with launched(launcher) as team:
        session, report = team.run(
            lambda: Session(open_project(config, cfg_options, trainer, root, model_cfg), options)
        )
        if html and team.leads and session:
            from .pages import write_html

            write_html(session, report, os.fspath(html))
    return report
