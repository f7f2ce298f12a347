"""Check every config that the mmseg and mmdet wheels ship, and fail on a false alarm.

Give the folders of other installed packages, such as that of mmyolo, to check theirs.
"""

from __future__ import annotations

import importlib.util
import sys
import warnings
from collections import Counter
from pathlib import Path
from typing import Sequence

from mmlabelcheck.engine.check import Checker
from mmlabelcheck.engine.options import Options
from mmlabelcheck.engine.workplace import Subject, Workplace

# Where upstream is really wrong, by family or file. A test runs each fault.
KNOWN_FAULTS = {
    'cgnet': {'class-weight-meets-ignore'},
    'pidnet': {'class-weight-meets-ignore'},
    'san': {'class-weight-length', 'classes-differ', 'head-too-small'},
    'ga-fast-rcnn_r50-caffe_fpn_1x_coco.py': {'old-data-section'},
    's2anet-le135_r50_fpn_3x_hrsc.py': {'old-data-section'},
    'bytetrack': {'unknown-type'},
    'faster-rcnn_r50_fpn_1x_voc0712-cocofmt.py': {'unknown-argument'},
    'dsdl': {'missing-argument'},
    'solov2': {'unknown-argument'},
    'fcos_swinb_fpn_8x4_sample1e-3_mstrain_v3det_2x.py': {'unknown-argument'},
    'lvis_v0.5_instance.py': {'labels-not-loaded'},
}


def shipped_configs(packages: Sequence[str] = ()) -> list[Path]:
    specs = filter(None, map(importlib.util.find_spec, ('mmseg', 'mmdet')))
    folders = [Path(one) for one in packages] or [Path(one.origin or '').parent for one in specs]
    roots = [folder.absolute() / '.mim' / 'configs' for folder in folders]
    return [path for root in roots for path in sorted(root.rglob('*.py'))]


def family(path: Path) -> str:
    return path.parts[path.parts.index('.mim') + 2]


def verdict(checker: Checker, path: Path) -> tuple[str, str]:
    """'clean', 'known fault', 'does not load' or 'FALSE ALARM', and the details."""
    try:
        report = checker.report(Subject.from_config(path), Options(config_only=True))
    except ValueError as error:
        if not str(error).startswith('cannot load'):
            raise
        return 'does not load', str(error)
    alarms = [f for f in report.to_dict()['findings'] if f['severity'] != 'info']
    known = KNOWN_FAULTS.get(path.name) or KNOWN_FAULTS.get(family(path), set())
    details = '; '.join(f'{f["rule"]}: {f["message"]}' for f in alarms)
    if {f['rule'] for f in alarms} - known:
        return 'FALSE ALARM', details
    return 'known fault' if alarms else 'clean', details


def main(packages: Sequence[str]) -> int:
    warnings.simplefilter('ignore')
    totals: Counter[str] = Counter()
    checker = Checker(Workplace())  # All configs share one worker.
    for path in shipped_configs(packages):
        try:
            kind, details = verdict(checker, path)
        except Exception as error:
            kind, details = 'CRASH', repr(error)
        totals[kind] += 1
        if details:
            print(f'{kind}: {family(path)}/{path.name}: {details}', flush=True)
    print(f'{sum(totals.values())} configs:', ', '.join(f'{n} {k}' for k, n in totals.items()))
    return int(bool(totals['FALSE ALARM'] or totals['CRASH'] or not totals))


if __name__ == '__main__':
    sys.exit(main(sys.argv[1:]))
