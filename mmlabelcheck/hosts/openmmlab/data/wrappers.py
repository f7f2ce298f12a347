"""Whether the wrappers around datasets can be built, and have datasets to wrap."""

from __future__ import annotations

from typing import Iterator

from mmlabelcheck.core.keys import lookup
from mmlabelcheck.core.sources import BuildFailure
from mmlabelcheck.hosts.openmmlab.code.classes import definer, is_stock, package_of
from mmlabelcheck.hosts.openmmlab.config.node import Node
from mmlabelcheck.hosts.openmmlab.data.datasets import Leaf, inner_datasets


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
