"""Import the modules that a user names, or say why that fails."""

from __future__ import annotations

import importlib
import os
import sys
from contextlib import contextmanager, redirect_stdout
from typing import Iterator, Sequence

from mmlabelcheck.core.errors import CannotRun, describe_with_place
from mmlabelcheck.core.observations import Stage
from mmlabelcheck.hosts.openmmlab.runtime.environment import advise_on_import, is_installed
from mmlabelcheck.hosts.openmmlab.runtime.intrusions import allow_missing_operators
from mmlabelcheck.sandbox.imports import skipping_refused_changes
from mmlabelcheck.sandbox.refusals import Abandoned
from mmlabelcheck.sandbox.trials import as_trial


@contextmanager
def loading_user_code() -> Iterator[None]:
    """Load configs and modules in a worker. Their top level may try to write, hang or abort."""
    try:
        with as_trial('the config', Stage.IMPORT), skipping_refused_changes():
            yield
    except Abandoned as error:
        raise CannotRun(f'the config could not be loaded, since {error}') from error


def import_modules(names: Sequence[str]) -> None:
    """Those of --import. Like a training script, they may lie in the working folder."""
    if not names:
        return
    if is_installed('mmcv'):  # The modules may import the hosts.
        allow_missing_operators()
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    importlib.invalidate_caches()
    for name in names:
        if name.endswith('.py') or not all(map(str.isidentifier, name.split('.'))):
            raise CannotRun(f'--import takes a name such as my_project.models, not {name!r}')
        try:
            with redirect_stdout(sys.stderr):  # the report may be JSON
                importlib.import_module(name)
        except (Exception, SystemExit) as error:
            raise explain_import_failure('--import', name, error) from error


def explain_import_failure(origin: str, name: str, error: BaseException) -> CannotRun:
    hint = advise_on_import(error) or ''
    if not hint and isinstance(error, ModuleNotFoundError) and error.name == name.split('.')[0]:
        hint = 'Its folder must be the working folder, or on PYTHONPATH.'
    return CannotRun(f'{origin}: {name} failed with {describe_with_place(error)}. {hint}'.strip())
