import logging
import os
import signal
import time

import pytest

from mmlabelcheck.observe import child
from mmlabelcheck.observe.child import Child, Killed, Overdue


def is_gone(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return True
    return False


@pytest.mark.parametrize('can_fork', [True, False])
def test_results_and_replies(monkeypatch, can_fork):
    monkeypatch.setattr(child, 'CAN_FORK', can_fork)

    def work():
        reply = yield os.getpid()
        yield reply * 2
        yield 'last'

    with Child(work) as own:
        assert (own.next(None) != os.getpid()) == can_fork
        assert own.next(None, 21) == 42
        assert list(own.results(None)) == ['last']


def test_a_stalled_child_is_given_up():
    def work():
        yield os.getpid()
        signal.pause()

    with Child(work) as own:
        pid = own.next(None)
        with pytest.raises(Overdue):
            own.next(time.monotonic() + 0.05)
    while not is_gone(pid):  # a child that was never killed would wait here for its alarm
        time.sleep(0.01)


@pytest.mark.parametrize('number, by_itself', [(signal.SIGSEGV, True), (signal.SIGKILL, False)])
def test_a_signal_ends_only_the_child(number, by_itself):
    def work():
        yield os.kill(os.getpid(), number)

    with Child(work) as own, pytest.raises(Killed, match=number.name) as ending:
        own.next(None)
    assert ending.value.by_itself == by_itself


def test_an_error_that_cannot_be_pickled_keeps_its_text():
    class Local(Exception):
        pass

    def work():
        yield 1
        raise Local('the cause')

    with Child(work) as own, pytest.raises(RuntimeError, match='Local: the cause'):
        list(own.results(None))


def test_the_child_writes_neither_to_the_terminal_nor_to_the_log(capfd, tmp_path):
    from mmengine.logging import MMLogger

    logger = MMLogger('quiet', log_file=str(tmp_path / 'job.log'))
    logger.info('from the job')

    def work():
        logger.info('from the child')
        logging.getLogger().error('from the child')
        print('from the child', flush=True)
        yield os.write(2, b'from the child')

    with Child(work) as own:
        own.next(None)
    written = ''.join(capfd.readouterr()) + (tmp_path / 'job.log').read_text()
    assert 'from the job' in written and 'from the child' not in written


def test_a_child_that_hangs_at_its_start_is_started_again(monkeypatch, tmp_path):
    def hang_once():
        if not (tmp_path / 'hung').exists():
            (tmp_path / 'hung').touch()
            signal.pause()

    def work():
        yield 'result'

    monkeypatch.setattr(child, 'try_opencv', hang_once)
    monkeypatch.setattr(child, '_SECONDS_TO_START', 2)
    with Child(work) as own:
        assert own.next(time.monotonic() + 60) == 'result'
