"""Find wrong labels, before training or with a trained model, and explain a bad score."""

from __future__ import annotations

import argparse
import os

from mmlabelcheck.cli import options
from mmlabelcheck.cli.terminal import show, show_json, working
from mmlabelcheck.core.sources import SPLITS
from mmlabelcheck.engine.ranks import join_ranks

_OPENING = ('cfg_options', 'imports', 'trainer', 'root', 'model_cfg')


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_config(parser, text='the config that you train with, or the folder of an export')
    checkpoint = parser.add_argument(
        'checkpoint',
        metavar='[checkpoint]',
        help='trained weights; without them, a frozen backbone predicts',
    )
    checkpoint.required = False  # With nargs='?', it could not follow an option.
    parser.add_argument(
        '--backbone', metavar='FILE', help='the weights of DINOv2, so that nothing is downloaded'
    )
    parser.add_argument(
        '--split',
        action='append',
        default=[],
        choices=SPLITS,
        help='audit this split; this may be repeated; default: train and val',
    )
    parser.add_argument(
        '--only',
        action='append',
        default=[],
        metavar='PATTERN',
        help="audit only files or folders of this name, such as 'batch2*'; this may be repeated",
    )
    parser.add_argument(
        '--reviewed',
        metavar='FILE',
        help='a saved review: leave out what is fine, and give --coco only the confirmed faults',
    )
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
    options.add_strict(parser)
    options.add_ignore(parser)
    options.add_no_cache(parser)


def execute(arguments: argparse.Namespace) -> int:
    from mmlabelcheck.auditing import command as audit  # `--help` starts faster without it.
    from mmlabelcheck.auditing.aim import Aim
    from mmlabelcheck.auditing.files import Outputs
    from mmlabelcheck.auditing.report.result import lay_out_audit

    outputs = Outputs(arguments.html, arguments.csv, arguments.coco, arguments.top)
    request = audit.Request(
        arguments.config,
        {name: vars(arguments)[name] for name in _OPENING},
        Aim(arguments.split, arguments.only),
        arguments.checkpoint,
        arguments.backbone,
        arguments.device,
        arguments.reviewed,
    )
    with working('loading the labels and the model') as progress:
        wanted = options.options_from(arguments, progress)
        # Only torchrun sets this variable, while a cluster may set RANK for a single process too.
        ranks = join_ranks('pytorch' if 'TORCHELASTIC_RUN_ID' in os.environ else 'none')
        report, notes = audit.run_audit(request, wanted, outputs, ranks)
    if report is None:
        return 0
    if arguments.format == 'json':
        show_json(report.to_dict())
    else:
        if report.suspects and not arguments.html:
            notes.append('to see the suspects, add --html audit.html')
        show(lay_out_audit(report, notes))
    return int(not report.ok)
