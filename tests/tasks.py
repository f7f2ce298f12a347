"""Small tasks for a worker. Its import of this module is quick."""

import ctypes
import os
import sys
import time

from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.core.observations import SeenSample, Stage
from mmlabelcheck.sandbox.trials import TRIALS, Trial, TrialKey, Trying

KEY = TrialKey('the test')


def describe_itself(progress):
    progress(1, 2)
    print('chatter')
    yield os.getpid(), os.getcwd(), dict(os.environ), 'torch' in sys.modules


def count_to(number, progress):
    yield from range(number)


def echo(value, progress):
    yield value


def refuse(progress):
    yield 'first'
    raise CannotRun('the cause')


def fail_oddly(progress):
    class Local(Exception):
        pass

    raise Local('the cause')


def hang(progress):
    yield os.getpid()
    time.sleep(600)


def crash():
    ctypes.windll.kernel32.ExitProcess(0xC0000005) if os.name == 'nt' else ctypes.string_at(0)


def leave():
    print('last words', flush=True)
    os._exit(7)


def stall():
    time.sleep(600)


def dawdle():
    time.sleep(1)


def devour():
    blocks = []
    while len(blocks) < 100:
        blocks.append(b'x' * 2**24)
        time.sleep(0.02)


def try_out(action, stage, progress):
    """Yields what is known about the trial afterwards."""
    if not TRIALS.find_failure(KEY):
        if stage:
            TRIALS.announce(Trial(KEY, 'train', Trying(Stage[stage], [SeenSample('a.jpg')])))
        action()
    yield TRIALS.find_failure(KEY)
