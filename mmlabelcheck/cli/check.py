"""Check a config and all its labels."""

from __future__ import annotations

import argparse

from mmlabelcheck.cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_config(parser)
    parser.add_argument('--config-only', action='store_true', help='read no data')
    parser.add_argument(
        '--deep', action='store_true', help='also decode every image, and run the model on the CPU'
    )
    parser.add_argument(
        '--checkpoint', metavar='FILE', help='also compare the classes of a checkpoint to be tested'
    )
    options.add_reporting(parser)


def execute(arguments: argparse.Namespace) -> int:
    return options.report_on(lambda: options.project_from(arguments), arguments)
