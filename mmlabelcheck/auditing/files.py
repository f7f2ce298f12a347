"""The page, the table and the COCO file that an audit writes."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Iterator, Sequence

from mmlabelcheck.auditing.passes import predict_or_fail
from mmlabelcheck.auditing.predictions import Prediction, make_empty_prediction
from mmlabelcheck.auditing.report import review_coco
from mmlabelcheck.auditing.report.page import is_audit_page, render_audit
from mmlabelcheck.auditing.report.result import AuditReport
from mmlabelcheck.auditing.report.scenes import Scene, draw_scene
from mmlabelcheck.auditing.results import Suspect
from mmlabelcheck.auditing.run import Audit
from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.core.paths import find_common_folder, make_relative
from mmlabelcheck.core.sources import Split
from mmlabelcheck.core.words import plural
from mmlabelcheck.formats.coco.writer import write_coco
from mmlabelcheck.formats.common.output import write_atomically
from mmlabelcheck.formats.review import is_unreviewed, render_review
from mmlabelcheck.report.public import is_in_a_notebook

_FEW_DRAWN = 5  # A page that may never be shown gets only so many suspects.


@dataclass(frozen=True)
class Outputs:
    """The files to write."""

    html: str | None
    csv: str | None
    coco: str | None
    top: int  # The page and the COCO file hold so many suspects.
    keeps_page: bool = False  # The report gets a page, for a notebook.

    def __post_init__(self) -> None:
        """Refuse any file but what an audit wrote, so that no labels and no review are lost."""
        if type(self.top) is not int or self.top < 1:
            raise CannotRun(f'top must be a number of at least 1, not {self.top!r}')
        paths = [os.path.abspath(path) for path in (self.html, self.csv, self.coco) if path]
        if len(set(paths)) < len(paths) or any(map(os.path.isdir, paths)):
            raise CannotRun('--html, --csv and --coco each need a file name of their own')
        for path, is_ours in (
            (self.html, is_audit_page),
            (self.csv, is_unreviewed),
            (self.coco, review_coco.is_review_file),
        ):
            if path and os.path.isfile(path) and not is_ours(Path(path).read_bytes()):
                raise CannotRun(
                    f'{path} is no file of an audit, or holds verdicts; choose a new name'
                )


def write_files(
    run: Audit, report: AuditReport, outputs: Outputs, is_reviewed: bool
) -> tuple[AuditReport, list[str]]:
    """Write those that are wanted. Return the report with its page, and a note on each file."""
    rows, notes, page = run.reviewed.list_rows(report.suspects), [], None
    if strangers := run.reviewed.strangers:
        rest = f'{plural(len(strangers), "row")} for images that were not audited'
        notes.append(f'the review has {rest}, such as {strangers[0].image}')
    if outputs.csv:
        write_atomically(outputs.csv, render_review(rows))
        notes.append(f'all suspects: {outputs.csv}')
    if outputs.html or outputs.keeps_page:
        top = outputs.top if outputs.html or is_in_a_notebook() else min(outputs.top, _FEW_DRAWN)
        page = render_audit(report, rows, _draw_suspects(run, report, top), _list_images(run))
    if page and outputs.html:
        page.write(outputs.html)
        notes.append(f'to review them: {outputs.html}')
    if outputs.coco:
        suspects = run.reviewed.list_confirmed() if is_reviewed else report.suspects[: outputs.top]
        notes += _write_coco(run, suspects, outputs.coco)
    return replace(report, page=page), notes


def _list_images(run: Audit) -> Iterator[str]:
    return (path for one in run.passes.values() for path in one.selection.paths)


def _predict_again(
    run: Audit, suspects: Sequence[Suspect]
) -> Iterator[tuple[Prediction | None, list[Suspect]]]:
    """Yield each image with its suspects, since keeping all predictions would fill the memory.

    The prediction is None if the device has failed in the meantime.
    """
    by_image: dict[tuple[Split, int], list[Suspect]] = {}
    for suspect in suspects:
        by_image.setdefault((suspect.split, suspect.position), []).append(suspect)
    for place, own in by_image.items():
        yield predict_or_fail(run.predictor, *place), own


def _draw_suspects(run: Audit, report: AuditReport, top: int) -> list[Scene]:
    scenes = []
    for prediction, suspects in _predict_again(run, report.suspects[:top]):
        first = suspects[0]
        size = run.passes[first.split].sizes[first.position]
        prediction = prediction or make_empty_prediction(size)
        scenes.append(draw_scene(prediction, suspects, report.scores[first.split]))
    return scenes


def _write_coco(run: Audit, suspects: Sequence[Suspect], path: str) -> list[str]:
    items, failed = [], 0
    for prediction, own in _predict_again(run, suspects):
        if prediction is None:
            failed += 1
            continue
        classes = run.predictor.get_names(own[0].split)
        items.append(review_coco.make_review_item(prediction, own, classes))
    names = [name for one in run.passes.values() for name in one.names]
    names += sorted({shape.name for item in items for shape in item.shapes})
    folder = find_common_folder(os.path.dirname(os.path.abspath(item.image)) for item in items)
    folder = folder or os.getcwd()
    document = write_coco(items, list(dict.fromkeys(names)), folder, review_coco.DESCRIPTION)
    write_atomically(path, document)
    notes = [
        f'for a labelling tool: {path}, whose images lie in {make_relative(folder, os.getcwd())}'
    ]
    if failed:
        notes.append(f'{path} lacks {plural(failed, "image")} that could not be predicted again')
    return notes
