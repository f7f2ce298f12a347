"""The metrics whose view of the labels we know."""

from __future__ import annotations

from mmlabelcheck.core.setting import Patch
from mmlabelcheck.core.setup import Evaluator, Mistyped
from mmlabelcheck.core.sources import Split
from mmlabelcheck.hosts.openmmlab.code.classes import (
    default_of,
    is_stock,
    lineage,
    name_own_code,
    overrides,
)
from mmlabelcheck.hosts.openmmlab.config.node import Node
from mmlabelcheck.hosts.openmmlab.config.value_kinds import find_mistyped, is_number
from mmlabelcheck.hosts.openmmlab.data.datasets import Leaf
from mmlabelcheck.hosts.openmmlab.runtime.environment import version

_READS_LABELS = ('process', 'intersect_and_union')


def metrics(node: Node) -> list[Node]:
    inner = node['metrics'] if isinstance(node.value, dict) else None
    return (inner or node).each()


def is_format_only(node: Node) -> bool:
    """Whether the split only writes predictions, and needs no labels."""
    return bool(metrics(node)) and all(metric.get('format_only') for metric in metrics(node))


def own_metrics(node: Node) -> tuple[str, ...]:
    """Their names, unless a stock one reads the labels as well."""
    classes = [metric.resolve('METRICS') for metric in metrics(node)]
    if all(cls is None or overrides(cls, *_READS_LABELS) for cls in classes):
        return tuple(
            name_own_code(cls, metric.type_name, *_READS_LABELS)
            for metric, cls in zip(metrics(node), classes)
            if metric.type_name
        )
    return ()


def _mistyped(metric: Node) -> list[Mistyped]:
    cls = metric.resolve('METRICS')
    if metric.get('format_only') or overrides(cls, *_READS_LABELS):
        return []
    if lineage(cls)[:1] == ['CocoMetric']:
        return find_mistyped(metric, 'ann_file', 'backend_args')
    return find_mistyped(metric, 'ignore_index') if 'IoUMetric' in lineage(cls) else []


def mistyped_in_metrics(node: Node) -> list[Mistyped]:
    stock = [metric for metric in metrics(node) if is_stock(metric.resolve('METRICS'))]
    return [wrong for metric in stock for wrong in _mistyped(metric)]


def read_evaluators(node: Node, split: Split, leaves: list[Leaf]) -> list[Evaluator]:
    found = []
    paired = node.type_name == 'MultiDatasetsEvaluator' and len(metrics(node)) == len(leaves)
    for index, metric in enumerate(metrics(node)):
        cls = metric.resolve('METRICS')
        if metric.get('format_only') or _mistyped(metric):
            continue
        kind, is_own = metric.setting('type'), overrides(cls, *_READS_LABELS)
        if 'IoUMetric' in lineage(cls):
            ignore = metric.setting('ignore_index', default_of(cls, 'ignore_index', 255))
            if is_number(ignore.value) and (own_metrics(node) or not is_own):
                found.append(Evaluator(split, kind, ignore=ignore))
        elif lineage(cls)[:1] == ['CocoMetric'] and not is_own:
            own = [leaves[index]] if paired else leaves
            found.append(
                Evaluator(
                    split,
                    kind,
                    file=metric.setting('ann_file'),
                    source_key=own[0].node.key if len(own) == 1 else None,
                    sorts_categories=bool(metric.get('sort_categories')),
                    needs_info=version('pycocotools') in ('2.0.9', '2.0.10'),
                    storage=metric.get('backend_args'),
                    without_file=pack_instances(own[0]) if len(own) == 1 else None,
                )
            )
    return found


def pack_instances(leaf: Leaf) -> Patch | None:
    """Without a file, CocoMetric takes the true boxes from each sample's meta_keys."""
    steps = [step for pipeline in leaf.pipelines for step in pipeline.each()]
    for step in (step for step in steps if step.type_name == 'PackDetInputs'):
        keys = step.get('meta_keys', default_of(step.resolve('TRANSFORMS'), 'meta_keys'))
        if isinstance(keys, (list, tuple)):
            lacking = [key for key in ('img_id', 'ori_shape', 'instances') if key not in keys]
            return {step['meta_keys'].key: (*keys, *lacking)} if lacking else {}
    return None
