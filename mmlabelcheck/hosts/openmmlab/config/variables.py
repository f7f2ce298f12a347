"""Helper variables that a config sets in vain: what it inherits was computed before."""

from __future__ import annotations

import os
from typing import Iterator, Sequence

from mmlabelcheck.core.heads import Head
from mmlabelcheck.core.paths import shorten_path
from mmlabelcheck.core.setting import Setting
from mmlabelcheck.core.setup import DeadVariable
from mmlabelcheck.hosts.openmmlab.config.node import Node
from mmlabelcheck.hosts.openmmlab.data.datasets import Leaf
from mmlabelcheck.hosts.openmmlab.data.pipeline import CHECK
from mmlabelcheck.hosts.parsing.origins import Trace


def dead_variables(root: Node, leaves: list[Leaf], heads: Sequence[Head]) -> Iterator[DeadVariable]:
    trace = root.provenance.trace
    in_use = [pipeline for leaf in leaves for pipeline in leaf.pipelines]
    for name, value in root.value.items():
        targets = _targets(name, leaves, heads)
        unread = name in root.provenance.overrides or _is_left_behind(name, targets, trace)
        holds_check = name.endswith('pipeline') and _has_check(root[name])
        if holds_check:
            split = 'train' if name.startswith('train') else 'val'
            own = [node for leaf in leaves if leaf.split == split for node in leaf.pipelines]
            dead = bool(targets) and not any(map(_has_check, own or in_use))
        else:
            dead = unread and name != 'test_pipeline' and bool(targets)
            dead = dead and not any(_same(value, target.value) for target in targets)
        if dead:
            setting = root[name].here()
            if name in trace.unread and setting.file:
                change = trace.unread[name]
                setting = Setting(name, value, change.file, change.line)
            yield DeadVariable(setting, tuple(targets), holds_check)


def _is_left_behind(name: str, targets: Sequence[Setting], trace: Trace) -> bool:
    """A base's variable does not matter once a later file has set the nested keys itself."""
    if name not in trace.unread:
        return False
    files = [shorten_path(path) for path in trace.files]
    own = trace.unread[name].file
    later = files[files.index(own) + 1 :] if own in files else []
    return any(one.file not in later for one in targets)


def _has_check(pipeline: Node) -> bool:
    return any(node.type_name == CHECK for node in pipeline.walk())


def _targets(name: str, leaves: list[Leaf], heads: Sequence[Head]) -> list[Setting]:
    if name == 'num_classes':
        return [head.size for head in heads if head.target in ('pixels', 'boxes')]
    if name in ('data_root', 'metainfo'):
        return [leaf.node.setting(name) for leaf in leaves]
    if name in ('train_pipeline', 'test_pipeline'):
        chosen = [leaf for leaf in leaves if (leaf.split == 'train') == (name == 'train_pipeline')]
        return [leaf.pipelines[-1].here() for leaf in chosen if leaf.pipelines]
    return []


def _same(value: object, other: object) -> bool:
    if isinstance(value, str) and isinstance(other, str):
        return os.path.normpath(value) == os.path.normpath(other)
    if isinstance(value, dict) and isinstance(other, dict):
        return all(_same(item, other.get(k)) for k, item in value.items() if k[:1] != '_')
    if isinstance(value, (list, tuple)) and isinstance(other, (list, tuple)):
        return len(value) == len(other) and all(map(_same, value, other))
    return bool(value == other)
