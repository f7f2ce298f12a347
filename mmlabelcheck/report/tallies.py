"""Counts per class as tables with bars."""

from __future__ import annotations

from typing import Iterator, Mapping, Sequence

from mmlabelcheck.core.report import Report, Table, Tally
from mmlabelcheck.core.sources import Split
from mmlabelcheck.core.words import listed, plural, share
from mmlabelcheck.report.chart import distinct_tallies
from mmlabelcheck.report.lines import Line, table_lines

_BAR = 24


def tally_lines(split: str, tally: Tally, weights: Sequence[float] = ()) -> Iterator[Line]:
    total = sum(tally.counts)
    yield Line(
        f'{split}: {tally.stored:,} {tally.unit} in the files, {total:,} used, '
        f'{tally.ignored:,} ignored, {tally.dropped:,} dropped or out of range',
        'bold',
    )
    if tally.unit == 'boxes' or tally.images_dropped:
        used = tally.images_stored - tally.images_dropped
        images = plural(tally.images_stored, 'image')
        yield Line(
            f'  {images} in the files, {used:,} used, {tally.images_dropped:,} dropped', 'bold'
        )
    yield from table_lines(_class_table(tally, 'class', weights))
    for line in reason_texts(tally):
        yield Line(f'  {line}', 'dim')


def _class_table(tally: Tally, title: str, weights: Sequence[float] = ()) -> Table:
    total, most = sum(tally.counts), max(tally.counts, default=0) or 1
    header = [title, tally.unit, 'share', 'images']
    if weights:
        header.append('weight')
    rows = []
    for label, (name, count) in enumerate(zip(tally.classes, tally.counts)):
        row = [name, f'{count:,}', share(count, total), f'{tally.images[label]:,}']
        if weights:
            row.append(f'{weights[label]:.4f}')
        bar = max(1, round(_BAR * count / most)) if count else 0
        rows.append([*row, '#' * bar])
    return Table([*header, ''], rows)


def reason_texts(tally: Tally) -> list[str]:
    prefix = 'value ' if tally.unit == 'pixels' else ''
    texts = [
        f'{reason}: {listed(f"{prefix}{name} ({count:,})" for name, count in counts.items())}'
        for reason, counts in tally.reasons.items()
    ]
    return texts + [f'{name} drops {plural(n, "image")}' for name, n in tally.image_reasons.items()]


def split_table(tallies: Mapping[Split, Tally], most: int = 40) -> Table:
    """Each class in each split, where all splits have one list of classes."""
    first = next(iter(tallies.values()))
    shown = distinct_tallies(tallies)
    rows = [
        [
            name,
            *(
                f'{one.counts[label]:,} ({share(one.counts[label], sum(one.counts))})'
                for one in shown.values()
            ),
        ]
        for label, name in enumerate(first.classes[:most])
    ]
    if len(first.classes) > most:
        rows.append([f'and {len(first.classes) - most:,} more', *[''] * len(shown)])
    if any(one.ignored for one in shown.values()):
        rows.append(['(ignored)', *(f'{one.ignored:,}' for one in shown.values())])
    rows.append(
        ['(images)', *(f'{one.images_stored - one.images_dropped:,}' for one in shown.values())]
    )
    return Table(['class', *(f'{first.unit} in {split}' for split in shown)], rows)


def describe_files(report: Report) -> Iterator[Line]:
    """Nothing, unless the question was what the files hold."""
    if not report.about:
        return
    yield Line(report.about[0], 'bold')
    for split, tally in report.tallies.items():
        yield Line()
        yield Line(f'{split}: {plural(tally.images_stored, "image")}', 'bold')
        yield from table_lines(_class_table(tally, 'value' if tally.unit == 'pixels' else 'class'))
    yield from (Line(), *map(Line, report.about[1:]), Line())
