"""Make one mistake in a shipped config, and see whether `check --deep` names and repairs it.

A mutant counts only if its job then crashes. Half of them inherit from the valid config, and half
are one flat file. Each seed gives other mutants.
"""

from __future__ import annotations

import argparse
import importlib
import multiprocessing
import os
import shlex
import sys
import tempfile
import warnings
from collections import Counter
from pathlib import Path
from random import Random
from typing import Any, Sequence

from deep_sweep import datasets, shrunk
from mistakes import MISTAKES, Patch, list_keys
from tiny_data import write_data

import mmlabelcheck
from mmlabelcheck import cli
from mmlabelcheck.commands.fix.child_config import Change, child_config, literal
from mmlabelcheck.core.keys import Tree, apply_patch, is_within, lookup

BASES = (
    'mmseg/deeplabv3plus/deeplabv3plus_r18-d8_4xb4-80k_potsdam-512x512.py',
    'mmdet/fcos/fcos_r50-caffe_fpn_gn-head_1x_coco.py',
    'mmseg/bisenetv2/bisenetv2_fcn_4xb4-160k_cityscapes-1024x1024.py',
    'mmdet/yolox/yolox_nano_8xb8-300e_coco.py',
    'mmseg/fastscnn/fast_scnn_8xb4-160k_cityscapes-512x1024.py',
    'mmdet/detr/detr_r18_8xb2-500e_coco.py',
)
SECTIONS = (
    ['model'],
    ['train_dataloader', 'val_dataloader'],
    ['val_evaluator', 'optim_wrapper', 'param_scheduler', 'train_cfg', 'default_hooks'],
)
HARMS = ('all-clear', 'bad fix', 'false alarm')
AIMS = {'named': 0.9, 'repaired': 0.7}
SECONDS_FOR_A_JOB = 90


def make_valid_job(base: str) -> Tree:
    """Write its data, and return a config that trains for two steps and validates once."""
    from mmengine import Config

    package, _, name = base.partition('/')
    folder = Path(importlib.import_module(package).__path__[0], '.mim', 'configs')
    config = shrunk(Config.fromfile(folder / name).to_dict())
    for dataset in datasets(config):
        write_data(dataset, config['default_scope'])
    patch: Patch = dict.fromkeys(['test_dataloader', 'test_evaluator', 'test_cfg'])
    for key in list_keys(config['model'], 'model'):
        if any(is_within(key, emptied) for emptied in patch):
            continue
        if key.endswith(('.init_cfg', '.pretrained', '.batch_augments')):
            patch[key] = None
        elif lookup(config, key) == 'SyncBN':
            patch[key] = 'BN'
    for split in ('train', 'val'):
        patch[f'{split}_dataloader.num_workers'] = 0
        patch[f'{split}_dataloader.persistent_workers'] = False
    patch['train_dataloader.batch_size'] = 2
    patch['optim_wrapper.type'] = 'OptimWrapper'
    patch['work_dir'] = 'work'
    patch['train_cfg'] = dict(type='IterBasedTrainLoop', max_iters=2, val_interval=2)
    if config['default_scope'] == 'mmdet':
        patch['train_cfg'] = dict(type='EpochBasedTrainLoop', max_epochs=1, val_interval=1)
    return apply_patch(config, patch)


def write_flat(config: Tree, path: str) -> None:
    Path(path).write_text(''.join(f'{name} = {literal(one)}\n' for name, one in config.items()))


def run_job(path: str) -> None:
    from mmengine import Config
    from mmengine.runner import Runner

    with open(f'{path}.log', 'w') as log:
        for descriptor in (1, 2):
            os.dup2(log.fileno(), descriptor)
    Runner.from_cfg(Config.fromfile(path)).train()


def find_exit_status(path: str) -> int | None:
    """Return that of the real job, or None if it does not end."""
    job = multiprocessing.get_context('fork').Process(target=run_job, args=[path])
    job.start()
    job.join(SECONDS_FOR_A_JOB)
    status = job.exitcode
    job.kill()
    for weights in Path('work').glob('*.pth'):
        weights.unlink()
    return status


def choose_mistake(config: Tree, random: Random) -> tuple[str, Patch]:
    while True:
        mistake, names = random.choice(MISTAKES), random.choice(SECTIONS)
        keys = [key for name in names for key in list_keys(config.get(name), name)]
        for key in random.sample(keys, len(keys)):
            if patch := mistake(config, key, random):
                return mistake.__name__, patch


def judge(patch: Patch, crashes: bool) -> list[str]:
    """Return the marks of config.py. It is named if the first error or its fix points at it."""
    try:
        report = mmlabelcheck.check('config.py', deep=True, no_cache=True).to_dict()
    except ValueError as refusal:
        return ['named'] if crashes and any(key in str(refusal) for key in patch) else ['refused']
    errors = [one for one in report['findings'] if one['severity'] == 'error']
    if not crashes:
        return ['false alarm'] if any(claims_a_crash(one['rule']) for one in errors) else []
    if not errors:
        return ['not checked' if report['gaps'] else 'all-clear']
    fix: dict[str, Any] = next(iter(errors[0]['fixes']), dict(set={}, unset=[], edits=[]))
    changed = [*fix['set'], *fix['unset'], *(edit['key'] for edit in fix['edits'])]
    shown = [*(one['key'] for one in errors[0]['config'][:2]), *changed]
    marks = ['named'] if any(is_within(key, place) for key in shown for place in patch) else []
    if changed:
        cli.main([*shlex.split(fix['command'])[1:], '--no-cache'])
        if not os.path.exists('config_fixed.py') or find_exit_status('config_fixed.py') != 0:
            marks += ['bad fix'] if fix['tested'] else []
        elif marks:
            marks.append('repaired')
    return marks


def claims_a_crash(rule: str) -> bool:
    return rule.endswith(('-fails', '-failed', '-argument', 'unknown-type'))


def try_mutant(seed: int, number: int, wants_valid: bool) -> tuple[list[str], str]:
    """Return its marks, of which the first says what its job does, and a line about it."""
    random, base = Random(f'{seed} {number}'), BASES[number % len(BASES)]
    valid = make_valid_job(base)
    write_flat(valid, 'valid.py')
    if number < len(BASES) and find_exit_status('valid.py') != 0:
        raise SystemExit(f'{base} does not train:\n{Path("valid.py.log").read_text()[-2000:]}')
    kind, patch = choose_mistake(valid, random)
    if is_flat := random.random() < 0.5:
        write_flat(apply_patch(valid, patch), 'config.py')
    else:
        text = child_config(valid, 'valid.py', 'config.py', [Change(kind, patch)], lazy=False)
        Path('config.py').write_text(text)
    status = find_exit_status('config.py')
    if status is None or (status == 0 and not wants_valid):
        return [], ''
    marks = judge(patch, crashes=status != 0)
    error = Path('config.py.log').read_text().strip().splitlines()[-1] if status else 'it trains'
    place = f'{base.split("/")[1]}, {"flat" if is_flat else "child"}'
    line = f'{number}: {", ".join(marks) or "-"}: {kind} at {next(iter(patch))} ({place}): {error}'
    return ['crashes' if status else 'trains', *marks], line[:220]


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--seed', type=int, default=Random().randrange(10**6))
    parser.add_argument('--count', type=int, default=40, help='how many jobs are to crash')
    parser.add_argument('--only', type=int, nargs='+', help='the numbers of the mutants to make')
    parser.add_argument('--keep', help='a new folder in which the mutants stay')
    options = parser.parse_args(arguments)
    warnings.simplefilter('ignore')
    os.environ.setdefault('OMP_NUM_THREADS', '1')
    import mmdet.models  # noqa: F401
    import mmseg.models  # noqa: F401

    totals: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as scratch, open(os.dup(1), 'w') as output:
        folder = Path(options.keep or scratch).resolve()
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # `fix` prints its report.
        for number in options.only or range(sys.maxsize):
            (folder / str(number)).mkdir(parents=True)
            os.chdir(folder / str(number))
            marks, line = try_mutant(options.seed, number, 4 * totals['trains'] < options.count)
            totals.update(marks)
            print(line, file=output, end='\n' if line else '', flush=True)
            if totals['crashes'] == options.count:
                break
        names = ('crashes', 'named', 'repaired', 'not checked', *HARMS, 'trains')
        figures = ', '.join(f'{name}: {totals[name]}' for name in names)
        print(f'seed {options.seed}: {figures}', file=output)
    is_good = all(totals[name] >= share * totals['crashes'] for name, share in AIMS.items())
    return int(not is_good or any(totals[name] for name in HARMS))


if __name__ == '__main__':
    sys.exit(main(sys.argv[1:]))
