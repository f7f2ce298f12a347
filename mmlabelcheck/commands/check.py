"""`check` as a function for programs."""

from __future__ import annotations

import os
from dataclasses import replace
from typing import TYPE_CHECKING, Mapping, Sequence

from mmlabelcheck.engine.check import Checker, CheckTask
from mmlabelcheck.engine.options import FolderNames, Options
from mmlabelcheck.engine.ranks import join_ranks
from mmlabelcheck.engine.workplace import Subject, open_workplace
from mmlabelcheck.report.public import Report

if TYPE_CHECKING:
    from mmengine import Config


def check(
    config: str | os.PathLike[str] | Config,
    *,
    cfg_options: Mapping[str, object] | Sequence[str] | None = None,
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
    deep: bool = False,
    imports: str | Sequence[str] = (),
    checkpoint: str | os.PathLike[str] | None = None,
    writable: FolderNames = (),
) -> Report:
    """Check a config, given as a path or an MMEngine ``Config``, and all its labels.

    The keywords are the options of ``mmlabelcheck check``, with ``imports`` for ``--import``.
    Faults are returned in the report. A ``ValueError`` means that the check could not run.
    """
    options = Options(config_only, ignore, strict, max_samples, workers, not no_cache, deep=deep)
    opening = dict(cfg_options=cfg_options, trainer=trainer, root=root, model_cfg=model_cfg)
    subject = Subject.from_config(config, imports=imports, checkpoint=checkpoint, **opening)
    ranks = join_ranks(launcher)
    with open_workplace() as workplace:
        checker = Checker(workplace, ranks)
        report = checker.report(subject, replace(options, writable=writable), CheckTask(bool(html)))
        with ranks.waiting_for_the_leader():
            if html and ranks.leads:
                checker.write_page(os.fspath(html))
    return Report(**vars(report))
