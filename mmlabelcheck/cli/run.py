"""Run any PyTorch script under the loss guard."""

from __future__ import annotations

import argparse
import importlib.util
import os
import runpy
import sys

from mmlabelcheck.core.errors import CannotRun


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('script', help='the training script')
    parser.add_argument(
        'arguments', nargs=argparse.REMAINDER, metavar='ARGS', help='its own arguments'
    )


def has_torch() -> bool:
    return importlib.util.find_spec('torch') is not None


def execute(arguments: argparse.Namespace) -> int:
    if not os.path.isfile(arguments.script):
        raise CannotRun(f'{arguments.script} is not a file')
    if not has_torch():
        raise CannotRun('the loss guard needs PyTorch: pip install torch')
    from mmlabelcheck.probe.loss_guard import guard

    sys.argv = [arguments.script, *arguments.arguments]
    sys.path[0] = os.path.dirname(os.path.realpath(arguments.script))
    with guard():
        runpy.run_path(arguments.script, run_name='__main__')
    return 0
