"""Real workers, forked from a server that has imported the hosts and has never run a test."""

import functools
import multiprocessing
import os
from unittest import mock

from mmlabelcheck.engine.worker import main

IS_POSSIBLE = 'forkserver' in multiprocessing.get_all_start_methods()


@functools.lru_cache(maxsize=None)
def server():
    from multiprocessing import forkserver

    context = multiprocessing.get_context('forkserver')
    context.set_forkserver_preload(['warm', 'warm_imports'])
    path = os.pathsep.join([os.path.dirname(__file__), os.environ.get('PYTHONPATH', '')])
    with mock.patch.dict(os.environ, PYTHONPATH=path.rstrip(os.pathsep), CUDA_VISIBLE_DEVICES='-1'):
        forkserver.ensure_running()
    return context


def serve(orders, output, *arguments):
    os.dup2(orders.fileno(), 0)
    with open(output, 'wb') as file:
        for descriptor in (1, 2):
            os.dup2(file.fileno(), descriptor)
    multiprocessing.set_start_method(None, force=True)  # as in a fresh interpreter
    main.main(*arguments)


class WarmInterpreter:
    """It offers what a Worker uses of subprocess.Popen."""

    def __init__(self, folder, output):
        reader, writer = multiprocessing.Pipe(duplex=False)
        self.process = server().Process(target=serve, args=(reader, output, folder, os.getpid()))
        with reader, writer:
            self.process.start()
            self.stdin = os.fdopen(os.dup(writer.fileno()), 'wb', 0)
        self.pid = self.process.pid

    def poll(self):
        self.returncode = self.process.exitcode
        return self.returncode

    def wait(self, seconds):
        self.process.join(seconds)
