"""Whether the wrappers around datasets can be built, and have datasets to wrap."""

from __future__ import annotations

import inspect
import os
from collections import defaultdict
from dataclasses import replace
from typing import Any, Iterator

from mmlabelcheck.core.errors import describe
from mmlabelcheck.core.keys import lookup
from mmlabelcheck.core.sources import BuildFailure
from mmlabelcheck.core.words import quoted
from mmlabelcheck.hosts.openmmlab.code.classes import accepts, definer, is_stock, package_of
from mmlabelcheck.hosts.openmmlab.config.loading import make_tree
from mmlabelcheck.hosts.openmmlab.config.node import Node
from mmlabelcheck.hosts.openmmlab.data.datasets import Builder, Leaf, inner_datasets, live_leaves
from mmlabelcheck.hosts.openmmlab.runtime.environment import require

QUICK_DOCUMENT_BYTES = 2**22  # a dataset with a larger annotation file is slow to build


def concat_conflict(leaf: Leaf, others: list[Leaf]) -> BuildFailure | None:
    """Why MMEngine's ConcatDataset refuses this child, and the repair if it is harmless."""
    for wrapper in leaf.wrappers:
        strict = package_of(definer(wrapper.resolve('DATASETS'), '__init__')) == 'mmengine'
        if not (strict and wrapper['datasets']):
            continue
        first = next(o for o in others if wrapper.key in [node.key for node in o.wrappers])
        ours, theirs = (getattr(one.sketch, '_metainfo', None) for one in (leaf, first))
        excused = wrapper.get('ignore_keys') or ()
        for name in sorted({*ours, *theirs}) if ours and theirs else ():
            if name not in excused and repr(lookup(ours, name)) != repr(lookup(theirs, name)):
                cause = (
                    f'its metainfo differs from that of {first.node.key} in {name!r}. Make them '
                    f'equal, or list {name!r} in {wrapper.key}.ignore_keys'
                )
                harmless = name in ('reduce_zero_label', 'palette') and not isinstance(excused, str)
                patch = {wrapper['ignore_keys'].key: [*excused, name]} if harmless else {}
                return BuildFailure(cause, patch=patch, repair='let the datasets differ in that')
    return None


def untyped_datasets(place: Node) -> Iterator[Node]:
    """The places at or below this one where a dataset has to stand, and none does."""
    if not place or (place.each() and not place['type']):  # a list has no type either
        yield place
    elif place.each() and is_stock(place.resolve('DATASETS')):
        for inner in inner_datasets(place):
            yield from untyped_datasets(inner)


def refused_wrapper_arguments(leaf: Leaf) -> BuildFailure | None:
    """Arguments that a wrapper's constructor does not take, or needs and lacks."""
    for wrapper in reversed(leaf.wrappers):
        cls = wrapper.resolve('DATASETS')
        if not inspect.isclass(cls):
            continue
        signature, given = inspect.signature(cls.__init__), wrapper.arguments()
        parameters = list(signature.parameters.values())[1:]  # without self
        takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters)
        refused = [name for name in given if name not in signature.parameters and not takes_any]
        lacking = [p.name for p in parameters if _is_required(p) and p.name not in given]
        if refused:
            return BuildFailure(
                f'{wrapper.type_name} takes no {quoted(refused)}',
                hint=f'The arguments of the dataset itself belong in {leaf.node.key}.',
                key=wrapper.key,
                settings=tuple(wrapper.setting(name) for name in refused),
                of_arguments=True,
            )
        if lacking:
            cause = f'{wrapper.type_name} needs {quoted(lacking)}'
            return BuildFailure(
                cause, key=wrapper.key, settings=(wrapper.setting('type'),), of_arguments=True
            )
    return None


def _is_required(parameter: inspect.Parameter) -> bool:
    named = parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
    return named and parameter.default is parameter.empty


def wrapper_failure(outermost: Node) -> BuildFailure | None:
    """Build a stock wrapper with all that it holds, though without pipelines."""
    try:
        if len(_built(outermost)):
            return None
        cause = f'{outermost.type_name} gives no samples, although its datasets have some'
    except ImportError:  # this machine may lack a package that the job's has
        return None
    except Exception as error:
        cause = describe(error)
    return BuildFailure(cause, key=outermost.key, settings=(outermost.setting('type'),))


def build_through_wrappers(leaves: list[Leaf], builder: Builder) -> list[Leaf]:
    """A wrapper of the user's own may change the config of the dataset that it holds."""
    by_wrapper: dict[str, list[Leaf]] = defaultdict(list)
    for leaf in leaves:
        if leaf.wrappers and leaf.node.resolve('DATASETS'):
            by_wrapper[leaf.wrappers[-1].key].append(leaf)
    built = {}
    for inside in by_wrapper.values():
        if any(leaf.custom_wrappers and leaf.already_built is None for leaf in inside):
            for leaf, dataset in _pair_with_datasets(inside, builder):
                built[leaf.node.key] = replace(leaf, live=dataset)
                builder.adopt(leaf, dataset)
    return [built.get(leaf.node.key, leaf) for leaf in leaves]


def _pair_with_datasets(inside: list[Leaf], builder: Builder) -> list[tuple[Leaf, Any]]:
    files = [leaf.attribute('ann_file') for leaf in inside]
    sizes = [os.path.getsize(f) for f in files if isinstance(f, str) and os.path.isfile(f)]
    if sum(sizes) >= QUICK_DOCUMENT_BYTES:
        return []
    outermost = inside[0].wrappers[-1]
    identity = repr(_strip_pipelines(outermost))
    if identity not in builder.inside_wrappers:
        try:
            builder.inside_wrappers[identity] = live_leaves(_built(outermost))
        except Exception:  # it may need the running job; its datasets are then read alone
            builder.inside_wrappers[identity] = []
    datasets = builder.inside_wrappers[identity]
    are_theirs = [type(dataset) for dataset in datasets] == [leaf.cls for leaf in inside]
    return list(zip(inside, datasets)) if are_theirs else []


def _built(wrapper: Node) -> Any:
    config = require('mmengine.config').ConfigDict(_strip_pipelines(wrapper))
    return require('mmengine.registry').DATASETS.build({**config, '_scope_': wrapper.scope})


def _strip_pipelines(node: Node) -> dict[str, object]:
    config = dict(make_tree(node.value))
    if 'pipeline' in config:
        config['pipeline'] = []
    if is_stock(cls := node.resolve('DATASETS')) and accepts(cls, 'serialize_data'):
        config['serialize_data'] = False  # or MMEngine collects garbage for each dataset
    for name in ('dataset', 'datasets'):
        if inner := [_strip_pipelines(one) for one in node[name].each()]:
            config[name] = inner[0] if isinstance(node.get(name), dict) else inner
    return config
