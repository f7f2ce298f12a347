"""Whoever follows our first advice trains the true labels, or is asked and can choose them.

DRAWS=2000 in the environment gives more draws, and pytest's -rP shows their counts.
"""

import os
import shutil
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from kit import both, heads, write
from stored_masks import FILES, draw

from mmlabelcheck.cli import _parser
from mmlabelcheck.cli.init import select_options
from mmlabelcheck.commands.fix.repairs import Repairs, list_choices
from mmlabelcheck.core.errors import CannotRun, OpenChoice
from mmlabelcheck.engine.options import Options
from mmlabelcheck.engine.plan import Depth, Plan
from mmlabelcheck.engine.run import finish_check
from mmlabelcheck.engine.variant import Variant
from mmlabelcheck.formats.common.export_folder import ExportFolder
from mmlabelcheck.formats.recognition import find_export
from mmlabelcheck.hosts.registry import open_project
from mmlabelcheck.init.conversion import make_labels
from mmlabelcheck.init.options import Earlier, InitOptions
from mmlabelcheck.init.output_folder import OutputFolder
from mmlabelcheck.scan.scanner import Scanner

FIRST, DRAWS, PARTS = int(os.environ.get('FIRST', 0)), int(os.environ.get('DRAWS', 48)), 4
FILES_ONLY = Plan(Depth.FILES)
RIGHT = ('true labels', 'asked', 'asked for the order of colours')
MOST_QUESTIONS = 3


def load(datasets, names, void=255):
    """Return the labels that the host's own dataset and loader give, by the name of the image."""
    from mmseg.datasets import BaseSegDataset, LoadAnnotations

    labels = {}
    for dataset in datasets:
        arguments = {key: value for key, value in dataset.items() if key != 'type'}
        for sample in BaseSegDataset(**dict(arguments, pipeline=[LoadAnnotations()])):
            path, mask = Path(sample['img_path']), sample['gt_seg_map']
            # A class that the user has not named is wrong, wherever it stands.
            trained = list(arguments['metainfo']['classes'])
            table = np.array([names.index(n) if n in names else 99 for n in trained] + [98] * 256)
            table[void] = 255
            labels[f'{path.parent.name}/{path.stem}'] = (
                table[mask] if mask.ndim == 2 else mask[..., 0] * 0
            )
    return labels


def follow_fix(drawn, project, choices):
    """Return the labels that train, or else the answers to the question that is open."""
    shutil.rmtree('labels', ignore_errors=True)
    variant = Variant.open(project, Options(workers=1, use_cache=False))
    repairs = Repairs(variant, FILES_ONLY, choices, 'labels')
    repairs.run()
    findings = finish_check(repairs.variant, FILES_ONLY).report().alarms
    stops = [one for one in findings if one.severity == 'error' or list_choices(one)]
    if stops:
        return [[name] for name in list_choices(stops[0]) if name not in choices]
    root = project.root(repairs.patch)
    void = root['model']['decode_head'].get('ignore_index', 255)
    return load([root[f'{s}_dataloader'].get('dataset') for s in FILES], drawn.names, void)


def follow_init(drawn, project, words):
    shutil.rmtree('labels', ignore_errors=True)
    named = [] if drawn.palette else ['--classes', ','.join(drawn.names)]
    given = _parser(['init']).parse_args(['init', 'x', '-o', 'new.py', *named, *words])
    output = OutputFolder('x', 'labels', 0.2, Scanner(1, False), lambda *_: None, Earlier())
    export = find_export(ExportFolder('x'), 'masks')
    try:
        data = make_labels(export, 'masks', InitOptions(**select_options(given)), output)
    except OpenChoice as choice:
        return [list(words) for words, _ in choice.answers]
    except CannotRun:
        return []
    datasets = [
        dict(
            data_prefix=dict(img_path=one.images, seg_map_path=one.labels),
            metainfo=dict(classes=data.names),
            reduce_zero_label=data.reduce_zero,
        )
        for one in data.datasets.values()
    ]
    return load(datasets, drawn.names, data.void)


def judge(drawn, follow):
    """Try the first advice, and then each answer to its questions."""
    waiting, best = [[]], 'no true option'
    for answers in waiting:
        result = follow(answers)
        if isinstance(result, list):
            waiting += [answers + one for one in result if len(answers) < 2 * MOST_QUESTIONS]
        elif drawn.is_trained_by(result):
            return 'asked' if answers else 'true labels'
        elif not answers:
            return 'wrong labels'
        elif drawn.way == 'any colours' and drawn.is_trained_by(result, in_any_order=True):
            best = 'asked for the order of colours'
    return best


@pytest.mark.mostly_slow
@pytest.mark.parametrize('part', range(PARTS))
@pytest.mark.parametrize('follow', [follow_fix, follow_init])
def test_the_true_labels_train_or_are_an_option(project, follow, part):
    counts, failures = Counter(), []
    for seed in range(FIRST + part, FIRST + DRAWS, PARTS):
        shutil.rmtree('x', ignore_errors=True)
        drawn = draw(seed)
        palette = f', palette={drawn.palette}' if drawn.palette else ''
        data = f"data_root='x', metainfo=dict(classes={drawn.names}{palette})"
        project.config('segmentation', both(data), heads(f'num_classes={len(drawn.names)}'))
        if drawn.palette:
            rows = [f'{name},{r},{g},{b}' for name, (r, g, b) in zip(drawn.names, drawn.palette)]
            write('x/class_dict.csv', '\n'.join(['name,r,g,b', *rows]))
        opened = open_project('config.py') if follow is follow_fix else None
        verdict = judge(drawn, partial(follow, drawn, opened))
        counts[verdict] += 1
        if verdict not in RIGHT:
            failures.append(f'{seed}: {verdict}: {len(drawn.names)}, {drawn.way}, {drawn.traits}')
    print(follow.__name__, dict(counts), *failures, sep='\n')
    assert failures == []
