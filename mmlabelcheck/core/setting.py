"""A config value with the place that set it, and changes of a config."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import Enum
from typing import Any, Dict

from mmlabelcheck.core.spelling import Language, separator, spelled


class Unset(Enum):
    """Stands for a key that a config lacks, since None is a value."""

    UNSET = 'unset'


UNSET = Unset.UNSET
Patch = Dict[str, Any]  # dotted key -> new value, or UNSET


@dataclass(frozen=True)
class Setting:
    """A config value, with the place that set it."""

    key: str
    value: Any
    file: str | None = None
    line: int | None = None
    origin: str = ''  # where the value comes from, if that line does not spell it out
    default: bool = False  # the config leaves the key out
    editable: bool = True
    along: Patch = field(default_factory=dict)  # keys that must be written with this one
    language: Language = 'python'  # of its file
    is_literal: bool = False  # It is known to hold no text from the environment or from a file.

    @property
    def name(self) -> str:
        """The last part of the key."""
        return self.key.rpartition('.')[2]

    def assignment(self, value: object) -> str:
        """The line that gives it this value, to be pasted into its file."""
        between = separator(self.language).replace(' = ', '=')
        return f'{self.name}{between}{spelled(value, self.language)}'

    def to(self, value: object) -> Patch:
        """The patch that gives this setting a value."""
        return {} if value == self.value else {**self.along, self.key: value}
