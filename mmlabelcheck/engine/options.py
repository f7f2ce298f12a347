"""The options of one check."""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import Any, Sequence, Union

from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.scan.scanner import Progress

FolderNames = Union[str, 'os.PathLike[str]', Sequence[Union[str, 'os.PathLike[str]']]]


def list_names(given: Any) -> list[Any]:
    return list(given) if isinstance(given, (list, tuple)) else [given]


def parse_rule_names(names: str | Sequence[str] | None) -> tuple[str, ...]:
    given = [names] if isinstance(names, str) else names or ()
    return tuple(name.strip() for entry in given for name in entry.split(',') if name.strip())


@dataclass(frozen=True)
class Options:
    """How much to read, and how to judge it."""

    config_only: bool = False
    ignore: str | Sequence[str] = ()
    strict: bool = False
    max_samples: int | None = None
    workers: int | None = None
    use_cache: bool = True
    progress: Progress | None = None
    deep: bool = False  # decode every image, and build the model
    writable: FolderNames = ()  # The user's code may write into these folders.
    baseline: str | os.PathLike[str] | None = None  # The warnings in this file do not count.
    lists_all: bool = False  # The report has every affected file, and not only the first few.

    def __post_init__(self) -> None:
        for name, value in dict(max_samples=self.max_samples, workers=self.workers).items():
            if value is not None and (type(value) is not int or value < 1):
                raise CannotRun(f'{name} must be a number of at least 1, not {value!r}')
        if not all(isinstance(name, (str, os.PathLike)) for name in list_names(self.writable)):
            raise CannotRun(f'writable takes the names of folders, not {self.writable!r}')
        if not isinstance(self.baseline or '', (str, os.PathLike)):
            raise CannotRun(f'baseline takes the name of a file, not {self.baseline!r}')
        if self.deep and self.config_only:
            raise CannotRun('--deep reads all the data, and --config-only none; give one of them')

    @property
    def writable_folders(self) -> list[str]:
        return [os.path.abspath(os.path.expanduser(name)) for name in list_names(self.writable)]

    @property
    def needs_all_samples(self) -> bool:
        return self.lists_all or bool(self.baseline)

    @property
    def ignored(self) -> tuple[str, ...]:
        return parse_rule_names(self.ignore)
