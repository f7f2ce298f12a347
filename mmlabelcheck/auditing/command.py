"""`audit` as a function for programs, and the files that it writes."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Iterator, Mapping, Sequence

from mmlabelcheck.auditing.predictions import Prediction
from mmlabelcheck.auditing.report import review_coco
from mmlabelcheck.auditing.report.crops import Canvas, Crops
from mmlabelcheck.auditing.report.page import is_audit_page, render_audit
from mmlabelcheck.auditing.report.result import AuditReport
from mmlabelcheck.auditing.report.review_table import is_unreviewed_table, render_table
from mmlabelcheck.auditing.results import Suspect
from mmlabelcheck.auditing.run import Audit
from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.core.paths import find_common_folder, make_relative
from mmlabelcheck.core.sources import Split
from mmlabelcheck.engine.options import Options
from mmlabelcheck.engine.ranks import Ranks
from mmlabelcheck.formats.coco.writer import write_coco
from mmlabelcheck.formats.common.output import write_atomically
from mmlabelcheck.formats.common.text import read_text
from mmlabelcheck.hosts.openmmlab.project import OpenMMLabProject
from mmlabelcheck.hosts.registry import MMENGINE, choose_trainer, open_project

if TYPE_CHECKING:
    from mmengine import Config

_ONLY_MMENGINE = 'only configs of MMSegmentation 1.x and MMDetection 3.x can be audited'


@dataclass(frozen=True)
class Outputs:
    """The files to write."""

    html: str | None
    csv: str | None
    coco: str | None
    top: int  # The page and the COCO file hold so many suspects.

    def __post_init__(self) -> None:
        """Refuse any file but what an audit wrote, so that no labels and no review are lost."""
        if type(self.top) is not int or self.top < 1:
            raise CannotRun(f'top must be a number of at least 1, not {self.top!r}')
        paths = [os.path.abspath(path) for path in (self.html, self.csv, self.coco) if path]
        if len(set(paths)) < len(paths) or any(map(os.path.isdir, paths)):
            raise CannotRun('--html, --csv and --coco each need a file name of their own')
        for path, is_ours in (
            (self.html, is_audit_page),
            (self.csv, is_unreviewed_table),
            (self.coco, review_coco.is_review_file),
        ):
            if path and os.path.isfile(path) and not is_ours(Path(path).read_bytes()):
                raise CannotRun(f'{path} exists, and is not as an audit left it; choose a new name')


def audit(
    config: str | os.PathLike[str] | Config,
    checkpoint: str | os.PathLike[str],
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
) -> AuditReport:
    """Run a trained model over train and val, to find wrong labels and to explain a bad score.

    The keywords are the options of ``mmlabelcheck audit``, with ``imports`` for ``--import``.
    A ``ValueError`` means that the audit could not run.
    """
    html, csv, coco = (os.fspath(path) if path else None for path in (html, csv, coco))
    outputs = Outputs(html, csv, coco, top)
    project = open_trained_project(config, os.fspath(checkpoint), cfg_options, imports)
    options = Options(ignore=ignore, strict=strict, max_samples=max_samples)
    report, _ = run_audit(project, options, device, outputs, Ranks())
    assert report
    return report


def open_trained_project(
    config: str | os.PathLike[str] | Config,
    checkpoint: str,
    cfg_options: Mapping[str, object] | Sequence[str] | None,
    imports: str | Sequence[str],
) -> OpenMMLabProject:
    if not os.path.isfile(checkpoint):
        raise CannotRun(f'the checkpoint {checkpoint} is not a file; a URL is not fetched')
    if str(config).lower().endswith(('.pth', '.pt')):
        raise CannotRun('the config comes first, and then the checkpoint')
    if os.path.basename(checkpoint) == 'last_checkpoint':  # MMEngine notes the newest path in it.
        return open_trained_project(config, read_text(checkpoint).strip(), cfg_options, imports)
    if choose_trainer(config, None) is not MMENGINE:
        raise CannotRun(_ONLY_MMENGINE)
    project = open_project(config, cfg_options, imports=imports)
    if not isinstance(project, OpenMMLabProject):
        raise CannotRun(_ONLY_MMENGINE)
    project.checkpoint = checkpoint
    return project


def run_audit(
    project: OpenMMLabProject, options: Options, device: str | None, outputs: Outputs, ranks: Ranks
) -> tuple[AuditReport | None, list[str]]:
    """The leader gets the report, and a note on each file that was written."""
    with project.host():
        run = Audit(project, options, device)
        report, notes = run.run(ranks), []
        if report is None:
            return None, []
        if outputs.csv:
            write_atomically(outputs.csv, render_table(report.suspects))
            notes.append(f'all suspects: {outputs.csv}')
        if outputs.html:
            render_audit(report, _draw_suspects(run, report, outputs.top)).write(outputs.html)
            notes.append(f'to review them: {outputs.html}')
        if outputs.coco:
            folder = _write_coco(run, report, outputs.top, outputs.coco)
            notes.append(f'for a labelling tool: {outputs.coco}, whose images lie in {folder}')
    return report, notes


def _predict_again(
    run: Audit, suspects: Sequence[Suspect]
) -> Iterator[tuple[Prediction, list[Suspect]]]:
    """Each image with its suspects. Keeping all predictions would have filled the memory."""
    by_image: dict[tuple[Split, int], list[Suspect]] = {}
    for suspect in suspects:
        by_image.setdefault((suspect.split, suspect.position), []).append(suspect)
    for place, own in by_image.items():
        yield run.predictor.predict(*place), own


def _draw_suspects(run: Audit, report: AuditReport, top: int) -> list[tuple[Suspect, Crops]]:
    crops = {}
    for prediction, suspects in _predict_again(run, report.suspects[:top]):
        scores = report.scores[suspects[0].split]
        canvas = Canvas(suspects[0].image, prediction, scores)
        crops.update({suspect: canvas.draw(suspect) for suspect in suspects})
    return [(suspect, crops[suspect]) for suspect in report.suspects[:top]]


def _write_coco(run: Audit, report: AuditReport, top: int, path: str) -> str:
    """Returns the folder from which the file names its images."""
    items = [
        review_coco.make_review_item(prediction, own, report.scores[own[0].split].names)
        for prediction, own in _predict_again(run, report.suspects[:top])
    ]
    names = [name for scores in report.scores.values() for name in scores.names]
    names += sorted({shape.name for item in items for shape in item.shapes})
    folder = find_common_folder(os.path.dirname(os.path.abspath(item.image)) for item in items)
    folder = folder or os.getcwd()
    document = write_coco(items, list(dict.fromkeys(names)), folder, review_coco.DESCRIPTION)
    write_atomically(path, document)
    return make_relative(folder, os.getcwd())
