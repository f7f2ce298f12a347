"""Count labels per class and split, and compute class weights."""

from __future__ import annotations

import argparse
from functools import partial
from typing import Iterator

from mmlabelcheck.cli import options
from mmlabelcheck.cli.terminal import show, show_json, working
from mmlabelcheck.commands.stats import Statistics, statistics
from mmlabelcheck.core.report import ERROR
from mmlabelcheck.core.words import listed
from mmlabelcheck.engine.workplace import open_workplace
from mmlabelcheck.labels.tally import WEIGHT_METHODS
from mmlabelcheck.report.lines import Line, fit_lines
from mmlabelcheck.report.tallies import tally_lines
from mmlabelcheck.report.text import change_lines, summary_lines
from mmlabelcheck.report.verdict import coverage_text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_config(parser)
    parser.add_argument(
        '--weights',
        choices=WEIGHT_METHODS,
        default=WEIGHT_METHODS[0],
        help=f'how the weights are computed; default: {WEIGHT_METHODS[0]}',
    )
    options.add_format(parser)
    options.add_speed(parser)


def execute(arguments: argparse.Namespace) -> int:
    with working() as progress, open_workplace() as workplace:
        subject = options.subject_from(arguments, arguments.config)
        work = partial(statistics, arguments.weights)
        found = workplace.run(subject, work, options.options_from(arguments, progress))
    if arguments.format == 'json':
        show_json(found.to_dict())
    else:
        show(_lines(found))
    return 0


def _lines(found: Statistics) -> Iterator[Line]:
    for split, tally in found.report.tallies.items():
        yield from tally_lines(split, tally, found.weights if split == found.split else ())
        yield Line()
    yield Line(f'class_weight ({found.method}, from {found.split}) = {found.class_weight}', 'bold')
    if found.targets == 'masks':
        yield Line('This loss has one target for each class of an image, so images are counted.')
    if found.patch:
        yield Line('To train with them, set:')
        yield from change_lines(found.patch, found.cfg_options, '  ', found.language)
    elif found.accepted:
        yield Line('The config already has these weights.')
    else:
        yield Line("None of this model's losses accepts class weights.")
    yield Line('; '.join(filter(None, [*found.report.gaps, coverage_text(found.report)])), 'dim')
    if errors := found.report.at(ERROR):
        yield from fit_lines(summary_lines(errors[:3]))
        rules = listed(dict.fromkeys(error.rule for error in errors), 3)
        yield Line(f'Mend this first: `mmlabelcheck check` finds {rules}.', 'bold red')
