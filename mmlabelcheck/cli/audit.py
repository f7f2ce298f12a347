"""Use a trained model to find wrong labels, and to explain a bad score."""

from __future__ import annotations

import argparse
import os

from mmlabelcheck.cli import options
from mmlabelcheck.cli.terminal import show, show_json, working
from mmlabelcheck.engine.ranks import join_ranks


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('config', help='the config that the model was trained with')
    parser.add_argument('checkpoint', help='its weights')
    options.add_loading(parser)
    options.add_format(parser)
    parser.add_argument('--html', metavar='FILE', help='write a page on which to review suspects')
    parser.add_argument('--csv', metavar='FILE', help='write all suspects for a spreadsheet')
    parser.add_argument('--coco', metavar='FILE', help='write suspect images for a labelling tool')
    parser.add_argument(
        '--top',
        type=options.positive,
        default=100,
        metavar='N',
        help='the number of suspects for --html and --coco; default: 100',
    )
    parser.add_argument(
        '--device',
        help='where the model runs, such as cpu or cuda:1; default: a GPU if there is one',
    )
    parser.add_argument(
        '--max-samples',
        type=options.positive,
        metavar='N',
        help='audit only so many images of each split',
    )
    parser.add_argument('--strict', action='store_true', help='exit with 1 on warnings too')
    options.add_ignore(parser)


def execute(arguments: argparse.Namespace) -> int:
    from mmlabelcheck.auditing import command as audit  # `--help` starts faster without it.
    from mmlabelcheck.auditing.report.result import lay_out_audit

    outputs = audit.Outputs(arguments.html, arguments.csv, arguments.coco, arguments.top)
    with working('loading the model, and trying it on a few images') as progress:
        project = audit.open_trained_project(
            arguments.config, arguments.checkpoint, arguments.cfg_options, arguments.imports
        )
        wanted = options.options_from(arguments, progress)
        # Only torchrun sets this variable, while a cluster may set RANK for a single process too.
        ranks = join_ranks('pytorch' if 'TORCHELASTIC_RUN_ID' in os.environ else 'none')
        report, notes = audit.run_audit(project, wanted, arguments.device, outputs, ranks)
    if report is None:
        return 0
    if arguments.format == 'json':
        show_json(report.to_dict())
    else:
        if report.suspects and not arguments.html:
            notes.append('to see the suspects, add --html audit.html')
        show(lay_out_audit(report, notes))
    return int(not report.ok)
