"""A dict of the config that its constructor cannot take, and changes that may be meant."""

from __future__ import annotations

from typing import Literal, NamedTuple, Sequence

from mmlabelcheck.core.setting import Patch, Setting


class Cure(NamedTuple):
    """A change of the config. Only a trial shows whether it repairs a fault."""

    patch: Patch  # Its first key is the place of the fault.
    keeps_meaning: bool = True  # It removes or replaces no part that the user has chosen.
    why: str = ''  # This is known only for some changes, and those are safe to apply.
    summary: str = ''  # It is the title of the fix.


class Misfit(NamedTuple):
    """One type or one argument that does not suit the class which is built from its dict."""

    kind: Literal['unknown-type', 'unknown-argument', 'missing-argument']
    problem: str  # It is the headline, and has no key, so that it is equal in each split.
    setting: Setting
    cures: Sequence[Cure] = ()  # The likeliest comes first.
    advice: str = ''
    other_type: Setting | None = None  # It is set where the arguments are those of another class.
