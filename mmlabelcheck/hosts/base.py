"""What every trainer's adapter offers."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Callable, Mapping, Sequence

from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.core.misfits import Cure
from mmlabelcheck.core.report import Finding
from mmlabelcheck.core.setting import Patch, Setting
from mmlabelcheck.core.setup import Setup

MOST_CLASSES = 10**6


def _refusal(setting: Setting, wanted: str) -> CannotRun:
    if setting.default and setting.value is None:
        return CannotRun(f'{setting.file} has no {setting.key}, which has to be {wanted}')
    place = f'{setting.file}:{setting.line}: ' if setting.file and setting.line else ''
    return CannotRun(f'{place}{setting.key} is {setting.value!r}, not {wanted}')


def whole_number(setting: Setting) -> Setting:
    if type(setting.value) is not int:
        raise _refusal(setting, 'a whole number')
    return setting


def number_of_classes(setting: Setting, least: int = 1) -> Setting:
    if not least <= whole_number(setting).value <= MOST_CLASSES:
        raise _refusal(setting, f'a number of classes ({least} to {MOST_CLASSES:,})')
    return setting


class Project(ABC):
    """A config, which can be read again with a patch applied."""

    can_be_observed = False  # its real pipelines and its model can be run
    is_in_a_job = False  # a runner waits for the check

    def __init__(self, path: str | None) -> None:
        self.path = path

    @abstractmethod
    def setup(self, patch: Patch, with_data: bool) -> Setup: ...

    def current(self, key: str) -> Setting | None:
        """The setting that a patch would change."""
        return None

    def list_guesses(self, patch: Patch, finding: Finding) -> Sequence[Cure]:
        """Return changes that may repair a finding about the config with this patch."""
        return ()

    def cfg_options(self, patch: Patch) -> str | None:
        """The patch as --cfg-options, quoted for the shell, if those can express it."""
        return None

    def command_with(self, patch: Patch) -> str | None:
        """The command that checks again with this patch, where the settings are its options."""
        return None

    def command_line(self) -> list[str] | None:
        """The arguments that give `fix` and `convert` this config, if they can take it."""
        return None


@dataclass(frozen=True)
class OpenOptions:
    """The options that only some trainers take. Each is named after its flag."""

    cfg_options: Mapping[str, object] | Sequence[str] = ()
    root: str | None = None
    model_cfg: str | None = None
    imports: Sequence[str] = ()  # --import
    checkpoint: str | None = None


@dataclass(frozen=True)
class Trainer:
    """How a trainer's config is recognised and opened."""

    name: str  # as --trainer takes it
    suffixes: tuple[str, ...]
    open: Callable[[str, OpenOptions], Project]
    patterns: tuple[str, ...] = ()  # regular expressions that its configs all match
    options: tuple[str, ...] = ('root',)  # the fields of OpenOptions that it takes
    runs_code: bool = False  # Its configs are programs, so only a worker may open them.

    def recognises(self, suffix: str, text: str) -> bool:
        matches = (re.search(pattern, text, re.MULTILINE) for pattern in self.patterns)
        return suffix in self.suffixes and all(matches)
