"""The lines of a text file of labels, and their fields."""

from __future__ import annotations

import re

from mmlabelcheck.core.annotations import LineFault
from mmlabelcheck.formats.common.base import Job
from mmlabelcheck.formats.common.limits import MOST_LABEL_TEXT_BYTES
from mmlabelcheck.formats.common.storage import read_bytes
from mmlabelcheck.formats.common.text import decode_text, name_encoding_mark, split_lines


def read_lines(job: Job, accepted_mark: str = '') -> tuple[list[str], list[LineFault]]:
    """Return the lines of a file, and a fault if its trainer fails on its byte order mark."""
    data = read_bytes(job.path, job.storage, MOST_LABEL_TEXT_BYTES)
    faults = []
    if (mark := name_encoding_mark(data)) not in ('', accepted_mark):
        faults.append(LineFault(1, f'saved as {mark}, so this line is unreadable'))
    return split_lines(decode_text(data)), faults


def number(field: str) -> float:
    try:
        return float(field)
    except ValueError:
        hint = ''
        if re.fullmatch(r'-?\d+,\d+', field):
            hint = ' (decimal comma)'
        elif re.search('[,;]', field):
            hint = ' (fields are separated by spaces)'
        raise ValueError(f'{field[:40]!r} is not a number{hint}') from None
