"""The class names of a subclass of CocoDataset that reads its file in a way of its own."""

from __future__ import annotations

from dataclasses import replace
from typing import Mapping, Sequence

from mmlabelcheck.core.annotations import Category
from mmlabelcheck.core.outcome import Evidence
from mmlabelcheck.core.report import WARNING, Finding
from mmlabelcheck.labels.names import resembling
from mmlabelcheck.rules.classes.coco_names import CLASS_ORDER
from mmlabelcheck.rules.classes.name_matching import (
    CLASS_NAME_MISMATCH,
    NameTable,
)
from mmlabelcheck.rules.judging import Results, check


@check(
    'the class names against what your dataset matched', emits=[CLASS_NAME_MISMATCH, CLASS_ORDER]
)
def check_subclass_names(evidence: Evidence) -> Results:
    for outcome in evidence.boxes:
        source = outcome.source
        file = evidence.scanned.coco_files.get(source.annotations.file or '')
        matched, wanted = source.annotations.matched_labels, source.classes.names or ()
        if matched is None or not file or source.classes.broken:
            continue
        by_label = {matched[one.id]: one.name for one in file.categories if one.id in matched}
        known = set(by_label.values())
        absent = [name for name in wanted if name not in known]
        spare = [one.name for one in file.categories if one.id not in matched]
        names = NameTable(evidence.setup, [outcome], wanted, absent, spare)
        if finding := _misspelt(names, file.categories) or _misordered(names, by_label):
            yield replace(finding, assumes=f'{source.kind.value} keeps the labels that it matched')
            return  # the other splits share its list


def _misspelt(names: NameTable, categories: Sequence[Category]) -> Finding | None:
    near = resembling(names.absent, names.spare)
    if not near:
        return None
    name, other = next(iter(near.items()))
    message = f'{name!r} is not in {names.sources[0].annotations.file}, which has {other!r}'
    left_out = set(names.spare) - set(near.values())
    right = [one.name for one in categories if one.name not in left_out]
    return names.found(message, right if len(right) == len(names.wanted) else [], WARNING)


def _misordered(names: NameTable, by_label: Mapping[int, str]) -> Finding | None:
    right = tuple(by_label.get(label, '') for label in range(len(names.wanted)))
    if right == tuple(names.wanted) or sorted(right) != sorted(names.wanted):
        return None
    ours, theirs = next(pair for pair in zip(names.wanted, right) if pair[0] != pair[1])
    message = f'the labels follow the order of the file, so {theirs!r} trains as {ours!r}'
    return names.found(message, right, WARNING, CLASS_ORDER)
