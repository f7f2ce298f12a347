"""The fields of a line in a text file of labels."""

from __future__ import annotations

import re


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
