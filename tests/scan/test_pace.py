"""The choice between one thread and all."""

import threading

import pytest

from mmlabelcheck.scan import workers
from mmlabelcheck.scan.pace import Moment, Pace


def share_with_one_thread(of_one, of_all, cpu_seconds):
    """Over 20 seconds. The first two are files per second, and the last is for one file."""
    now = Moment(0, 0, 0)
    pace, choices = Pace(now), []
    for _ in range(200):
        files = (of_one if pace.one_thread else of_all) // 10
        now = Moment(now.seconds + 0.1, now.cpu_seconds + files * cpu_seconds, now.files + files)
        pace.update(now)
        choices.append(pace.one_thread)
    return sum(choices) / len(choices)


def test_small_files_in_memory_get_one_thread():
    assert share_with_one_thread(of_one=13_000, of_all=8_000, cpu_seconds=0.0001) == 1


def test_on_slow_storage_little_time_goes_into_trials():
    assert 0 < share_with_one_thread(of_one=200, of_all=3_000, cpu_seconds=0.0001) < 0.05


def test_large_files_get_no_trial():
    assert share_with_one_thread(of_one=2_000, of_all=3_700, cpu_seconds=0.0005) == 0


def test_a_read_that_hangs_brings_the_others_back():
    pace = Pace(Moment(0, 0, 0))
    pace.update(Moment(0.1, 0.1, 1000))
    assert pace.one_thread
    pace.update(Moment(0.2, 0.1, 1000))
    assert not pace.one_thread


@pytest.mark.parametrize('fails', [False, True])
def test_paused_threads_lose_no_work_and_end(monkeypatch, fails):
    class AlwaysOne(Pace):
        def update(self, now):
            self.one_thread = True

    monkeypatch.setattr(workers, 'Pace', AlwaysOne)
    ticks, second_tick, done, threads = [], threading.Event(), [], set()

    def tick():
        ticks.append(None)
        if len(ticks) == 2:
            second_tick.set()

    def work(batch, stop):
        threads.add(threading.current_thread())
        second_tick.wait()
        done.append(batch)
        if fails and batch == 50:
            raise OSError('the disk is gone')

    if fails:
        with pytest.raises(OSError, match='the disk is gone'):
            workers.run_batches(range(100), work, 4, tick)
    else:
        workers.run_batches(range(100), work, 4, tick)
    for thread in threads:
        thread.join(60)
        assert not thread.is_alive()
    assert sorted(done) == list(range(len(done))) and len(done) >= (51 if fails else 100)


def test_one_collection_of_garbage_leaves_the_others_paused():
    pace = Pace(Moment(0, 0, 0))
    pace.update(Moment(0.1, 0.1, 1000))
    pace.update(Moment(0.2, 0.2, 1100))
    assert pace.one_thread
    pace.update(Moment(0.3, 0.3, 1200))
    assert not pace.one_thread
