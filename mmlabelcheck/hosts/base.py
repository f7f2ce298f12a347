"""What every trainer's adapter offers."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from typing import Any, Sequence

from mmlabelcheck.model.census import PipelineSample
from mmlabelcheck.model.errors import CannotRun
from mmlabelcheck.model.setup import Patch, Setting, Setup, Source, ValueMap
from mmlabelcheck.model.text import decode_text

MOST_CONFIG_BYTES = 2**26
MOST_CLASSES = 10**6


def shown(path: str) -> str:
    """A path as short as the working folder allows."""
    absolute, here = os.path.abspath(path), os.path.join(os.getcwd(), '')
    return absolute[len(here) :] if absolute.startswith(here) else absolute


def read_text(path: str, most_bytes: int = MOST_CONFIG_BYTES) -> tuple[str, str]:
    """A text file's content, and its codec if that is not plain UTF-8."""
    if '\0' in path:
        raise CannotRun(f'{path!r} is no path')
    try:
        if os.path.getsize(path) > most_bytes:
            raise CannotRun(f'{path} is larger than {most_bytes:,} bytes, the limit for its kind')
        with open(path, 'rb') as file:
            return decode_text(file.read())
    except OSError as error:
        raise CannotRun(f'cannot read {path}: {error.strerror}') from None


def _refusal(setting: Setting, wanted: str) -> CannotRun:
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

    def __init__(self, path: str | None) -> None:
        self.path = path

    @abstractmethod
    def setup(self, patch: Patch, with_data: bool) -> Setup: ...

    def trials(
        self, patch: Patch, source: Source, first_paths: Sequence[str], deadline: float | None
    ) -> Sequence[PipelineSample]:
        """Send samples through the real pipeline, starting with the ``first_paths`` files."""
        return ()

    def current(self, key: str) -> Setting | None:
        """The setting that a patch would change."""
        return None

    def cfg_options(self, patch: Patch) -> str | None:
        """The patch as --cfg-options, quoted for the shell, if those can express it."""
        return None

    def command_line(self) -> list[str] | None:
        """The arguments that give `fix` and `convert` this config, if they can take it."""
        return None


class FileProject(Project):
    """A trainer whose settings are single values in its own files."""

    def __init__(self, path: str, root: str | None = None) -> None:
        super().__init__(path)
        self.file = shown(path)
        self.root = root
        self._patch: Patch = {}
        self._settings: dict[str, Setting] = {}

    @abstractmethod
    def declare(self, with_data: bool) -> Setup: ...

    def setup(self, patch: Patch, with_data: bool) -> Setup:
        self._patch = patch
        return self.declare(with_data)

    def current(self, key: str) -> Setting | None:
        return self._settings.get(key)

    def setting(
        self, key: str, value: Any, line: int | None, file: str | None = None, default: bool = False
    ) -> Setting:
        """A value of the file, or what the patch under trial makes of it."""
        place = (file or self.file, line, "the trainer's default" if default else '', default)
        self._settings[key] = Setting(key, value, *place)
        return Setting(key, self._patch.get(key, value), *place)

    def locate(self, path: str) -> str:
        """Where a path of the config lies: under --root, here, or near the config.

        A foreign path such as /SegNet/CamVid/a.png is also tried without its first folders.
        """
        folder = os.path.dirname(self.file)
        near = [os.path.normpath(os.path.join(folder, *['..'] * up)) for up in range(3)]
        candidates = [os.path.join(base, path) for base in ('', *near)]
        if self.root:
            parts = [part for part in path.replace('\\', '/').split('/') if part]
            tails = [os.path.join(self.root, *parts[start:]) for start in range(len(parts) or 1)]
            candidates = [os.path.join(self.root, path), *tails, *candidates]
        return next(filter(os.path.exists, candidates), candidates[0])


def fixed(key: str, value: Any, owner: str) -> Setting:
    """A value that stands in the trainer's code."""
    return Setting(key, value, origin=f'hard-wired in {owner}', default=True, editable=False)


def mapping_fields(dataset: Setting, mapping: ValueMap | None) -> dict[str, Any]:
    """A MaskSource's fields for the mapping of a dataset class; None if the class is unknown."""
    return dict(
        values=mapping or ValueMap(),
        unseen_mapping=mapping is None,
        remap=dataset if mapping and mapping != ValueMap() else None,
    )


def stock_note(trainer: str, dataset: str, known: bool) -> str:
    """What an adapter leaves unseen, since it never runs the trainer's code."""
    if known:
        return f"changes to {trainer}'s code: its stock {dataset} class is assumed"
    return (
        f'any mapping in {dataset}, which is no stock class of {trainer}: it is unseen, and the '
        'stored values are judged'
    )
