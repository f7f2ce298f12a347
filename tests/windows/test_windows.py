"""Drive letters, Chinese names and cmd.exe. `make test-windows` runs these tests under Wine."""

import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
from kit import HOOK, both, classes, rules
from PIL import Image

from mmlabelcheck import LabelCheckError
from mmlabelcheck.core.shell import shell

pytestmark = [pytest.mark.windows, pytest.mark.skipif(os.name != 'nt', reason='needs Windows')]


@pytest.fixture
def other_drive():
    if not os.path.isdir('D:\\') or os.getcwd().upper().startswith('D:'):
        pytest.skip('needs a second drive D:')
    with tempfile.TemporaryDirectory(prefix='数据 集 ', dir='D:\\') as folder:
        yield folder


def paste(command):
    """Into cmd.exe."""
    line = re.sub('^mmlabelcheck', lambda _: shell([sys.executable, '-m', 'mmlabelcheck']), command)
    done = subprocess.run(line, shell=True, capture_output=True, text=True, errors='replace')
    assert done.returncode == 0, (command, done.stdout, done.stderr)
    return done.stdout


def test_the_demo():
    shown = paste('mmlabelcheck demo')
    assert 'error[reduce-zero-drops-class]' in shown and 'error[class-order]' in shown


def test_the_printed_conversion_repairs_masks_on_another_drive(project, other_drive, monkeypatch):
    # Under Wine on a busy machine, importing torch takes longer than the hook waits for a fix.
    monkeypatch.setattr('mmlabelcheck.plugin.supervisor._SECONDS_FOR_THE_FIX', 600)
    names = classes('背景', '叶', '茎').replace(
        'metainfo=', f'data_root={other_drive!r}, metainfo='
    )
    project.seg(HOOK.format('time_budget=None'), names, values=(0, 60, 120), root=other_drive)
    with pytest.raises(LabelCheckError, match='grey-levels'):
        project.train()
    (finding,) = json.loads(Path('work/mmlabelcheck.json').read_text())['findings']
    paste(finding['conversions'][0]['fix_command'])
    assert np.unique(Image.open('config_fixed_labels/masks/val/0.png')).tolist() == [0, 1, 2]
    assert len(project.train('config_fixed.py')) == 6
    report = json.loads(Path('work/mmlabelcheck.json').read_text())
    assert report['not_checked'] == [] and report['labels']['val']['classes'][0] == '背景'


def test_printed_options_and_a_fixed_config_on_another_drive(project, other_drive):
    project.seg(both('reduce_zero_label=True'))
    (finding,) = project.check()['findings']
    paste(f'mmlabelcheck check config.py {finding["fixes"][0]["cfg_options"]}')
    fixed = os.path.join(other_drive, '修好.py')
    paste(shell(['mmlabelcheck', 'fix', 'config.py', '-o', fixed]))
    assert rules(project.check(fixed)) == []


def test_init_reads_an_export_on_another_drive(project, other_drive):
    project.seg()
    project.masks(root=other_drive)
    words = ['init', other_drive, '--base', 'config.py', '-o', 'new.py', '--classes', 'a,b,c']
    paste(shell(['mmlabelcheck', *words]))
    assert project.check('new.py')['coverage']['train'] == dict(checked=6, total=6)
