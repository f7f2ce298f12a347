"""Counts per class as tables with bars."""

from __future__ import annotations

from typing import Iterator, Sequence

from mmlabelcheck.model.report import Table, Tally
from mmlabelcheck.model.words import listed, plural, share
from mmlabelcheck.render.text import Line, table_lines

_BAR = 24


def tally_lines(split: str, tally: Tally, weights: Sequence[float] = ()) -> Iterator[Line]:
    total, most = sum(tally.counts), max(tally.counts, default=0) or 1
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
    header = ['class', tally.unit, 'share', 'images']
    if weights:
        header.append('weight')
    rows = []
    for label, (name, count) in enumerate(zip(tally.classes, tally.counts)):
        row = [name, f'{count:,}', share(count, total), f'{tally.images[label]:,}']
        if weights:
            row.append(f'{weights[label]:.4f}')
        bar = max(1, round(_BAR * count / most)) if count else 0
        rows.append([*row, '#' * bar])
    yield from table_lines(Table([*header, ''], rows))
    for line in reason_texts(tally):
        yield Line(f'  {line}', 'dim')


def reason_texts(tally: Tally) -> list[str]:
    prefix = 'value ' if tally.unit == 'pixels' else ''
    texts = [
        f'{reason}: {listed(f"{prefix}{name} ({count:,})" for name, count in counts.items())}'
        for reason, counts in tally.reasons.items()
    ]
    return texts + [f'{name} drops {plural(n, "image")}' for name, n in tally.image_reasons.items()]
