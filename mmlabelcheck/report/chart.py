"""The bars that show each class's share in each split."""

from __future__ import annotations

from typing import Mapping, NamedTuple, Sequence

from mmlabelcheck.core.report import Tally
from mmlabelcheck.core.sources import Split
from mmlabelcheck.core.words import plural, share

_MOST_CLASSES = 300


class Bar(NamedTuple):
    """One class in one split."""

    split: Split
    length: float  # from 0 to 100, where 100 is the largest share of all
    share: str
    amount: str


class Chart(NamedTuple):
    """A row for each class."""

    splits: Sequence[Split]
    rows: Sequence[tuple[str, Sequence[Bar]]]
    left_out: int


def distinct_tallies(tallies: Mapping[Split, Tally]) -> dict[Split, Tally]:
    """Test often repeats val."""
    return {s: one for s, one in tallies.items() if s != 'test' or one != tallies.get('val')}


def share_chart(tallies: Mapping[Split, Tally]) -> Chart:
    shown = distinct_tallies(tallies)
    totals = {split: sum(one.counts) or 1 for split, one in shown.items()}
    largest = max((max(one.counts, default=0) / totals[s] for s, one in shown.items()), default=0)
    rows: dict[tuple[int, str], list[Bar]] = {}
    for split, tally in shown.items():
        noun = 'pixel' if tally.unit == 'pixels' else 'box'
        for label, (name, count) in enumerate(zip(tally.classes[:_MOST_CLASSES], tally.counts)):
            amount = f'{plural(count, noun)} in {plural(tally.images[label], "image")}'
            length = 100 * count / totals[split] / (largest or 1)
            bar = Bar(split, round(length, 1), share(count, totals[split]), amount)
            rows.setdefault((label, str(name)), []).append(bar)
    most = max((len(one.classes) for one in shown.values()), default=0)
    named = [(name, bars) for (_, name), bars in rows.items()]
    return Chart(list(shown), named, max(0, most - _MOST_CLASSES))
