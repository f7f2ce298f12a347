"""The config's class names against the object names in VOC files."""

from __future__ import annotations

from collections import Counter

import numpy as np

from mmlabelcheck.model.box_formats import VOC
from mmlabelcheck.model.outcome import BoxOutcome, Evidence
from mmlabelcheck.model.report import ERROR, WARNING, Finding
from mmlabelcheck.model.words import quoted
from mmlabelcheck.rules.boxes.hits import Hits, distinct, with_data
from mmlabelcheck.rules.classes.class_lists import MISSING
from mmlabelcheck.rules.classes.name_matching import (
    NAME_MISMATCH,
    missing_comma,
    names_finding,
    of_names,
    plain_name,
    resembling,
)
from mmlabelcheck.rules.rule import Results, check


@check
def voc_names(evidence: Evidence) -> Results:
    usable = [
        outcome
        for outcome in with_data(evidence, [VOC])
        if outcome.source.classes.names and not outcome.source.classes.broken
    ]
    for wanted in dict.fromkeys(outcome.label_names for outcome in usable):
        alike = [outcome for outcome in usable if outcome.label_names == wanted]
        if finding := _judge(evidence, alike, wanted):
            yield finding


def _judge(evidence: Evidence, alike: list[BoxOutcome], wanted: tuple[str, ...]) -> Finding | None:
    setup, sources = evidence.setup, [outcome.source for outcome in alike]
    stored: Counter[str] = Counter()
    for outcome in distinct(alike):
        amounts = np.bincount(outcome.data.category).tolist()
        stored.update({c.name: n for c, n in zip(outcome.data.categories, amounts)})
    spare = sorted(name for name in stored if name not in wanted)
    absent = [name for name in wanted if name not in stored]
    complete = all(outcome.data.complete for outcome in alike)
    if not spare:
        return None
    if sources[0].classes.stock_default and 2 * len(absent) > len(wanted):
        message = (
            f"no classes are given, so {sources[0].kind.value}'s own {len(wanted)} names apply, "
            f'and the boxes of {quoted(spare, 5)} are dropped'
        )
        return names_finding(MISSING, ERROR, message, setup, sources, sorted(stored))

    if finding := missing_comma(setup, sources, absent, spare):
        return finding
    meant = {near: name for name in absent[:100] if (near := resembling(name, spare))}
    for name in spare[:100]:
        near = resembling(name, wanted)
        # Beside a class that occurs, only another case or a rare slip is a misspelling.
        slip = near and (len(name) > 4 or sorted(name) == sorted(near))  # 'car' is no slip of 'cat'
        if near and (
            plain_name(name) == plain_name(near) or (slip and stored[name] * 10 <= stored[near])
        ):
            meant.setdefault(name, near)
    if meant:
        hits = Hits.where(alike, lambda outcome: of_names(outcome, meant))
        theirs, ours = next(iter(meant.items()))
        renames = {name: near for near, name in meant.items() if name in absent}
        much = any(stored[near] >= stored[name] for near, name in meant.items())
        return names_finding(
            NAME_MISMATCH,
            ERROR if much else WARNING,
            f'the config says {ours!r}, but files say {theirs!r}, so those boxes are dropped',
            setup,
            sources,
            [renames.get(name, name) for name in wanted] if renames else (),
            [f'{name!r}: did you mean {near!r}?' for name, near in renames.items()]
            or ['Other files spell it as the config does, so rename it in these.'],
            **hits.fields(),
        )
    if len(absent) == len(wanted) or (absent and complete):
        nothing = len(absent) == len(wanted)
        return names_finding(
            NAME_MISMATCH,
            ERROR if nothing and complete else WARNING,
            f'no file has {quoted(absent, 5)}, while the boxes of {quoted(spare, 5)} are dropped',
            setup,
            sources,
            [*(name for name in wanted if name in stored), *spare],
            count=len(absent),
        )
    return None
