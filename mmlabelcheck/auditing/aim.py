"""Which images an audit is about."""

from __future__ import annotations

import os
from dataclasses import dataclass
from fnmatch import fnmatch
from typing import Mapping, NamedTuple, Sequence

import numpy as np

from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.core.sources import SPLITS, Split
from mmlabelcheck.core.words import listed, quoted

_PEERS = 200


class Selection(NamedTuple):
    """The images of one split. The numbers are places in ``paths``."""

    paths: Sequence[str]
    chosen: Sequence[int]
    # These are predicted only to show what is usual. Otherwise a bad delivery would set the norm.
    peers: Sequence[int]


def draw_sample(positions: Sequence[int], most: int | None) -> Sequence[int]:
    """Return a seeded sample, in the given order."""
    if most is None or most >= len(positions):
        return positions
    places = np.random.default_rng(0).choice(len(positions), most, replace=False)
    return [positions[place] for place in sorted(places)]


@dataclass(frozen=True)
class Aim:
    """The options --split and --only."""

    splits: Sequence[Split] = ()
    patterns: Sequence[str] = ()

    def __post_init__(self) -> None:
        if unknown := [split for split in self.splits if split not in SPLITS]:
            raise CannotRun(f'there is no split {unknown[0]!r}; the splits are {listed(SPLITS)}')

    @property
    def wanted_splits(self) -> Sequence[Split]:
        return self.splits or ('train', 'val')

    def matches(self, path: str) -> bool:
        """Return True if a pattern fits the name of the file, or of some folders in its path."""
        whole = f'/{os.path.abspath(path)}/'.replace(os.sep, '/')
        parts = [os.path.normpath(one).replace(os.sep, '/').strip('/') for one in self.patterns]
        return not parts or any(
            f'/{one}/' in whole or fnmatch(whole, f'*/{one}/*') for one in parts
        )

    def select(
        self, paths: Mapping[Split, Sequence[str]], wanted: Sequence[Split], most: int | None
    ) -> dict[Split, Selection]:
        """Return the selection of each split that has something to predict."""
        if missing := [split for split in self.splits if not paths.get(split)]:
            raise CannotRun(f'--split {missing[0]}: that split has no images that can be read')
        selections = {}
        for split, own in paths.items():
            matching = [n for n, path in enumerate(own) if split in wanted and self.matches(path)]
            if matching or split == 'train':
                others = sorted(set(range(len(own))) - set(matching))
                peers = draw_sample(others, min(most or _PEERS, _PEERS))
                selections[split] = Selection(own, draw_sample(matching, most), peers)
        if not any(selection.chosen for selection in selections.values()):
            present = [split for split in paths if split in wanted]
            example = f' One of them is {paths[present[0]][0]}.' if present else ''
            raise CannotRun(
                f'no image of {listed(present or wanted, joint="or")} matches --only '
                f'{quoted(self.patterns)}.{example} A pattern is the whole name of a file or a '
                'folder, in which * stands for any text.'
            )
        return selections
