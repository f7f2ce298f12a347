"""Every place where we reach into MMEngine or mmcv past their public interfaces.

A new release of either is most likely to break this file. docs/architecture.md lists its contents.
"""

from __future__ import annotations

import functools
import gc
import importlib
import importlib.util
import sys
import types
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Callable, Iterator

from mmlabelcheck.core.sources import Split
from mmlabelcheck.hosts.openmmlab.runtime.environment import require

if TYPE_CHECKING:
    from mmengine.runner import BaseLoop, Runner


def callers() -> Iterator[object]:
    """The objects whose methods are running, innermost first.

    MMEngine hands neither the dataset to a transform nor the runner to a hook's constructor.
    """
    frame: types.FrameType | None = sys._getframe(1)
    while frame:
        if frame.f_code.co_varnames[:1] == ('self',):
            yield frame.f_locals.get('self')
        frame = frame.f_back


def calling(method: str) -> Any:
    """The innermost caller whose class has this method, or None."""
    return next((caller for caller in callers() if hasattr(type(caller), method)), None)


def built_loop(runner: Runner, split: Split) -> BaseLoop | None:
    """The split's loop if it is built. The runner's public properties would build it."""
    loop = getattr(runner, f'_{split}_loop', None)
    return loop if hasattr(loop, 'dataloader') and not isinstance(loop, dict) else None


def given_to(runner: Runner, argument: str) -> object:
    """A constructor argument such as train_dataloader, which the runner keeps private."""
    return getattr(runner, f'_{argument}', None)


def wrap_builders(runner: Runner, wrapper: Callable[..., object]) -> None:
    """Let ``wrapper(build, *arguments)`` build this one runner's data loaders and evaluators.

    They are built before any hook point, and often fail there.
    """
    for name in ('build_dataloader', 'build_evaluator'):
        setattr(runner, name, functools.partial(wrapper, getattr(runner, name)))


def wrap_loop(loop: BaseLoop, wrapper: Callable[[Callable[[], object]], object]) -> None:
    """Let ``wrapper(run)`` run this one loop. No hook point is called after an error."""
    loop.run = functools.partial(wrapper, loop.run)


def extend_build_model(explain: Callable[[Runner, Exception], None]) -> None:
    """Call ``explain`` where any runner cannot build its model. No hook exists by then."""
    runner_class = require('mmengine.runner').Runner
    original = runner_class.build_model

    @functools.wraps(original)
    def build_model(self: Runner, *arguments: object, **keywords: object) -> object:
        try:
            return original(self, *arguments, **keywords)
        except Exception as error:
            explain(self, error)
            raise

    runner_class.build_model = build_model


def extend_register_hooks(callback: Callable[[Runner], None]) -> None:
    """Extend ``register_hooks`` of the runner classes, for the whole process."""
    runners = require('mmengine.runner')

    def extend(runner_class: type[Runner]) -> None:
        original = runner_class.register_hooks

        @functools.wraps(original)
        def register_hooks(self: Runner, *arguments: object, **keywords: object) -> None:
            original(self, *arguments, **keywords)
            callback(self)

        runner_class.register_hooks = register_hooks

    for name in ('Runner', 'FlexibleRunner'):
        if hasattr(runners, name):
            extend(getattr(runners, name))


@contextmanager
def skip_forced_collections() -> Iterator[None]:
    """MMEngine collects garbage after each dataset, and so walks all earlier ones again."""
    collect, gc.collect = gc.collect, lambda generation=2: 0
    try:
        yield
    finally:
        gc.collect = collect


class MissingOperator(RuntimeError):
    """Something called a compiled operator that mmcv-lite lacks."""


def has_operators() -> bool:
    """Whether mmcv is the full one. Our stand-in for its operators has no file."""
    spec = importlib.util.find_spec('mmcv._ext')
    return bool(spec and spec.origin)


def allow_missing_operators() -> None:
    """With mmcv-lite, stand in for mmcv._ext: the hosts import it, but load data without it."""
    package = importlib.util.find_spec('mmcv') or require('mmcv')  # Importing it imports torch.
    folders = package.submodule_search_locations
    if 'mmcv._ext' in sys.modules or importlib.machinery.PathFinder.find_spec('mmcv._ext', folders):
        return

    def operator(name: str) -> Callable[..., None]:
        if name.startswith('__'):
            raise AttributeError(name)

        def missing(*arguments: object, **keywords: object) -> None:
            raise MissingOperator(f'{name} needs an mmcv with compiled operators')

        return missing

    module = types.ModuleType('mmcv._ext')
    module.__spec__ = importlib.machinery.ModuleSpec('mmcv._ext', None)
    module.__dict__['__getattr__'] = operator
    sys.modules['mmcv._ext'] = module
