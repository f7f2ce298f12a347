"""Masks that are judged together, and how well a setting fits them."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Collection, Iterable, NamedTuple, Sequence

from mmlabelcheck.effects.allowed_labels import class_count, ignore_values, void_settings
from mmlabelcheck.effects.values import after_cast, trained_value
from mmlabelcheck.model.outcome import Evidence, MaskOutcome
from mmlabelcheck.model.report import MOST_SAMPLES, Conversion, Sample, Table
from mmlabelcheck.model.setting import Patch, Setting
from mmlabelcheck.model.setup import Setup
from mmlabelcheck.model.sources import MaskSource
from mmlabelcheck.model.words import label_range, listed, plural, share
from mmlabelcheck.rules.conversions import mask_conversions
from mmlabelcheck.rules.rule import assign, interleaved, with_twins

_TABLE_ROWS = 24


class Fit(NamedTuple):
    bad: set[float]  # stored values that are neither a class nor ignored
    empty: list[int]  # classes without a pixel
    ignored: int  # pixels

    @property
    def exact(self) -> bool:
        return not self.bad and not self.empty


@dataclass(frozen=True)
class Group:
    setup: Setup
    outcomes: tuple[MaskOutcome, ...]
    size: int

    def only(self, outcomes: Iterable[MaskOutcome]) -> Group:
        return replace(self, outcomes=tuple(outcomes))

    @property
    def sources(self) -> list[MaskSource]:
        return [outcome.source for outcome in self.outcomes]

    @property
    def first(self) -> MaskSource:
        return self.outcomes[0].source

    @cached_property
    def distinct(self) -> list[MaskOutcome]:
        """Without repeats: test often reads the files of val."""
        return list({id(o.source.listing): o for o in reversed(self.outcomes)}.values())[::-1]

    @cached_property
    def pixels(self) -> Counter[float]:
        return sum((Counter(outcome.pixels) for outcome in self.distinct), Counter())

    @property
    def levels(self) -> set[int]:
        """The stored values as the loader's cast leaves them."""
        return {after_cast(value, self.first.mapping.values) for value in self.pixels}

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

    @property
    def coverage(self) -> str:
        total = sum(outcome.total for outcome in self.distinct)
        return f'all {total:,} read' if self.complete else f'{self.file_count:,} of {total:,} read'

    @cached_property
    def voids(self) -> set[int]:
        """Every value that the config ignores anywhere. Disagreement has a rule of its own."""
        declared = {s.value for s in void_settings(self.setup) if s.value is not None}
        inert = {source.ignore.value for source in self.sources if source.ignore}
        return declared | inert | ignore_values(self.setup, self.first.split)

    @property
    def void(self) -> int | None:
        return min(ignore_values(self.setup, self.first.split), default=None)

    def name(self, label: int) -> str:
        names = self.first.classes.names or ()
        return repr(names[label]) if 0 <= label < len(names) else f'class {label}'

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
        return sum(len(outcome.holders(values)) for outcome in self.distinct)

    def is_stray(self, values: Collection[float]) -> bool:
        """Whether these are accidents: in few files, or next to no pixels."""
        files, pixels = self.holding(values), sum(self.pixels[value] for value in values)
        few_files = files * 10 < self.file_count or (files == 1 and self.file_count > 2)
        return few_files or pixels * 2000 < sum(self.pixels.values())

    def offenders(self, values: Collection[float]) -> list[MaskSource]:
        return [o.source for o in self.outcomes if any(value in o.pixels for value in values)]

    def samples(self, values: Collection[float]) -> list[Sample]:
        def sample(outcome: MaskOutcome, path: str) -> Sample:
            counts = {v: n for v, n in outcome.files[path].counts.items() if v in values}
            detail = listed((f'{v} ({plural(n, "pixel")})' for v, n in counts.items()), 4)
            verb = 'leaves the pipeline with' if outcome.observed else 'holds'
            return mask_sample(outcome.source, path, f'{verb} {detail}', tuple(counts))

        return interleaved(
            [sample(outcome, path) for path in outcome.holders(values)[:MOST_SAMPLES]]
            for outcome in self.distinct
        )

    def in_masks(self, values: Collection[float]) -> str:
        return f'{self.holding(values):,} of {plural(self.file_count, "mask")}'

    def fields(self, values: Collection[float]) -> dict[str, Any]:
        """What every finding about these stored values has in common."""
        return dict(
            sources=self.offenders(values), count=self.holding(values), samples=self.samples(values)
        )

    def table(self) -> Table:
        """From stored value to trained class."""
        total, ignores = sum(self.pixels.values()), ignore_values(self.setup, self.first.split)
        labels = {value: label for o in self.distinct for value, label in o.table.items()}
        kept = sorted(value for value, _ in self.pixels.most_common(_TABLE_ROWS))
        rows = []
        for value in kept:
            label = labels[value]
            meaning = self.name(label) if 0 <= label < self.size else f'{label}, out of range'
            meaning = 'ignored' if label in ignores else meaning
            rows.append((str(value), meaning, share(self.pixels[value], total)))
        if rest := set(self.pixels) - set(kept):
            amount = share(sum(self.pixels[value] for value in rest), total)
            rows.append((plural(len(rest), 'other'), '', amount))
        rows += [('-', self.name(label), 'never') for label in self.fit().empty[:5]]
        origin = 'from the pipeline' if self.observed else 'in the files'
        return Table((origin, 'trained as', 'pixels'), rows)

    @property
    def allowed(self) -> str:
        ignores = sorted(ignore_values(self.setup, self.first.split))
        rest = f'and {listed(ignores)} is ignored' if ignores else 'and nothing is ignored'
        return f'The {self.size} classes are {label_range(self.size)}, {rest}.'

    @property
    def count_settings(self) -> list[Setting]:
        """Where the number of classes comes from."""
        if self.first.classes.names:
            return [source.classes.setting for source in self.sources]
        return [head.size for head in self.setup.pixel_heads]

    def reduce_patch(self, flag: bool) -> Patch:
        sources = with_twins(
            self.setup, self.sources, lambda s: (s.classes.names, s.mapping.values)
        )
        if not all(source.mapping.reduce_zero for source in sources):
            return {}
        return assign(
            [f for s in sources for f in (s.mapping.reduce_zero, *s.mapping.reduce_zero_copies)],
            flag,
        )

    def conversions(self, *options: str) -> tuple[Conversion, ...]:
        return () if self.observed else mask_conversions(self.setup, self.sources, options)


def groups(evidence: Evidence) -> list[Group]:
    setup = evidence.setup
    by_meaning: dict[str, list[MaskOutcome]] = {}
    for outcome in evidence.masks:
        source = outcome.source
        if class_count(source, setup):
            mapping = replace(source.mapping.values, reduce_zero=False)
            meaning = source.classes.names, mapping, outcome.observed
            by_meaning.setdefault(repr(meaning), []).append(outcome)
    return [Group(setup, tuple(alike), _size(setup, alike)) for alike in by_meaning.values()]


def _size(setup: Setup, outcomes: list[MaskOutcome]) -> int:
    size, names = (
        class_count(outcomes[0].source, setup) or 0,
        outcomes[0].source.classes.names or (),
    )
    # A small head under a public dataset's names means own classes, unless the masks use the names.
    labels = {label for outcome in outcomes for label in outcome.table.values()} - {255}
    return len(names) if size < max(labels, default=0) < len(names) else size


def void_patch(setup: Setup, value: int, classes: int) -> Patch:
    """One ignore value everywhere: heads, losses, padding, crop and evaluators."""
    settings = [setting for head in setup.pixel_heads for setting in head.ignores]
    old = {setting.value for setting in settings}
    settings += [e.ignore for e in setup.evaluators if e.ignore]
    for source in setup.every_source:
        if isinstance(source, MaskSource):
            fills = [step.fill for step in source.pipeline.steps if step.fill]
            # A fill with a class of its own choosing was not meant as void.
            settings += [f for f in fills if f.value in old or not 0 <= f.value < classes]
            settings += [*source.pipeline.ignores, *filter(None, [source.ignore])]
    return assign(settings, value)


def mask_sample(source: MaskSource, path: str, detail: str, values: Sequence[float] = ()) -> Sample:
    listing = source.listing
    paired = listing and listing.images and path in listing.labels
    image = listing.images[listing.labels.index(path)] if listing and paired else None
    return Sample(
        path, detail, image, source.decoding.decoder, tuple(values), storage=source.storage
    )
