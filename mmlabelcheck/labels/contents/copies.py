"""Which images are augmented copies of one photo, as far as their names show it."""

from __future__ import annotations

import os
import re
from collections import Counter
from typing import Iterator, Sequence, Tuple

_Tokens = Tuple[str, ...]
_TOKEN = re.compile(r'[^\W\d_]+|\d+')
# Roboflow writes rf, and Augmentor writes original.
_AUGMENTATION = re.compile(
    r'aug(ment(ed|ations?)?)?|rf|[hv]?flip(ped)?|mirror(ed)?|rot(ated?|ation)?|blur(red)?|noisy?'
    r'|noise|bright(ness)?|contrast|crop(ped)?|shear(ed)?|shift(ed)?|zoom(ed)?|copy|original|tile'
)


def link_by_name(paths: Sequence[str]) -> list[tuple[int, int]]:
    """Pairs of places. In each, one is a copy of the other, or both are copies of one photo."""
    names = [_split_name(path) for path in paths]
    # In folders of videos, the frames of one name are no copies of each other.
    counts = Counter(names)
    originals = {name: at for at, name in enumerate(names) if counts[name] == 1}
    first_copies: dict[_Tokens, int] = {}
    links = []
    for at, (path, name) in enumerate(zip(paths, names)):
        marks = [place for place, token in enumerate(name) if _AUGMENTATION.fullmatch(token)]
        in_folder = any(map(_AUGMENTATION.fullmatch, _split_name(os.path.dirname(path))))
        if marks and marks[0]:
            links.append((first_copies.setdefault(name[: marks[0]], at), at))
        parts = _list_parts(name, anywhere=bool(marks) or in_folder)
        if source := next((part for part in parts if part in originals), None):
            links.append((originals[source], at))
    return links


def _split_name(path: str) -> _Tokens:
    return tuple(_TOKEN.findall(os.path.splitext(os.path.basename(path))[0].lower()))


def _list_parts(name: _Tokens, anywhere: bool) -> Iterator[_Tokens]:
    """The shorter names within a name. Without a sign of augmentation, only its starts count."""
    for start in range(len(name) if anywhere else 1):
        for end in range(len(name) - (start == 0), start, -1):
            if anywhere or any(token.isdigit() for token in name[:end]):
                yield name[start:end]
