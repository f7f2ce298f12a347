"""Write a small faulty project, show the diagnosis, repair it, and train both."""

from __future__ import annotations

import argparse
import itertools
import os

from mmlabelcheck.cli.terminal import show, working
from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.report.lines import Line

_FOLDER = 'mmlabelcheck-demo'


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        'folder', nargs='?', metavar='DIR', help=f'a new folder; default: {_FOLDER}'
    )
    parser.add_argument(
        '--tutorial', action='store_true', help='only write the files that the tutorial starts with'
    )


def _is_free(folder: str) -> bool:
    return not os.path.lexists(folder) or (os.path.isdir(folder) and not os.listdir(folder))


def execute(arguments: argparse.Namespace) -> int:
    from mmlabelcheck.demo import tour, write_tutorial

    numbered = (f'{_FOLDER}-{number}' for number in itertools.count(2))
    folder = arguments.folder or next(filter(_is_free, itertools.chain([_FOLDER], numbered)))
    if not _is_free(folder):
        raise CannotRun(f'{folder} is not empty; name a new folder')
    if arguments.tutorial:
        write_tutorial(folder)
        show([Line(f'wrote export, base.py and train.py to {folder}')])
        return 0
    steps = tour(folder)
    while True:
        with working('running the next step'):
            lines = next(steps, None)
        if lines is None:
            return 0
        show(lines)
