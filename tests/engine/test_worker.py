"""The worker as a process. Each test starts it as users do."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from functools import partial
from pathlib import Path

import psutil
import pytest
import tasks
from kit import ROOT, is_gone, wait_until

from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.core.observations import Crash, Stage
from mmlabelcheck.engine.worker import parent as worker
from mmlabelcheck.engine.worker.mailbox import Mailbox
from mmlabelcheck.engine.worker.protocol import Limits
from mmlabelcheck.scan.machine import free_memory

pytestmark = [pytest.mark.fresh_worker, pytest.mark.windows]


@pytest.fixture(autouse=True)
def temporary_folder(tmp_path, monkeypatch):
    (tmp_path / '临时').mkdir()
    monkeypatch.setattr(tempfile, 'tempdir', str(tmp_path / '临时'))
    yield
    assert not list((tmp_path / '临时').iterdir())


def run(task, memory_share=0.9, progress=None):
    with closing(worker.Worker(Limits(memory_share))) as own:
        own.submit(task, progress)
        return list(own.results())


def test_it_is_a_fresh_interpreter_without_gpus_and_ranks(monkeypatch, capfd):
    for name, value in dict(CUDA_VISIBLE_DEVICES='0,1', MASTER_PORT='1', OF_THE_JOB='数据').items():
        monkeypatch.setenv(name, value)
    shown = []
    ((pid, folder, variables, has_torch),) = run(
        tasks.describe_itself, progress=lambda *figures: shown.append(figures)
    )
    assert pid != os.getpid() and folder == os.getcwd() and not has_torch
    assert (variables['CUDA_VISIBLE_DEVICES'], variables['OF_THE_JOB']) == ('-1', '数据')
    assert 'MASTER_PORT' not in variables
    assert shown == [(1, 2)] and capfd.readouterr() == ('', '')


def test_results_come_in_order_and_a_reusable_worker_takes_more_tasks():
    with closing(worker.Worker(Limits(0.9), reusable=True)) as own:
        for count in (3, 500):
            own.submit(partial(tasks.count_to, count))
            assert list(own.results()) == list(range(count))


def test_a_result_brings_no_code_of_the_user_back():
    class Own:
        def method(self):
            pass

    method = Own.method
    (value,) = run(partial(tasks.echo, dict(type=Own, size=(1, 2))))
    assert value['size'] == (1, 2) and 'Own' in repr(value['type'])
    assert Own.method is method  # cloudpickle would have replaced it with a copy


def test_half_a_message_is_not_taken(tmp_path):
    Mailbox(tmp_path / 'whole').put('message')
    data, box = (tmp_path / 'whole').read_bytes(), Mailbox(tmp_path / 'growing')
    for size in range(len(data)):
        box.path.write_bytes(data[:size])
        assert box.take() is None
    box.path.write_bytes(data)
    assert (box.take(), box.take()) == ('message', None)


def test_errors_of_the_task_are_raised():
    with pytest.raises(CannotRun, match='the cause'):
        run(tasks.refuse)
    with pytest.raises(RuntimeError, match='Local: the cause'):
        run(tasks.fail_oddly)


def test_the_deadline_holds_and_closing_ends_the_process():
    with closing(worker.Worker(Limits(0.9))) as own:
        own.submit(tasks.hang)
        pid = next(own.results())
        assert list(own.results(until=time.monotonic() + 0.1)) == [] and own.is_busy
        normal = psutil.Process(pid).nice()
        own.move_to_background()
        assert psutil.Process(pid).nice() != normal or normal == 19
    wait_until(lambda: is_gone(pid))


def test_a_crash_in_the_pipeline_becomes_an_observation():
    (crash,) = run(partial(tasks.try_out, tasks.crash, 'PIPELINE'))
    assert isinstance(crash, Crash) and crash.killed and crash.samples[0].path == 'a.jpg'


def test_a_stalled_trial_is_left_out(monkeypatch):
    monkeypatch.setitem(worker._PATIENCE, Stage.PIPELINE, 0.2)
    found = run(partial(tasks.try_out, tasks.stall, 'PIPELINE'))
    assert [one.text for one in found] == ['the test, since the time ran out in the pipeline']


@pytest.mark.slow
def test_a_worker_that_gives_way_to_the_job_gets_more_time(monkeypatch):
    monkeypatch.setitem(worker._PATIENCE, Stage.PIPELINE, 0.6)
    with closing(worker.Worker(Limits(0.9))) as own:
        own.move_to_background()
        own.submit(partial(tasks.try_out, tasks.dawdle, 'PIPELINE'))
        assert list(own.results()) == [None]


@pytest.mark.slow
def test_a_trial_that_takes_too_much_memory_is_left_out():
    found = run(partial(tasks.try_out, tasks.devour, 'MODEL'), memory_share=2**29 / free_memory())
    assert found[0].text == 'the test, since the free memory ran short in building the model'


def test_nobody_waits_for_a_dead_worker():
    with pytest.raises(worker.WorkerEnded, match=r'exit status 7 \(last words\)'):
        run(partial(tasks.try_out, tasks.leave, None))


PARENT = """
import pathlib, time, tasks
from mmlabelcheck.engine.worker.parent import Worker
from mmlabelcheck.engine.worker.protocol import Limits

own = Worker(Limits(0.9))
own.submit(tasks.hang)
pathlib.Path('pid.txt').write_text(f'{next(own.results())} ')
time.sleep(600)
"""


def test_it_ends_when_its_parent_is_killed():
    path = os.pathsep.join([str(ROOT), str(ROOT / 'tests')])
    variables = {**os.environ, 'PYTHONPATH': path, 'TMPDIR': tempfile.tempdir}
    with subprocess.Popen([sys.executable, '-c', PARENT], env=variables) as parent:
        try:
            wait_until(lambda: Path('pid.txt').exists() and Path('pid.txt').read_text())
        finally:
            parent.kill()
        wait_until(lambda: is_gone(int(Path('pid.txt').read_text())))
