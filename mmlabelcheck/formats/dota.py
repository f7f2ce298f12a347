"""DOTA: a text file of rotated boxes for each image, read as strictly as MMRotate does."""

from __future__ import annotations

from mmlabelcheck.core.annotations import BoxFile, LineFault, StoredBox
from mmlabelcheck.core.box_formats import BoxFormat, BoxLayout, Fate, KeptIn, LabelledBy
from mmlabelcheck.core.words import plural
from mmlabelcheck.formats.common.base import Format, Job, make_box_reader
from mmlabelcheck.formats.common.fields import number, read_lines
from mmlabelcheck.formats.common.storage import read_failure

DOTA_BOXES = BoxFormat(
    reader='dota',
    kept_in=KeptIn.FILE_PER_IMAGE,
    layout=BoxLayout.QUADRILATERAL,
    labelled_by=LabelledBy.NAME,
    drops=(Fate.CLASS_NOT_LISTED,),
    fails_on_unknown_names=True,
)
_HEADERS = ('imagesource:', 'gsd:')
_WANTED = 'x1 y1 x2 y2 x3 y3 x4 y4 name difficulty'


def read_dota(job: Job) -> BoxFile:
    """The job's option is the difficulty above which a box is ignored."""
    try:
        lines, faults = read_lines(job)
    except Exception as error:
        return BoxFile(read_failure(error, job.path))
    boxes: list[StoredBox] = []
    if not lines[-1]:
        lines.pop()
    for line, content in enumerate(lines, 1):
        try:
            boxes.append(_box(content.split(), line, float(job.read_as.option)))
        except ValueError as error:
            faults.append(LineFault(line, str(error)))
    return BoxFile(boxes=boxes, faults=faults)


def _box(fields: list[str], line: int, hardest: float) -> StoredBox:
    if not fields:
        raise ValueError('a blank line, on which the dataset fails')
    if fields[0].startswith(_HEADERS):
        raise ValueError(f'{fields[0][:40]!r} is a header of raw DOTA files; remove that line')
    corners = [number(field) for field in fields[:8]]
    if len(fields) == 9:
        raise ValueError('the difficulty is missing after the name; 0 is the usual one')
    if len(fields) < 9:
        raise ValueError(f'{plural(len(fields), "field")}, where a line is {_WANTED}')
    try:
        difficulty = int(fields[9])
    except ValueError:
        hint = '; a name cannot have spaces' if len(fields) > 10 else ''
        raise ValueError(f'the difficulty {fields[9][:40]!r} is no whole number{hint}') from None
    return StoredBox(fields[8], corners, difficult=difficulty > hardest, line=line)


DOTA = Format('DOTA', readers=[make_box_reader('dota', version=3, read=read_dota)])
