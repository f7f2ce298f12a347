"""Give a config that `init` wrote the labels of a new delivery."""

from __future__ import annotations

import argparse
from functools import partial

from mmlabelcheck.cli import init


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        'config', help='the config that `init` wrote; only the file that it inherits is changed'
    )
    parser.add_argument('--data', metavar='DATA', help='the export, if it now lies elsewhere')
    init.add_reading(parser)
    parser.add_argument(
        '--force', action='store_true', help='replace the generated file although it was edited'
    )


def execute(arguments: argparse.Namespace) -> int:
    from mmlabelcheck.init.update import update

    given = {name: value for name, value in init.select_options(arguments).items() if value}
    run = partial(update, arguments.config, given, arguments.force)
    return init.run_and_show(run, arguments, arguments.config)
