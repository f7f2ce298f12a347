"""The arguments of `init`, which `update` uses again."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from typing import Collection, Mapping, Sequence

from mmlabelcheck.core.sources import Split


@dataclass(frozen=True)
class InitOptions:
    """They are plain values, so that the record can hold them."""

    data: str
    output: str
    base: str | None = None
    classes: str | None = None
    ignore: str | None = None
    val_share: float = 0.2
    labels: str = ''
    force: bool = False
    imports: Sequence[str] = ()
    crowds: str | None = None
    run_lengths: str | None = None
    leave_out: bool = False
    keep_schedule: bool = False
    split_like: str | None = None

    @property
    def folder(self) -> str:
        return os.path.splitext(self.output)[0] + '_labels'

    @property
    def data_config(self) -> str:
        """The new config inherits from this one, which is the only file that `update` replaces."""
        return os.path.join(self.folder, 'data.py')


@dataclass(frozen=True)
class Earlier:
    """What new labels have to keep of those before them."""

    names: Sequence[str] = ()
    values: Mapping[str, str] = field(default_factory=dict)  # as in the record
    splits: Mapping[str, Split] = field(default_factory=dict)  # The keys are paths in the export.
    may_rename: bool = False  # The user has given new names, which take the ids of the old ones.

    def rename(self, renames: Mapping[str, str], present: Collection[str]) -> list[str]:
        """The earlier names. One that is no longer ``present`` hands its id to its new name."""
        names = list(self.names)
        for place, old in enumerate(self.names if self.may_rename else ()):
            if old not in present and renames.get(old, old) not in names:
                names[place] = renames[old]
        return names
