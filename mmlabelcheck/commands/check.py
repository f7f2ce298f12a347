"""`check` as a function for programs."""

from __future__ import annotations

import os
from dataclasses import replace
from typing import TYPE_CHECKING, Mapping, Sequence

from mmlabelcheck.engine.check import Checker, CheckTask
from mmlabelcheck.engine.options import FolderNames, Options
from mmlabelcheck.engine.ranks import join_ranks
from mmlabelcheck.engine.workplace import Subject, open_workplace
from mmlabelcheck.formats.baseline import read_baseline, require_room_for_baseline
from mmlabelcheck.report.affected_table import require_room_for_table, write_affected
from mmlabelcheck.report.public import Report, is_in_a_notebook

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
    baseline: str | os.PathLike[str] | None = None,
    write_baseline: str | os.PathLike[str] | None = None,
    csv: str | os.PathLike[str] | None = None,
) -> Report:
    """Check a config, given as a path or an MMEngine ``Config``, and all its labels.

    The keywords are the options of ``mmlabelcheck check``, with ``imports`` for ``--import``.
    Faults are returned in the report. A ``ValueError`` means that the check could not run.
    """
    options = Options(config_only, ignore, strict, max_samples, workers, not no_cache, deep=deep)
    options = replace(options, writable=writable, baseline=baseline, lists_all=bool(csv))
    csv, write_baseline = (os.fspath(path) if path else None for path in (csv, write_baseline))
    require_files(options, csv, write_baseline)
    opening = dict(cfg_options=cfg_options, trainer=trainer, root=root, model_cfg=model_cfg)
    subject = Subject.from_config(config, imports=imports, checkpoint=checkpoint, **opening)
    ranks, page = join_ranks(launcher), None
    task = CheckTask(bool(html) or is_in_a_notebook(), baseline_to_write=write_baseline)
    with open_workplace() as workplace:
        checker = Checker(workplace, ranks)
        report = checker.report(subject, options, task)
        with ranks.waiting_for_the_leader():
            if task.with_page and ranks.leads:
                page = checker.draw_page()
            if page and html:
                page.write(os.fspath(html))
            if csv and ranks.leads:
                write_affected(csv, report)
    return Report(**vars(report), page=page)


def require_files(options: Options, csv: str | None, baseline_to_write: str | None) -> None:
    """Raise at once if the baseline cannot be read, or if a file of the user's would be lost."""
    if options.baseline:
        read_baseline(os.fspath(options.baseline))
    if baseline_to_write:
        require_room_for_baseline(baseline_to_write)
    if csv:
        require_room_for_table(csv)
