"""The class names of a subclass of CocoDataset that reads its file in a way of its own."""

from __future__ import annotations

from dataclasses import replace
from typing import Sequence

from mmlabelcheck.core.annotations import Category
from mmlabelcheck.core.outcome import Evidence
from mmlabelcheck.core.report import WARNING, Finding
from mmlabelcheck.core.sources import BoxSource
from mmlabelcheck.labels.names import resembling
from mmlabelcheck.rules.classes.coco_names import CLASS_ORDER
from mmlabelcheck.rules.classes.name_matching import CLASS_NAME_MISMATCH, names_finding
from mmlabelcheck.rules.judging import Results, check


@check(
    'the class names against what your dataset matched', emits=[CLASS_NAME_MISMATCH, CLASS_ORDER]
)
def check_subclass_names(evidence: Evidence) -> Results:
    for source in evidence.setup.boxes:
        file = evidence.scanned.coco_files.get(source.annotations.file or '')
        if source.annotations.matched_labels is None or not file or source.classes.broken:
            continue
        if finding := _misspelt(evidence, source, file.categories) or _misordered(
            evidence, source, file.categories
        ):
            yield replace(finding, assumes=f'{source.kind.value} keeps the labels that it matched')
            return  # the other splits share its list


def _misspelt(
    evidence: Evidence, source: BoxSource, categories: Sequence[Category]
) -> Finding | None:
    matched, names = source.annotations.matched_labels or {}, source.classes.names or ()
    found = [one.name for one in categories if one.id in matched]
    spare = [one.name for one in categories if one.id not in matched]
    known = set(found)
    near = resembling((name for name in names if name not in known), spare)
    if not near:
        return None
    name, other = next(iter(near.items()))
    message = f'{name!r} is not in {source.annotations.file}, which has {other!r}'
    right = [one.name for one in categories if one.id in matched or one.name in near.values()]
    fitting = right if len(right) == len(names) else []
    return names_finding(
        CLASS_NAME_MISMATCH, WARNING, message, evidence.setup, [source], right=fitting
    )


def _misordered(
    evidence: Evidence, source: BoxSource, categories: Sequence[Category]
) -> Finding | None:
    matched, names = source.annotations.matched_labels or {}, list(source.classes.names or ())
    by_label = {matched[one.id]: one.name for one in categories if one.id in matched}
    right = [by_label.get(label, '') for label in range(len(names))]
    if right == names or sorted(right) != sorted(names):
        return None
    ours, theirs = next(pair for pair in zip(names, right) if pair[0] != pair[1])
    message = f'the labels follow the order of the file, so {theirs!r} trains as {ours!r}'
    return names_finding(CLASS_ORDER, WARNING, message, evidence.setup, [source], right=right)
