"""Two gloo ranks on loopback."""

import json
import os
import socket
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
import trained
from kit import HOOK, both, stripes, write

pytestmark = pytest.mark.slow

# A gloo thread that frees a tensor while Python shuts down aborts or hangs the process, also
# without this package. So the script leaves after its last exit handler, before that shutdown.
TRAIN = """
import atexit, os, sys

@atexit.register
def leave():
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(1 if hasattr(sys, 'last_value') else 0)

import torch.distributed
from mmlabelcheck.hosts.openmmlab.runtime.intrusions import allow_missing_operators
allow_missing_operators()
from mmengine import Config
from mmengine.runner import Runner

if os.environ['RANK'] == sys.argv[1]:
    from mmlabelcheck.plugin import job_worker

    job_worker.open_job = lambda *arguments: 1 / 0
torch.distributed.init_process_group('gloo')
config = Config.fromfile('config.py')
config.launcher = 'pytorch'
config.model_wrapper_cfg = dict(
    type='MMDistributedDataParallel', device_ids=None, find_unused_parameters=True)
runner = Runner.from_cfg(config)
runner.train()
print('trained')
"""


def two_ranks(*words, names=('RANK', 'WORLD_SIZE'), **variables):
    with socket.socket() as probe:
        probe.bind(('127.0.0.1', 0))
        port = probe.getsockname()[1]
    shared = {**os.environ, 'MASTER_ADDR': '127.0.0.1', 'MASTER_PORT': str(port), **variables}
    shared['GLOO_SOCKET_IFNAME'] = 'lo' if sys.platform == 'linux' else 'lo0'
    ranks = []
    for rank in '01':
        with open(f'out-{rank}', 'w') as out, open(f'err-{rank}', 'w') as err:
            own = {name: value.replace('{rank}', rank) for name, value in shared.items()}
            own.update({names[0]: rank, names[1]: '2', 'LOCAL_RANK': rank})
            ranks.append(
                subprocess.Popen([sys.executable, *words], env=own, stdout=out, stderr=err)
            )
    try:
        return [process.wait(180) for process in ranks]
    finally:
        for process in ranks:
            process.kill()


def text(name):
    return Path(name).read_text()


@pytest.fixture
def job(project):
    project.seg(HOOK.format('cache=False, time_budget=None'))
    write('train.py', TRAIN)


def test_ranks_share_one_verdict_and_stop_together(job):
    write('data/masks/train/4.png', stripes((0, 77)))
    assert two_ranks('train.py', 'none') == [1, 1]
    assert all('LabelCheckError' in text(f'err-{rank}') for rank in '01')
    for rank in '01':
        assert text(f'err-{rank}').count('error[label-out-of-range]') == 1
        assert 'data/masks/train/4.png' in text(f'err-{rank}')
    assert ['mmlabelcheck convert' in text(f'err-{rank}') for rank in '01'] == [True, False]


SLOW_LEADER = """
import os, time
from mmlabelcheck.cli import main, options

def slowly(give):
    return lambda *arguments: time.sleep(3) or give(*arguments)

options.show_json = slowly(options.show_json)
main(['check', 'config.py', '--format', 'json', '--launcher', 'pytorch'])
if os.environ['RANK'] == '1':
    open('seen-by-1', 'w').write(open('out-0').read())
"""


def test_no_rank_ends_before_the_report_is_out(job):
    """The launcher would kill the leader."""
    write('check.py', SLOW_LEADER)
    assert two_ranks('check.py') == [0, 0], text('err-0')
    assert json.loads(text('seen-by-1'))['coverage']['train']['checked'] == 6


def test_a_bug_on_the_leader_hangs_no_other_rank(job):
    assert two_ranks('train.py', '0', MMLABELCHECK_DEBUG='') == [0, 0], text('err-0')
    assert 'ZeroDivisionError' in text('out-0')


def test_a_late_error_stops_every_rank(project):
    options = 'time_budget=0, check_batches=False'
    project.seg(HOOK.format(options), 'train_cfg = dict(max_iters=99999, val_interval=99999)')
    write('data/masks/val/1.png', stripes((0, 77)))
    write('train.py', TRAIN)
    assert two_ranks('train.py', 'none') == [1, 1]
    assert 'the check goes on' in text('out-0')
    assert all('data/masks/val/1.png' in text(f'err-{rank}') for rank in '01')


@pytest.mark.parametrize(
    'launcher, names',
    [('pytorch', ('RANK', 'WORLD_SIZE')), ('slurm', ('SLURM_PROCID', 'SLURM_NTASKS'))],
)
def test_check_with_a_launcher(job, launcher, names):
    write('data/masks/train/4.png', stripes((0, 77)))
    words = ['-m', 'mmlabelcheck', 'check', 'config.py', '--format', 'json', '--launcher', launcher]
    assert two_ranks(*words, names=names, MMLABELCHECK_CACHE_DIR='cache-{rank}') == [1, 1]
    with closing(sqlite3.connect(next(Path('cache-0').iterdir()))) as cache:
        # The first rank also reads two masks again, for the shapes of their values.
        assert cache.execute('SELECT count(*) FROM results').fetchone() == (18 + 2,)
    with closing(sqlite3.connect(next(Path('cache-1').iterdir()))) as cache:
        assert cache.execute('SELECT count(*) FROM results').fetchone() == (0,)
    assert json.loads(text('out-0'))['coverage']['train']['checked'] == 6
    assert text('out-1') == ''


TWO_CHECKS = """
import torch.distributed, mmlabelcheck
from mmlabelcheck.engine import launchers

launchers._CHUNK = 100
for _ in range(2):
    assert mmlabelcheck.check('config.py', launcher='pytorch').coverage['train'].checked == 6
    assert not torch.distributed.is_initialized()
"""


def test_checks_need_no_process_group(job):
    """Its threads can abort or hang a program that ends soon after."""
    write('check.py', TWO_CHECKS)
    assert two_ranks('check.py') == [0, 0], text('err-0')


WAITING_DATASET = """
    from mmengine.dist import barrier
    from mmseg.datasets import BaseSegDataset

    @DATASETS.register_module()
    class Waiting(BaseSegDataset):
        def __init__(self, **arguments):
            barrier()
            super().__init__(**arguments)
"""
WEIGHTS = """
import hashlib, pickle
weights = [value.tolist() for value in runner.model.state_dict().values()]
print('result', hashlib.sha256(pickle.dumps(weights)).hexdigest(), runner.val()['mIoU'])
"""


def test_results_of_two_ranks_are_identical_although_their_dataset_has_a_barrier(project):
    write('train.py', TRAIN + WEIGHTS)
    results = []
    for hook in ('', HOOK.format('time_budget=None').splitlines()[-1]):
        project.seg(project.module(WAITING_DATASET), both("type='Waiting'"), hook)
        assert two_ranks('train.py', 'none') == [0, 0], text('err-0')
        results.append([text(f'out-{rank}').splitlines()[-1] for rank in '01'])
    assert results[0] == results[1] and results[0][0].startswith('result')
    assert json.loads(text('work/mmlabelcheck.json'))['not_checked'] == []


def test_the_validations_of_all_ranks_are_judged_together(project):
    """Neither rank has enough images alone, and the one that fills the ranks is not counted."""
    trained.write_squares(splits=dict(train=24, val=3))
    trained.edit_masks('val/*', trained.exchange)
    project.config('segmentation', trained.SEGMENTOR, HOOK.format('use_model=False'))
    write('train.py', TRAIN)
    assert two_ranks('train.py', 'none') == [0, 0], text('err-0')
    assert [text(f'out-{rank}').count('warning[ids-exchanged]') for rank in '01'] == [1, 0]
    assert 'This rests on 3 images' in text('out-0')
