"""Label settings of a kind that the hosts cannot use, such as a list in the place of a path."""

from __future__ import annotations

import os
from numbers import Integral, Real
from typing import Any, Callable, Iterable, Iterator

from mmlabelcheck.core.setup import Mistyped
from mmlabelcheck.hosts.openmmlab.config.node import Node
from mmlabelcheck.hosts.openmmlab.data.datasets import Leaf


def _is_path(value: object) -> bool:
    return isinstance(value, (str, os.PathLike))


def _is_dict(value: object) -> bool:
    return isinstance(value, dict)


def _is_dict_of_paths(value: object) -> bool:
    return isinstance(value, dict) and all(v is None or _is_path(v) for v in value.values())


def _holds_only(value: object, kind: type) -> bool:
    if not isinstance(value, Iterable) or isinstance(value, (str, dict)):
        return False
    return all(isinstance(item, kind) for item in value)


def _is_pipeline(value: object) -> bool:
    if not isinstance(value, (list, tuple)):
        return False
    return all(isinstance(step, dict) or callable(step) for step in value)


def is_number(value: object) -> bool:
    return isinstance(value, Real)


_PATH = _is_path, 'one path'
_NUMBER = is_number, 'one number'
_WANTED: dict[str, tuple[Callable[[object], bool], str]] = {
    'ann_file': _PATH,
    'data_root': _PATH,
    'data_prefix': (
        _is_dict_of_paths,
        'a dict of paths',
    ),
    'metainfo': (_is_dict, 'a dict, as in dict(classes=...)'),
    'backend_args': (_is_dict, 'a dict'),
    'pipeline': (_is_pipeline, 'a list of transforms'),
    'indices': (
        lambda value: isinstance(value, Integral) or _holds_only(value, Integral),
        'a count, or a list of indices',
    ),
    'filter_cfg': (_is_dict, 'a dict'),
    'min_size': _NUMBER,
    'bbox_min_size': _NUMBER,
    'ignore_index': _NUMBER,
}


def _judge(place: Node, value: Any) -> Iterator[Mistyped]:
    fits, wanted = _WANTED[place.name]
    if place and value is not None and not fits(value):
        names = place.name == 'metainfo' and _holds_only(value, str) and len(value) > 0
        yield Mistyped(place.here(), wanted, dict(classes=tuple(value)) if names else None)


def find_mistyped(node: Node, *names: str) -> list[Mistyped]:
    return [wrong for name in names for wrong in _judge(node[name], node.get(name))]


def mistyped_in_dataset(leaf: Leaf) -> list[Mistyped]:
    """By the values in effect, since a subclass may convert what it is given."""
    names = ('ann_file', 'data_root', 'data_prefix', 'metainfo', 'indices', 'backend_args')
    found = [wrong for name in names for wrong in _judge(leaf.node[name], leaf.attribute(name))]
    if not leaf.is_segmentation and not leaf.attribute('test_mode'):
        found += find_mistyped(leaf.node, 'filter_cfg')
        found += find_mistyped(leaf.node['filter_cfg'], 'min_size', 'bbox_min_size')
    return found + [wrong for node in leaf.pipelines for wrong in _judge(node, node.value)]
