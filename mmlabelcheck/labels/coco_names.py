"""Which file gives the labels of a COCO dataset their meaning."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Iterable, Sequence

import numpy as np

from mmlabelcheck.core.annotations import Annotations, Category
from mmlabelcheck.core.outcome import BoxOutcome, Evidence
from mmlabelcheck.core.sources import BoxSource


@dataclass(frozen=True)
class Naming:
    """A dataset's class names, beside the categories of the file that its labels follow."""

    source: BoxSource
    wanted: tuple[str, ...]  # the config's names
    file: str
    data: Annotations
    categories: Sequence[Category]
    scored: bool  # a metric looks its labels up in a file

    @property
    def names(self) -> list[str]:
        return [category.name for category in self.categories]

    def among(self, names: Iterable[str]) -> tuple[str, ...]:
        """Those of these names that the file has, in the file's order."""
        chosen = set(names)
        return tuple(dict.fromkeys(name for name in self.names if name in chosen))

    @property
    def matched(self) -> tuple[str, ...]:
        """The name that each label really stands for."""
        return self.among(self.wanted)

    @property
    def unlisted(self) -> list[str]:
        """The names that have boxes, and that the config lacks."""
        wanted = set(self.wanted)
        used = np.flatnonzero(np.bincount(self.data.category[self.data.category >= 0])).tolist()
        return [name for index in used if (name := self.data.categories[index].name) not in wanted]


def naming_of(outcome: BoxOutcome, evidence: Evidence) -> Naming:
    source, data = outcome.source, outcome.data
    metrics = [e for e in evidence.setup.evaluators if e.file and e.source_key == source.key]
    naming = Naming(
        source=source,
        wanted=source.classes.names or (),
        file=source.annotations.file or '',
        data=data,
        categories=data.categories,
        scored=bool(metrics),
    )
    # CocoMetric takes the meaning of a label from its own file, not from the loader's.
    for metric in metrics:
        file = metric.file.value if metric.file else None
        own = evidence.scanned.coco_files.get(file or '')
        if file and own and not own.error:
            categories = list(own.categories)
            if metric.sorts_categories:
                categories.sort(key=lambda category: (str(type(category.id)), category.id))
            naming = replace(naming, file=file, data=own, categories=categories)
    return naming
