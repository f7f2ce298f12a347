"""Run `init` and then `check --deep` on tiny data, on one shipped config of each family.

Give the names of families or packages, such as mmdet/yolox or mmseg, to run only those.
"""

from __future__ import annotations

import multiprocessing
import os
import shutil
import sys
import tempfile
import traceback
from pathlib import Path
from typing import Sequence

from deep_sweep import BROKEN, shrunk, smallest_first, sweep, verdict
from sweep import family

from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.demo.shapes import write_export
from mmlabelcheck.engine.options import Options
from mmlabelcheck.init.options import InitOptions
from mmlabelcheck.init.steps import init

_WRONG = ('FALSE ALARM', 'known fault')  # `init` has to mend what a base ships with
# No config repairs these. tests/hosts/test_shipped_configs.py runs both.
_FAULTS_OF_THE_HOST = {
    'ssd': "'SSDHead' object has no attribute 'loss_cls'",
    'dnlnet': 'has been modified by an inplace operation',
}
_TRIED = 4  # configs of a family, until one is not refused


def run_family(paths: Sequence[Path]) -> tuple[str, str]:
    # `init` runs the metric in this process of the pool, and that of V3Det starts processes itself.
    multiprocessing.current_process().daemon = False
    reasons = []
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        write_export(Path('export'), 12)
        for path in [path for path in smallest_first(paths) if path.name not in BROKEN][:_TRIED]:
            shutil.rmtree('new_labels', ignore_errors=True)
            try:
                kind, details = _init_and_check(path)
            except CannotRun as error:
                reasons.append(str(error))
                continue
            except Exception:
                kind, details = 'CRASH', traceback.format_exc()
            return kind, f'{family(path)}/{path.name}: {details}'
    return 'refused', f'{family(paths[0])}: {next(iter(reasons), "it is broken as shipped")}'


def _init_and_check(base: Path) -> tuple[str, str]:
    from mmengine import Config

    done = init(InitOptions('export', 'new.py', str(base)), Options(workers=1, use_cache=False))
    if alarms := done.report.at('error', 'warning'):
        return 'FAULTY', '; '.join(f'{one.rule}: {one.message}' for one in alarms)
    config = Config.fromfile('new.py', import_custom_modules=False).to_dict()
    kind, details = verdict(base, shrunk(config))
    if kind in _WRONG:  # some models need their own size
        kind, details = verdict(base, config)
    fault = _FAULTS_OF_THE_HOST.get(family(base))
    if kind in _WRONG and fault and fault in details:
        return 'clean, but the host fails', details
    return 'FAULTY' if kind in _WRONG else kind, details


if __name__ == '__main__':
    counts = sweep(sys.argv[1:], run_family)
    sys.exit(bool(counts['FAULTY'] or counts['CRASH'] or not counts))
