"""What the adapters share whose trainers are never run."""

from __future__ import annotations

import os
from abc import abstractmethod
from dataclasses import replace

from mmlabelcheck.core.paths import shorten_path
from mmlabelcheck.core.setting import Patch, Setting
from mmlabelcheck.core.setup import Setup
from mmlabelcheck.core.sources import MaskMapping, ValueMap
from mmlabelcheck.core.spelling import Language
from mmlabelcheck.hosts.base import Project


class FileProject(Project):
    """A trainer whose settings are single values in its own files."""

    language: Language = 'python'

    def __init__(self, path: str, root: str | None = None) -> None:
        super().__init__(path)
        self.file = shorten_path(path)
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
        self,
        key: str,
        value: object,
        line: int | None,
        file: str | None = None,
        default: bool = False,
    ) -> Setting:
        """A value of the file, or what the patch under trial makes of it."""
        place = (file or self.file, line, "the trainer's default" if default else '', default)
        self._settings[key] = Setting(key, value, *place, language=self.language)
        return replace(self._settings[key], value=self._patch.get(key, value))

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


def make_fixed_setting(key: str, value: object, owner: str) -> Setting:
    """A value that stands in the trainer's code."""
    return Setting(key, value, origin=f'hard-wired in {owner}', default=True, editable=False)


def stock_note(trainer: str, dataset: str, known: bool, read: str = '') -> str:
    """Return what an adapter leaves unseen. ``read`` is the source file whose map it has read."""
    if read:
        return f"changes to {trainer}'s code, apart from the values that stand in {read}"
    if known:
        return f"changes to {trainer}'s code: its original {dataset} class is assumed"
    return (
        f'any mapping in {dataset}, a class that {trainer} does not have: it is unseen, and '
        'the stored values are judged'
    )


def class_mapping(dataset: Setting, values: ValueMap | None, name: str) -> MaskMapping:
    """What is hard-wired in a dataset class. ``values`` is None for an unknown class."""
    if values is None:
        return MaskMapping(remap_name=name, unseen=True)
    return MaskMapping(values, remap=None if values == ValueMap() else dataset, remap_name=name)
