"""The annotations that a rule selects, across datasets, and how findings speak of them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Callable, Iterable, Iterator, Sequence

import numpy as np

from mmlabelcheck.core.box_formats import BoxLayout, Fate
from mmlabelcheck.core.outcome import BoxOutcome, Evidence
from mmlabelcheck.core.report import ERROR, INFO, WARNING, Sample, Severity
from mmlabelcheck.core.setting import Setting
from mmlabelcheck.core.sources import BoxSource
from mmlabelcheck.core.words import agreeing, listed, plural
from mmlabelcheck.rules.listing import limit
from mmlabelcheck.rules.rule import Affected, interleave


def select_annotated(evidence: Evidence) -> list[BoxOutcome]:
    """The detection datasets whose annotations were read."""
    return [outcome for outcome in evidence.boxes if outcome.checked and not outcome.data.error]


def select_documents(evidence: Evidence) -> list[BoxOutcome]:
    return [outcome for outcome in select_annotated(evidence) if outcome.source.format.in_document]


def distinct(outcomes: Iterable[BoxOutcome]) -> list[BoxOutcome]:
    """Without repeats: test often reads the file of val."""
    firsts: dict[str, BoxOutcome] = {}
    for outcome in outcomes:
        firsts.setdefault(outcome.source.annotations.file or outcome.source.key, outcome)
    return list(firsts.values())


def are_selected(outcome: BoxOutcome) -> np.ndarray:
    """Annotations of the classes in use, on images that are in use."""
    dismissed = [Fate.NO_SUCH_IMAGE, Fate.MARKED_IGNORE, Fate.IMAGE_LEFT_OUT]
    return (outcome.label >= 0) & ~np.isin(outcome.fate, dismissed)


def file_settings(sources: Iterable[BoxSource]) -> list[Setting | None]:
    return [source.annotations.setting for source in sources]


def convertible_files(sources: Iterable[BoxSource]) -> list[str]:
    files = (source.annotations.file for source in sources if source.format.convertible)
    return list(dict.fromkeys(filter(None, files)))


def box_sample(outcome: BoxOutcome, index: int, remark: str = '') -> Sample:
    return next(_make_samples(outcome, [index], [remark]))


def _make_samples(
    outcome: BoxOutcome, indices: Sequence[int], remarks: Iterable[str]
) -> Iterator[Sample]:
    """Each column is read at once, since a baseline may ask for a hundred thousand boxes."""
    data, source, file = outcome.data, outcome.source, outcome.source.annotations.file or ''
    shapes = data.numbers if source.format.is_rotated else outcome.corners
    columns = (one[indices].tolist() for one in (data.image, data.category, data.numbers, shapes))
    spelling = ', '.join(['%g'] * data.numbers.shape[1])
    in_document, shows_size = source.format.in_document, source.format.layout is BoxLayout.XYXY
    relative, storage = source.format.relative, source.image_loading.storage
    for index, remark, image, category, numbers, shape in zip(indices, remarks, *columns):
        picture = outcome.image_paths[image] if image >= 0 else None
        name = str(data.categories[category].name) if category >= 0 else '?'
        if data.label_files:
            path, place = data.label_files[image], f'line {data.ids[index]}'
        elif in_document:
            path, place = picture or file, f'annotation {data.ids[index]!r} of {file}'
        else:
            path, place = picture or '', 'a box'
        detail = f'{place}: {name!r} [{spelling % tuple(numbers)}]'
        if remark:
            detail += f', {remark}'
        if shows_size and picture and np.isfinite(data.sizes[image]).all():
            detail += '; the image is {:g} x {:g}'.format(*data.sizes[image])
        yield Sample(
            path, detail, picture, boxes=((name, shape),), relative=relative, image_storage=storage
        )


@dataclass
class Hits:
    """The annotations of several datasets that meet one test. It is false where there are none."""

    indices: dict[BoxOutcome, np.ndarray]  # only of the datasets that have some

    @classmethod
    def where(
        cls, outcomes: Iterable[BoxOutcome], test: Callable[[BoxOutcome], np.ndarray]
    ) -> Hits:
        with np.errstate(all='ignore'):
            found = {outcome: np.flatnonzero(test(outcome)) for outcome in outcomes}
        return cls({outcome: indices for outcome, indices in found.items() if len(indices)})

    def __bool__(self) -> bool:
        return bool(self.indices)

    @property
    def first(self) -> BoxOutcome:
        return next(iter(self.indices))

    @property
    def sources(self) -> list[BoxSource]:
        return [outcome.source for outcome in self.indices]

    @property
    def count(self) -> int:
        return sum(len(self.indices[outcome]) for outcome in distinct(self.indices))

    @property
    def worst_share(self) -> float:
        """Of any one dataset's annotations."""
        return max(len(indices) / len(outcome.fate) for outcome, indices in self.indices.items())

    @property
    def subject(self) -> str:
        """As in "3 of 40 boxes in train.json"."""
        outcomes = distinct(self.indices)
        text = f'{self.count:,} of {plural(sum(len(o.fate) for o in outcomes), "box")}'
        files = [o.source.annotations.file for o in outcomes if o.source.format.in_document]
        return f'{text} in {listed(files)}' if files else text

    def verb(self, one: str, many: str) -> str:
        return agreeing(self.count, one, many)

    def affected(self, remark: Callable[[BoxOutcome, int], str] | None = None) -> Affected:
        def list_samples(outcome: BoxOutcome) -> list[Sample]:
            indices = [*map(int, limit(self.indices[outcome]))]
            remarks = (remark(outcome, index) if remark else '' for index in indices)
            return list(_make_samples(outcome, indices, remarks))

        samples = interleave(map(list_samples, distinct(self.indices)))
        return Affected(self.sources, self.count, samples)


def severity_by_share(share: float, warn_from: float = 0.001) -> Severity:
    """For a fault that drops this share of a dataset's annotations, and does not crash."""
    if share >= 0.5:
        return ERROR
    return WARNING if share >= warn_from else INFO


def sort_repeated(keys: np.ndarray) -> np.ndarray:
    """The indices of the keys that occur more than once, sorted by key and then by index."""
    ordered = np.sort(keys)  # This is several times as quick as sorting all the indices.
    indices = np.flatnonzero(np.isin(keys, ordered[1:][ordered[1:] == ordered[:-1]]))
    return indices[np.argsort(keys[indices], kind='stable')]
