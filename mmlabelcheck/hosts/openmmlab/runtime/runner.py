"""What a running job tells about itself."""

from __future__ import annotations

import sys
from itertools import takewhile
from typing import TYPE_CHECKING, Iterable, Sequence

from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.core.keys import Tree, lookup
from mmlabelcheck.core.sources import SPLITS, Split
from mmlabelcheck.hosts.openmmlab.config import loading
from mmlabelcheck.hosts.openmmlab.project import OpenMMLabProject
from mmlabelcheck.hosts.openmmlab.runtime.intrusions import built_loop, callers, given_to

if TYPE_CHECKING:
    from mmengine.dataset import BaseDataset
    from mmengine.runner import Runner
    from torch.nn import Module

SET_BY_THE_JOB = 'command line or script'  # the origin of a value that is not the file's


def project_of(runner: Runner, splits: Sequence[Split], traced: bool = True) -> OpenMMLabProject:
    tree = loading.make_tree(runner.cfg)
    # A Runner that was made in code has these arguments, and may have another config or none.
    for name in (f'{split}_{part}' for split in SPLITS for part in ('dataloader', 'evaluator')):
        given = given_to(runner, name)
        if given is not None:
            tree[name] = loading.make_tree(given)
    # Once it has loaded them, the model may have been trained on.
    tree['load_from'] = None if given_to(runner, 'has_loaded') else given_to(runner, 'load_from')
    tree['resume'] = bool(given_to(runner, 'resume')) and not given_to(runner, 'has_loaded')
    tree.setdefault('work_dir', runner.work_dir)
    if not isinstance(tree.get('model'), dict):
        tree['model'] = _described(runner.model)
    if scope := getattr(runner.default_scope, 'scope_name', runner.default_scope):
        tree.setdefault('default_scope', scope)
    path = runner.cfg.filename if traced else None
    return OpenMMLabProject(tree, path, _own_options(tree), SET_BY_THE_JOB, splits)


def datasets_of(runner: Runner, splits: Sequence[Split]) -> dict[Split, BaseDataset]:
    loops = {split: built_loop(runner, split) for split in splits}
    return {split: loop.dataloader.dataset for split, loop in loops.items() if loop}


def _described(model: Module) -> Tree:
    """The heads of a model that was handed over built, as far as their attributes say."""
    model = getattr(model, 'module', model)
    described: Tree = {}
    for name in ('decode_head', 'auxiliary_head', 'bbox_head'):
        found = getattr(model, name, None)
        heads = list(found) if isinstance(found, Iterable) else [found]
        described[name] = [_head(head) for head in heads if hasattr(head, 'num_classes')]
    return described


def _head(head: Module) -> Tree:
    entry = dict(type=type(head), num_classes=head.num_classes, loss_decode=[])
    if hasattr(head, 'ignore_index'):
        entry.update(
            ignore_index=head.ignore_index, out_channels=getattr(head, 'out_channels', None)
        )
    return entry


def _own_options(tree: Tree) -> Tree:
    """This process's --cfg-options, so that a printed command repeats them."""
    if '--cfg-options' not in sys.argv:
        return {}
    words = sys.argv[sys.argv.index('--cfg-options') + 1 :]
    try:
        options = loading.parse_options(list(takewhile(lambda word: word[:1] != '-', words)))
    except CannotRun:
        return {}
    return {key: value for key, value in options.items() if lookup(tree, key) == value}


def has_split(runner: Runner, split: Split) -> bool:
    return bool(built_loop(runner, split)) or given_to(runner, f'{split}_dataloader') is not None


def splits_being_built(runner: Runner) -> list[Split]:
    """The splits of the loop whose constructor is running, with those that belong to it."""
    classes = ' '.join(base.__name__ for caller in callers() for base in type(caller).__mro__)
    if 'TestLoop' in classes:
        return ['test']
    if 'TrainLoop' in classes or built_loop(runner, 'train'):
        return ['train', 'val']
    return ['val']
