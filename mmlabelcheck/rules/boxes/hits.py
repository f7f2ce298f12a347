"""The annotations that a rule selects, across datasets."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Callable, Iterable, Sequence

import numpy as np

from mmlabelcheck.model.box_formats import ALREADY_LOADED, VOC, BoxFormat, Fate
from mmlabelcheck.model.outcome import BoxOutcome, Evidence
from mmlabelcheck.model.report import MOST_SAMPLES, Sample
from mmlabelcheck.model.setting import Setting
from mmlabelcheck.model.sources import BoxSource
from mmlabelcheck.model.words import listed, plural
from mmlabelcheck.rules.rule import interleaved

PIXEL_SLACK, YOLO_SLACK = 2.0, 0.01  # how far over the edge a box may reach


def with_data(evidence: Evidence, formats: Sequence[BoxFormat] | None = None) -> list[BoxOutcome]:
    return [
        outcome
        for outcome in evidence.boxes
        if outcome.checked and not outcome.data.error
        if formats is None or outcome.source.format in formats
    ]


def distinct(outcomes: Iterable[BoxOutcome]) -> list[BoxOutcome]:
    """Without repeats: test often reads the file of val."""
    firsts: dict[Any, BoxOutcome] = {}
    for outcome in outcomes:
        firsts.setdefault(outcome.source.annotations.file or outcome.source.key, outcome)
    return list(firsts.values())


def class_name(outcome: BoxOutcome, index: int) -> str:
    category = outcome.data.category[index]
    return str(outcome.data.categories[category].name) if category >= 0 else '?'


def box_sample(outcome: BoxOutcome, index: int, remark: str = '') -> Sample:
    data, source = outcome.data, outcome.source
    image = int(data.image[index])
    picture = outcome.image_paths[image] if image >= 0 else None
    numbers = ', '.join(f'{number:g}' for number in data.numbers[index])
    name = class_name(outcome, index)
    if data.label_files:
        path, place = data.label_files[image], f'line {data.ids[index]}'
    elif source.format.in_document:
        path, place = (
            picture or source.annotations.file or '',
            f'annotation {data.ids[index]!r} of {source.annotations.file}',
        )
    else:
        path, place = picture or '', 'a box'
    detail = f'{place}: {name!r} [{numbers}]' + (f', {remark}' if remark else '')
    if picture and source.format in (VOC, ALREADY_LOADED) and np.isfinite(data.sizes[image]).all():
        detail += ' in an image of {:g} x {:g}'.format(*data.sizes[image])
    left, top, right, bottom = outcome.corners[index].tolist()
    return Sample(
        path,
        detail,
        picture,
        boxes=((name, left, top, right, bottom),),
        relative=source.format.relative,
        storage=source.storage,
    )


@dataclass
class Hits:
    parts: list[tuple[BoxOutcome, np.ndarray]]  # indices of annotations, none of them empty

    @classmethod
    def where(cls, outcomes: Iterable[BoxOutcome], test: Callable[[BoxOutcome], Any]) -> Hits:
        with np.errstate(all='ignore'):
            found = [(outcome, np.flatnonzero(test(outcome))) for outcome in outcomes]
        return cls([(outcome, indices) for outcome, indices in found if len(indices)])

    def __bool__(self) -> bool:
        return bool(self.parts)

    @property
    def _distinct(self) -> list[tuple[BoxOutcome, np.ndarray]]:
        kept = distinct(outcome for outcome, _ in self.parts)
        return [part for part in self.parts if part[0] in kept]

    @property
    def sources(self) -> list[BoxSource]:
        return [outcome.source for outcome, _ in self.parts]

    @property
    def count(self) -> int:
        return sum(len(indices) for _, indices in self._distinct)

    @property
    def worst_share(self) -> float:
        return max(len(indices) / len(outcome.fate) for outcome, indices in self.parts)

    @property
    def subject(self) -> str:
        total = sum(len(outcome.fate) for outcome, _ in self._distinct)
        files = [
            o.source.annotations.file for o, _ in self._distinct if o.source.format.in_document
        ]
        return f'{self.count:,} of {plural(total, "box")}' + (
            f' in {listed(files)}' if files else ''
        )

    def verb(self, one: str, many: str) -> str:
        return one if self.count == 1 else many

    def fields(self, remark: Callable[[BoxOutcome, int], str] | None = None) -> dict[str, Any]:
        """What every finding about these boxes has in common."""
        samples = interleaved(
            [box_sample(o, i, remark(o, i) if remark else '') for i in indices[:MOST_SAMPLES]]
            for o, indices in self._distinct
        )
        return dict(sources=self.sources, count=self.count, samples=samples)


def file_settings(sources: Iterable[BoxSource]) -> list[Setting | None]:
    return [source.annotations.setting for source in sources]


def slack_of(outcome: BoxOutcome) -> float:
    return YOLO_SLACK if outcome.source.format.relative else PIXEL_SLACK


def overhanging(outcome: BoxOutcome, corners: np.ndarray) -> np.ndarray:
    slack = slack_of(outcome) + (outcome.source.format is VOC)
    return ((corners[:, :2] < -slack) | (corners[:, 2:] > outcome.image_size + slack)).any(1)


def selected(outcome: BoxOutcome) -> np.ndarray:
    """Annotations of the classes in use, on images that are in use."""
    dismissed = [Fate.NO_SUCH_IMAGE, Fate.MARKED_IGNORE, Fate.IMAGE_LEFT_OUT]
    return (outcome.label >= 0) & ~np.isin(outcome.fate, dismissed)


def in_pixels(outcome: BoxOutcome) -> np.ndarray:
    numbers = outcome.data.numbers
    return (outcome.source.format.relative) & ((numbers > 2).sum(1) >= 2)
