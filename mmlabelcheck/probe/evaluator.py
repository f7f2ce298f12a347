"""A fresh evaluator for a few samples, which writes no file of the job."""

from __future__ import annotations

import tempfile
from typing import Any, Iterator, Mapping, Sequence

from mmlabelcheck.core.observations import NotChecked, Observation, Stage
from mmlabelcheck.core.sources import Split
from mmlabelcheck.hosts.openmmlab.code.classes import is_stock
from mmlabelcheck.hosts.openmmlab.config.evaluators import metrics
from mmlabelcheck.hosts.openmmlab.config.loading import make_config_dict
from mmlabelcheck.hosts.openmmlab.config.node import Node
from mmlabelcheck.hosts.openmmlab.runtime.environment import require
from mmlabelcheck.probe.crashes import describe_crash
from mmlabelcheck.sandbox.trials import Trying

# These can score a part of a dataset. The others compare whole folders, or need other packages.
SCORED = ('IoUMetric', 'CocoMetric', 'VOCMetric')
_OUTPUTS = ('output_dir', 'outfile_prefix')


def metric_nodes(root: Node, split: str) -> list[Node]:
    """The stock metrics that see every sample of the split."""
    node = root[f'{split}_evaluator']
    if node.type_name == 'MultiDatasetsEvaluator':
        return []
    stock = [metric for metric in metrics(node) if is_stock(metric.resolve('METRICS'))]
    return [metric for metric in stock if not metric.get('format_only')]


def list_unscored(root: Node, split: Split) -> list[NotChecked]:
    """Return a note for each metric of the split that cannot be tried."""
    tried = [node.key for node in metric_nodes(root, split) if node.type_name in SCORED]
    notes = []
    for node in metrics(root[f'{split}_evaluator']):
        if node.key not in tried and not node.get('format_only'):
            is_own = not is_stock(node.resolve('METRICS'))
            why = 'it is your own code' if is_own else 'it cannot score a few samples'
            notes.append(NotChecked(f'{split}: {node.type_name}', why, split, Stage.METRIC))
    return notes


def try_writing_metrics(root: Node, split: Split) -> Iterator[Observation | Trying]:
    """Build the stock metrics that only write predictions. Their files go into our own folder."""
    for node in metrics(root[f'{split}_evaluator']):
        is_known = node.type_name in SCORED and is_stock(node.resolve('METRICS'))
        if not is_known or not node.get('format_only'):
            continue
        yield Trying(Stage.METRIC)
        own = {name: tempfile.gettempdir() for name in _OUTPUTS if node.get(name)}
        config = make_config_dict({**node.value, **own})
        try:
            require('mmengine.registry').METRICS.build(config)
        except Exception as error:
            yield describe_crash(error, Stage.METRIC, split, within=node)


class Metric:
    """One metric of the config."""

    def __init__(self, node: Node, metainfo: Mapping[str, Any]) -> None:
        config = {name: value for name, value in node.value.items() if name not in _OUTPUTS}
        self.real = require('mmengine.registry').METRICS.build(make_config_dict(config))
        self.real.dataset_meta = metainfo

    def score(self, samples: Sequence[Any]) -> dict[str, float]:
        """Without ``evaluate``, which would gather the results of all ranks."""
        self.real.results = []
        self.real.process({}, [sample.to_dict() for sample in samples])
        if hasattr(self.real, 'img_ids'):
            self.real.img_ids = [sample.img_id for sample in samples]
        return dict(self.real.compute_metrics(self.real.results))
