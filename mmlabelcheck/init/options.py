"""The arguments of `init`, which `update` uses again."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from typing import Collection, Mapping, NamedTuple, Sequence

from mmlabelcheck.core.exports import Answers
from mmlabelcheck.core.recipes import Stray
from mmlabelcheck.core.sources import Split
from mmlabelcheck.formats.common.new_folder import Draft


class Correction(NamedTuple):
    """A copy of a delivery that `update --patch` has taken."""

    folder: str
    # Each corrected image has a checksum of the labels that were replaced. A new one has None.
    bases: Mapping[str, int] | None
    meanings: Mapping[str, str] = {}  # Each id or stored value had this class when it was taken.


@dataclass(frozen=True)
class InitOptions:
    """They are plain values, so that the record can hold them."""

    data: str
    output: str
    base: str | None = None
    classes: str | None = None
    renames: Mapping[str, str] = field(default_factory=dict)  # Updates have collected these.
    ignore: str | None = None
    val_share: float = 0.2
    labels: str = ''
    force: bool = False
    imports: Sequence[str] = ()
    crowds: str | None = None
    run_lengths: str | None = None
    class_key: str | None = None
    other_size: str | None = None
    stray: Stray | None = None
    leave_out: bool = False
    keep_schedule: bool = False
    split_like: str | None = None
    corrections: Sequence[Correction] = ()

    @property
    def answers(self) -> Answers:
        return Answers(self.labels, self.run_lengths, self.class_key, self.other_size)


class Places(NamedTuple):
    """Where `init` or `update` writes."""

    folder: str  # `init` has made it, or will.
    draft: Draft  # It becomes that folder, or the folder of an update inside it.

    @property
    def data_config(self) -> str:
        """The new config inherits from this one, which is the only file that `update` replaces."""
        return os.path.join(self.folder, 'data.py')

    @property
    def record(self) -> str:
        return os.path.join(self.draft.path, 'record.json')

    @property
    def is_an_update(self) -> bool:
        return self.draft.place != self.folder


@dataclass(frozen=True)
class Earlier:
    """What new labels have to keep of those before them."""

    names: Sequence[str] = ()
    values: Mapping[str, str] = field(default_factory=dict)  # as in the record
    splits: Mapping[str, Split] = field(default_factory=dict)  # The keys are paths in the export.
    may_rename: bool = False  # The user has given new names, which take the ids of the old ones.
    listed: Collection[str] = ()  # The user has listed these as all the classes.
    keeps_val: bool = False  # New images go into train only.

    def carry_over(self, renames: Mapping[str, str], present: Collection[str]) -> list[str]:
        """Return the earlier names that stay.

        One that is no longer ``present`` hands its id to its new name. Without a new name, it goes
        if the user has listed the classes and has left it out.
        """
        names = list(self.names)
        for place, old in enumerate(self.names if self.may_rename else ()):
            if old not in present and renames.get(old, old) not in names:
                names[place] = renames[old]
        return [name for name in names if not self.listed or name in (*self.listed, *present)]
