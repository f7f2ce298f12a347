"""The work follows the sample, and not the dataset."""

import json
import os
import pty
import subprocess
import sys
from pathlib import Path

import pytest
from kit import HOOK, classes, stripes, write

from mmlabelcheck import LabelCheckError
from mmlabelcheck.hosts.openmmlab.data.sampling import Sampling


@pytest.mark.parametrize('length', [5000, 40_001, 65_536])
def test_later_starts_list_every_sample(length):
    turns = [Sampling(0.1, 10, turn).positions(length) for turn in range(10)]
    assert set().union(*turns) == set(range(length))
    assert all(len(set(own)) == len(own) < length / 9 for own in turns)
    assert turns[0][0] < length / 10 and turns[0][-1] > length * 0.9


def test_the_hook_lists_a_part_and_comes_to_a_bad_mask_in_time(project, monkeypatch):
    monkeypatch.setattr('mmlabelcheck.plugin.job_check._LISTED_PER_SECOND', 32 / 600)
    monkeypatch.setattr('mmlabelcheck.hosts.openmmlab.data.sampling._FEWEST', 16)
    project.seg(HOOK.format('time_budget=600, check_batches=False'), train=125)
    project.train()
    report = json.loads(Path('work/mmlabelcheck.json').read_text())
    assert report['coverage'] == dict(
        train=dict(checked=32, total=125), val=dict(checked=3, total=3)
    )
    write('data/masks/train/99.png', stripes((0, 1, 9)))
    with pytest.raises(LabelCheckError, match='99.png'):
        for _ in range(4):
            project.train(**{'train_cfg.max_iters': 0})


def test_a_misspelt_name_among_thousands_takes_one_screen(project):
    names = [f'{number * 7919:x}_kind' for number in range(3000)]
    project.coco(classes('0_knid', *names[1:]), 'model = dict(bbox_head=dict(num_classes=3000))')
    for split in ('train', 'val'):
        with project.edit(split) as document:
            document['categories'] = [dict(id=n, name=name) for n, name in enumerate(names, 1)]
    printed = project.run('check config.py').out
    assert "'0_knid'" in printed and len(printed) < 3000


def test_a_terminal_hears_what_is_going_on(project):
    project.seg()
    ours, theirs = pty.openpty()
    command = [sys.executable, '-m', 'mmlabelcheck', 'check', 'config.py']
    with subprocess.Popen(command, stderr=theirs, env={**os.environ, 'TERM': 'xterm'}) as process:
        os.close(theirs)
        seen = b''
        while b'loading the config' not in seen:
            seen += os.read(ours, 4096)  # it raises once the process has ended
        process.kill()
    os.close(ours)
