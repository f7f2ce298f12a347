"""The output of an earlier `check`, which holds as long as none of its inputs has changed."""

from __future__ import annotations

import json
import os
import sys
import zlib
from contextlib import closing
from typing import Any, Mapping, NamedTuple, Sequence

from mmlabelcheck.core.report import Inputs
from mmlabelcheck.engine.inputs import list_module_files
from mmlabelcheck.report.lines import Line
from mmlabelcheck.scan.cache import Cache, Row
from mmlabelcheck.scan.stamps import compute_digest, stamp_entries, stamp_path
from mmlabelcheck.version import __version__

# A shell or Git sets these anew for each command.
_PASSING_VARIABLES = ('_', 'OLDPWD', 'SHLVL')
_PASSING_PREFIX = 'GIT_'


class Output(NamedTuple):
    """What `check` prints about one config, in both formats."""

    ok: bool
    json: dict[str, Any]
    lines: Sequence[Line]


class Entry(NamedTuple):
    """An output in the cache, with its inputs and the stamp that they had together."""

    files: Sequence[str]
    folders: Sequence[str]
    stamp: str
    output: Output

    def compute_stamp(self) -> str:
        return compute_digest([*map(stamp_path, self.files), *map(stamp_entries, self.folders)])


def make_key(request: Mapping[str, object]) -> bytes:
    """``request`` holds the config and the options."""
    variables = sorted(
        (name, value)
        for name, value in os.environ.items()
        if name not in _PASSING_VARIABLES and not name.startswith(_PASSING_PREFIX)
    )
    python = sys.executable, sys.version, sys.flags, sys.path, __file__, __version__
    return f'check {compute_digest((request, os.getcwd(), python, variables))}'.encode()


def load_output(key: bytes) -> Output | None:
    entry = read_entry(key)
    return entry.output if entry and entry.compute_stamp() == entry.stamp else None


def read_entry(key: bytes) -> Entry | None:
    with closing(Cache(True)) as cache:
        row = cache.get([key]).get(key)
    if row is None:
        return None
    files, folders, (ok, data, lines) = json.loads(zlib.decompress(row.data))
    return Entry(files, folders, row.stamp, Output(ok, data, [Line(*line) for line in lines]))


def save_output(key: bytes, output: Output, inputs: Inputs) -> None:
    # The worker has not imported the modules that have worded the output.
    own = [file for name, file in list_module_files().items() if name.startswith('mmlabelcheck')]
    files = {**{file: stamp_path(file) for file in own}, **inputs.files}
    stamp = compute_digest([*files.values(), *inputs.folders.values()])
    data = json.dumps([list(files), list(inputs.folders), output]).encode()
    with closing(Cache(True)) as cache:
        cache.put([Row(key, stamp, zlib.compress(data, 1))])
