"""Write a small faulty project, show the diagnosis, repair it, and train both."""

from __future__ import annotations

import argparse
import itertools
import os

from mmlabelcheck.cli.terminal import show, working
from mmlabelcheck.core.errors import CannotRun

_FOLDER = 'mmlabelcheck-demo'


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        'folder', nargs='?', metavar='DIR', help=f'a new folder; default: {_FOLDER}'
    )


def _is_free(folder: str) -> bool:
    return not os.path.lexists(folder) or (os.path.isdir(folder) and not os.listdir(folder))


def execute(arguments: argparse.Namespace) -> int:
    from mmlabelcheck.demo import tour

    numbered = (f'{_FOLDER}-{number}' for number in itertools.count(2))
    folder = arguments.folder or next(filter(_is_free, itertools.chain([_FOLDER], numbered)))
    if not _is_free(folder):
        raise CannotRun(f'{folder} is not empty; name a new folder')
    steps = tour(folder)
    while True:
        with working('running the next step'):
            lines = next(steps, None)
        if lines is None:
            return 0
        show(lines)
