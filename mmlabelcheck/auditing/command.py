"""`audit` as a function for programs."""

from __future__ import annotations

import os
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any, Mapping, NamedTuple, Sequence

from mmlabelcheck.auditing.aim import Aim
from mmlabelcheck.auditing.files import Outputs, write_files
from mmlabelcheck.auditing.report.result import AuditReport
from mmlabelcheck.auditing.run import Audit
from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.engine.options import FolderNames, Options, list_names
from mmlabelcheck.engine.ranks import Ranks
from mmlabelcheck.formats.common.text import read_text
from mmlabelcheck.formats.review import read_review
from mmlabelcheck.hosts.openmmlab.project import OpenMMLabProject
from mmlabelcheck.hosts.openmmlab.runtime.environment import require
from mmlabelcheck.hosts.registry import MMENGINE, choose_trainer, open_project

if TYPE_CHECKING:
    from mmengine import Config

_ONLY_MMENGINE = (
    'only configs of MMSegmentation 1.x and MMDetection 3.x can be audited with a checkpoint; '
    'leave it out to audit the labels alone'
)


class Request(NamedTuple):
    """What is to be audited, and by which network."""

    config: str | os.PathLike[str] | Config
    opening: Mapping[str, Any]  # These are the other arguments of ``open_project``.
    aim: Aim
    checkpoint: str | None
    backbone: str | None
    device: str | None
    reviewed: str | None  # This is the file of an earlier review.


def audit(
    config: str | os.PathLike[str] | Config,
    checkpoint: str | os.PathLike[str] | None = None,
    *,
    cfg_options: Mapping[str, object] | Sequence[str] | None = None,
    imports: str | Sequence[str] = (),
    ignore: str | Sequence[str] = (),
    strict: bool = False,
    max_samples: int | None = None,
    device: str | None = None,
    html: str | os.PathLike[str] | None = None,
    csv: str | os.PathLike[str] | None = None,
    coco: str | os.PathLike[str] | None = None,
    top: int = 100,
    split: str | Sequence[str] = (),
    only: str | Sequence[str] = (),
    backbone: str | os.PathLike[str] | None = None,
    no_cache: bool = False,
    trainer: str | None = None,
    root: str | os.PathLike[str] | None = None,
    model_cfg: str | os.PathLike[str] | None = None,
    writable: FolderNames = (),
    reviewed: str | os.PathLike[str] | None = None,
) -> AuditReport:
    """Find the wrong labels of a config or an export. With a checkpoint, also explain a bad score.

    The keywords are the options of ``mmlabelcheck audit``, with ``imports`` for ``--import``.
    A ``ValueError`` means that the audit could not run.
    """
    html, csv, coco, checkpoint, backbone, reviewed = (
        os.fspath(path) if path else None
        for path in (html, csv, coco, checkpoint, backbone, reviewed)
    )
    opening = dict(
        cfg_options=cfg_options, imports=imports, trainer=trainer, root=root, model_cfg=model_cfg
    )
    aim = Aim(list_names(split or ()), list_names(only or ()))
    request = Request(config, opening, aim, checkpoint, backbone, device, reviewed)
    options = Options(
        ignore=ignore,
        strict=strict,
        max_samples=max_samples,
        use_cache=not no_cache,
        writable=writable,
    )
    report, _ = run_audit(request, options, Outputs(html, csv, coco, top, keeps_page=True), Ranks())
    assert report
    return report


def run_audit(
    request: Request, options: Options, outputs: Outputs, ranks: Ranks
) -> tuple[AuditReport | None, list[str]]:
    """The leader gets the report, and a note on each file that was written."""
    review = read_review(request.reviewed) if request.reviewed else None
    with ExitStack() as cleanup:
        run = _start_audit(request, options, cleanup)
        report = run.run(ranks, review or ())
        return write_files(run, report, outputs, review is not None) if report else (None, [])


def _start_audit(request: Request, options: Options, cleanup: ExitStack) -> Audit:
    config, opening, aim, checkpoint, backbone, device, _ = request
    if str(config).lower().endswith(('.pth', '.pt')):
        raise CannotRun('the config comes first, and then the checkpoint')
    if checkpoint and backbone:
        raise CannotRun('--backbone takes the place of a checkpoint; give only one of them')
    if checkpoint:
        from mmlabelcheck.auditing.model.audit import TrainedAudit

        project = _open_trained_project(config, checkpoint, opening)
        cleanup.enter_context(project.host())
        return TrainedAudit(project, options, aim, device)
    for package in ('torch', 'cv2', 'scipy'):
        require(package)
    from mmlabelcheck.auditing.untrained.audit import UntrainedAudit
    from mmlabelcheck.auditing.untrained.subjects import find_labels

    return UntrainedAudit(find_labels(config, **opening), options, aim, device, backbone, cleanup)


def _open_trained_project(
    config: str | os.PathLike[str] | Config, checkpoint: str, opening: Mapping[str, Any]
) -> OpenMMLabProject:
    if not os.path.isfile(checkpoint):
        raise CannotRun(f'the checkpoint {checkpoint} is not a file; a URL is not fetched')
    if os.path.basename(checkpoint) == 'last_checkpoint':  # MMEngine notes the newest path in it.
        return _open_trained_project(config, read_text(checkpoint).strip(), opening)
    if os.path.isdir(str(config)) or choose_trainer(config, opening['trainer']) is not MMENGINE:
        raise CannotRun(_ONLY_MMENGINE)
    project = open_project(config, **opening)
    if not isinstance(project, OpenMMLabProject):
        raise CannotRun(_ONLY_MMENGINE)
    project.checkpoint = checkpoint
    return project
