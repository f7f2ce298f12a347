"""Call a function once a package has been imported, without importing it ourselves."""

from __future__ import annotations

import importlib.util
import sys
from types import ModuleType
from typing import TYPE_CHECKING, Any, Callable, cast

if TYPE_CHECKING:
    from importlib.abc import Loader
    from importlib.machinery import ModuleSpec


def call_after_import(package: str, then: Callable[[], None]) -> None:
    if package in sys.modules:
        then()
    else:
        sys.meta_path.insert(0, _Finder(package, then))


class _Finder:
    """Finds the package as Python would, and gives it a loader that reports back."""

    def __init__(self, package: str, then: Callable[[], None]) -> None:
        self.package, self.then, self.is_searching = package, then, False

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name != self.package or self.is_searching:
            return None
        self.is_searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self.is_searching = False
        if spec and spec.loader:
            spec.loader = _Loader(spec, self.then)  # type: ignore[assignment]
        return spec


class _Loader:
    """Puts the real loader back before the package runs."""

    def __init__(self, spec: ModuleSpec, then: Callable[[], None]) -> None:
        self.spec, self.real, self.then = spec, cast('Loader', spec.loader), then

    def __getattr__(self, name: str) -> Any:
        return getattr(self.real, name)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self.spec.loader = self.real
        self.real.exec_module(module)
        self.then()
