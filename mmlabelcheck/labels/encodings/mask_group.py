"""Masks that are judged together, and how well a setting fits them."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Collection, Iterable, NamedTuple

import numpy as np

from mmlabelcheck.core.outcome import Evidence, MaskOutcome
from mmlabelcheck.core.recipes import Stored
from mmlabelcheck.core.regions import Levels, Regions
from mmlabelcheck.core.scan_results import entries
from mmlabelcheck.core.setup import Setup
from mmlabelcheck.core.sources import MaskSource, Source, Split, splits_of
from mmlabelcheck.labels.allowed_labels import class_count, ignore_values, void_settings
from mmlabelcheck.labels.encodings.judge import SPECK, Weights
from mmlabelcheck.labels.masks import stored_outcome
from mmlabelcheck.labels.values import cast_value, trained_value

_MOST_VALUES_TRIED = 32


class Fit(NamedTuple):
    """How the stored values meet the classes, under one setting."""

    bad: set[float]  # stored values that are neither a class nor ignored
    empty: list[int]  # classes without a pixel
    ignored: int  # pixels

    @property
    def exact(self) -> bool:
        return not self.bad and not self.empty


@dataclass(frozen=True)
class MaskGroup:
    """Datasets with the same classes and mapping, whose values therefore mean the same."""

    setup: Setup
    outcomes: tuple[MaskOutcome, ...]
    size: int  # the number of classes
    set_aside: tuple[MaskOutcome, ...] = ()  # more of them, which fit exactly

    def only(self, outcomes: Iterable[MaskOutcome]) -> MaskGroup:
        return replace(self, outcomes=tuple(outcomes))

    def of(self, sources: Collection[Source]) -> MaskGroup:
        return self.only(outcome for outcome in self.outcomes if outcome.source in sources)

    def without(self, values: Collection[float]) -> MaskGroup:
        """As if no mask held these stored values."""
        return self.only(
            replace(
                outcome,
                pixels={v: count for v, count in outcome.pixels.items() if v not in values},
                table={v: label for v, label in outcome.table.items() if v not in values},
            )
            for outcome in self.outcomes
        )

    def drop_files(self, paths: Collection[str]) -> MaskGroup:
        return self.only(
            replace(
                stored_outcome(o.source, {p: f for p, f in o.files.items() if p not in paths}),
                regions=o.regions,
            )
            for o in self.outcomes
        )

    def select_files(self, values: Collection[float]) -> MaskGroup:
        """The masks that hold one of these stored values."""
        holders = {path for outcome in self.outcomes for path in outcome.holders(values)}
        return self.drop_files(self.paths - holders)

    def split_by_reduce_zero(self) -> list[MaskGroup]:
        """The datasets that keep 0, and those that reduce it, as far as there are any."""
        parts = (
            [
                outcome
                for outcome in self.outcomes
                if outcome.source.mapping.values.reduce_zero == flag
            ]
            for flag in (False, True)
        )
        return [self.only(part) for part in parts if part]

    @property
    def sources(self) -> list[MaskSource]:
        return [outcome.source for outcome in self.outcomes]

    @property
    def paths(self) -> set[str]:
        return {path for outcome in self.outcomes for path in outcome.files}

    @property
    def first(self) -> MaskSource:
        return self.outcomes[0].source

    @cached_property
    def distinct(self) -> list[MaskOutcome]:
        """Without repeats: test often reads the files of val."""
        by_listing: dict[int, MaskOutcome] = {}
        for outcome in self.outcomes:
            by_listing.setdefault(id(outcome.source.listing), outcome)
        return list(by_listing.values())

    @cached_property
    def pixels(self) -> Counter[float]:
        """By stored value."""
        return sum((Counter(outcome.pixels) for outcome in self.distinct), Counter())

    @property
    def pixel_count(self) -> int:
        return sum(self.pixels.values())

    @property
    def levels(self) -> set[int]:
        """The stored values as the loader's cast leaves them."""
        return {cast_value(value, self.first.mapping.values) for value in self.pixels}

    @property
    def labels(self) -> set[int]:
        """The values as they are trained, void aside."""
        return {label for outcome in self.outcomes for label in outcome.table.values()} - self.voids

    @property
    def stored_classes(self) -> int:
        """How many different values the files should hold, void aside."""
        return self.size + 1 if self.reduces else self.size

    @property
    def file_count(self) -> int:
        return sum(len(outcome.files) for outcome in self.distinct)

    @property
    def complete(self) -> bool:
        return all(outcome.complete for outcome in self.outcomes)

    @property
    def observed(self) -> bool:
        return any(outcome.observed for outcome in self.outcomes)

    @property
    def reduces(self) -> bool:
        return self.first.mapping.values.reduce_zero and not self.observed

    @cached_property
    def voids(self) -> set[int]:
        """Every value that the config ignores anywhere. Disagreement has a rule of its own."""
        declared = {s.value for s in void_settings(self.setup) if s.value is not None}
        on_dataset = {source.ignore.value for source in self.sources if source.ignore}
        return declared | on_dataset | ignore_values(self.setup, self.first.split)

    @property
    def void(self) -> int | None:
        return min(ignore_values(self.setup, self.first.split), default=None)

    def fit(self, voids: Collection[int] | None = None, **changes: Any) -> Fit:
        """How the masks would fit with other ignore values, or a changed ValueMap."""
        voids = self.voids if voids is None else voids
        bad, present, ignored = set(), set(), 0
        for outcome in self.distinct:
            mapping = replace(outcome.source.mapping.values, **changes)
            for value, count in outcome.pixels.items():
                label = outcome.table[value] if outcome.observed else trained_value(value, mapping)
                present.add(label)
                if label in voids:
                    ignored += count
                elif not 0 <= label < self.size:
                    bad.add(value)
        return Fit(bad, [label for label in range(self.size) if label not in present], ignored)

    def holding(self, values: Collection[float]) -> int:
        """How many masks hold one of these stored values."""
        return sum(len(outcome.holders(values)) for outcome in self.distinct)

    @cached_property
    def regions(self) -> list[Regions]:
        """Empty where they were not measured."""
        return [one for o in self.distinct for path, one in o.regions.items() if path in o.files]

    @cached_property
    def weights(self) -> Weights:
        files: Counter[Stored] = Counter()
        for part in (part for outcome in self.distinct for part in entries(outcome.files)):
            values, counts = np.unique(part.value, return_counts=True)
            files.update(dict(zip(values.tolist(), counts.tolist())))
        pixels: dict[Stored, int] = dict(self.pixels.items())
        return Weights(pixels, files, self.file_count, Levels(self.regions))

    @cached_property
    def flat_levels(self) -> list[float]:
        """The stored values that form regions, as classes do and damaged edges do not."""
        found = self.weights.find_levels()
        return [value for value in found if not isinstance(value, tuple) and value in self.pixels]

    @cached_property
    def strays(self) -> list[float]:
        return [value for value in self.weights.find_strays() if not isinstance(value, tuple)]

    def are_specks(self, values: Collection[float]) -> bool:
        """Whether these are too few pixels in each mask to be an object, or have no such shape."""
        pixels = sum(self.pixels[value] for value in values)
        return pixels <= SPECK * self.holding(values) or set(values) <= set(self.strays)

    def accidents(self, values: Collection[float]) -> list[float]:
        """Those of these stored values that are too rare to be classes."""
        if self.is_stray(values):
            return list(values)
        return [v for v in values if len(values) <= _MOST_VALUES_TRIED and self.is_stray([v])]

    def is_stray(self, values: Collection[float]) -> bool:
        """Whether these are accidents: in few files, or next to no pixels."""
        files, pixels = self.holding(values), sum(self.pixels[value] for value in values)
        few_files = files * 10 < self.file_count or (files == 1 and self.file_count > 2)
        return few_files or pixels * 2000 < self.pixel_count or set(values) <= set(self.strays)

    def offenders(self, values: Collection[float]) -> list[MaskSource]:
        return [o.source for o in self.outcomes if any(value in o.pixels for value in values)]

    def other_splits(self) -> tuple[Split, ...]:
        """The other splits that have masks, unless this group holds the training masks."""
        own = splits_of(self.sources)
        if 'train' in own:
            return ()
        return splits_of(
            s for s in self.setup.masks if s.split not in own and s.listing and s.listing.labels
        )


def mask_groups(evidence: Evidence) -> list[MaskGroup]:
    setup = evidence.setup
    by_meaning: dict[str, list[MaskOutcome]] = {}
    for outcome in evidence.masks:
        source = outcome.source
        if class_count(source, setup):
            mapping = replace(source.mapping.values, reduce_zero=False)
            meaning = source.classes.names, mapping, outcome.observed
            by_meaning.setdefault(repr(meaning), []).append(outcome)
    return [MaskGroup(setup, tuple(alike), _size(setup, alike)) for alike in by_meaning.values()]


def _size(setup: Setup, outcomes: list[MaskOutcome]) -> int:
    size, names = (
        class_count(outcomes[0].source, setup) or 0,
        outcomes[0].source.classes.names or (),
    )
    # A small head under a public dataset's names means own classes, unless the masks use the names.
    labels = {label for outcome in outcomes for label in outcome.table.values()} - {255}
    return len(names) if size < max(labels, default=0) < len(names) else size
