"""Give the report of an earlier `check` again, if nothing that it rests on has changed.

That saves importing torch and the host. The config is evaluated each time, since it may ask for
the date or for anything else. From there on, stock code gives a result that follows from the
config's values, the options, the environment and the files that it has looked at. Other code may
not, so a check in which any takes part is never saved.
"""

from __future__ import annotations

import json
import os
import pickle
import re
import sys
import zlib
from contextlib import closing
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Iterator

from mmlabelcheck.core.observations import Crash, NotChecked, select_observations
from mmlabelcheck.core.outcome import Evidence
from mmlabelcheck.core.paths import is_library_file
from mmlabelcheck.core.reading import is_missing
from mmlabelcheck.core.report import Report
from mmlabelcheck.core.secrets import has_secrets
from mmlabelcheck.core.user_rules import USER_RULES
from mmlabelcheck.engine.inputs import Inputs, list_module_files, recording_inputs
from mmlabelcheck.engine.options import Options
from mmlabelcheck.engine.worker.mailbox import dump_plain
from mmlabelcheck.engine.worker.protocol import TEMPORARY_FOLDERS
from mmlabelcheck.formats.common.storage import is_local
from mmlabelcheck.hosts.base import Project
from mmlabelcheck.hosts.openmmlab.code.classes import STOCK_PACKAGES
from mmlabelcheck.hosts.openmmlab.project import OpenMMLabProject
from mmlabelcheck.hosts.openmmlab.runtime.world import has_own_code
from mmlabelcheck.sandbox.refusals import list_refusals
from mmlabelcheck.sandbox.trials import TRIALS
from mmlabelcheck.scan.cache import Cache, Row
from mmlabelcheck.scan.machine import default_workers
from mmlabelcheck.scan.stamps import compute_digest

if TYPE_CHECKING:
    from mmlabelcheck.engine.check import CheckTask

_PASSING_VARIABLES = ('_', 'OLDPWD', 'SHLVL', *TEMPORARY_FOLDERS)  # They differ for each command.
_PACKAGE_OF_A_TYPE = re.compile(
    r"'(?:type|_scope_)': '(\w+)\.|'(?:default_scope|_scope_)': '(\w+)'"
)


def reuse_or_check(
    request: str, task: CheckTask, project: Project, options: Options
) -> Iterator[Report]:
    """Yield the report of a task. ``request`` is a digest of all that the worker was given."""
    key = _make_key(request, project)
    if key is None:
        yield from task(project, options)
        return
    if saved := _load(key, options.workers or default_workers()):
        yield saved
        return
    is_repeatable = False

    def look_back(evidence: Evidence, report: Report) -> Report:
        nonlocal is_repeatable
        is_repeatable = _has_run_soundly(evidence) and not _has_run_own_code(evidence)
        return report

    with recording_inputs() as inputs:
        (report,) = replace(task, complete=look_back)(project, options)
    yield report
    if is_repeatable:
        with closing(Cache(True)) as cache:
            cache.put([Row(key, '', zlib.compress(dump_plain((inputs, report)), 1))])


def _make_key(request: str, project: Project) -> bytes | None:
    """Return None if the result may rest on more than the key and the files."""
    # With torch, a program or an earlier config may have changed the host, and little is gained.
    if not isinstance(project, OpenMMLabProject) or 'torch' in sys.modules or project.imports:
        return None
    if USER_RULES or list_refusals() or _has_own_modules() or not _is_plain(project.tree):
        return None
    variables = sorted(one for one in os.environ.items() if one[0] not in _PASSING_VARIABLES)
    python = sys.executable, sys.version, sys.flags, sys.path, __file__
    return (
        f'check {compute_digest((request, project.tree, os.getcwd(), python, variables))}'.encode()
    )


def _is_plain(tree: dict[str, Any]) -> bool:
    """Return True for a config without objects, secrets and the names of other packages."""
    try:
        json.dumps(tree)
    except (TypeError, ValueError):
        return False
    imports = (tree.get('custom_imports') or {}).get('imports') or ()
    modules = [imports] if isinstance(imports, str) else list(imports)
    modules += map(''.join, _PACKAGE_OF_A_TYPE.findall(repr(tree)))
    packages = {str(name).partition('.')[0] for name in modules}
    return packages <= {*STOCK_PACKAGES, 'torch'} and not has_secrets(tree)


def _load(key: bytes, workers: int) -> Report | None:
    with closing(Cache(True)) as cache:
        row = cache.get([key]).get(key)
    if row is None:
        return None
    try:
        inputs, report = pickle.loads(zlib.decompress(row.data))
    except Exception:  # Another version of ours has written it.
        return None
    return report if isinstance(inputs, Inputs) and inputs.are_unchanged(workers) else None


def _has_own_modules() -> bool:
    return any(
        name.partition('.')[0] not in (*STOCK_PACKAGES, '__main__', '__mp_main__')
        and not is_library_file(file)
        for name, file in list_module_files().items()
    )


def _has_run_own_code(evidence: Evidence) -> bool:
    """Only the pipeline tells of a method that was edited in a clone of the host."""
    is_edited = any(source.pipeline.custom for source in evidence.setup.sources)
    return is_edited or _has_own_modules() or has_own_code()


def _has_run_soundly(evidence: Evidence) -> bool:
    """A remote file has no stamp, and a failure may pass, as when memory was short."""
    setup, observed = evidence.setup, evidence.observed
    notes = [*setup.not_checked, *select_observations(observed, NotChecked)]
    if TRIALS.failed or select_observations(observed, Crash) or any(one.is_gap for one in notes):
        return False
    storages = [one for s in setup.every_source for one in (s.storage, s.image_loading.storage)]
    if any(s.failure for s in setup.sources) or not all(is_local('', one) for one in storages):
        return False
    return all(
        is_local(str(key), None) and (not result.error or is_missing(result))
        for table in evidence.scanned.results.values()
        for key, result in table.items()
    )
