"""What a rule is, and the helpers that all rules share."""

from __future__ import annotations

import inspect
from dataclasses import dataclass
from itertools import chain, zip_longest
from typing import Any, Callable, Iterable, Iterator, Sequence, Union

from mmlabelcheck.model.outcome import Evidence
from mmlabelcheck.model.report import ERROR, MOST_SAMPLES, WARNING, Finding, Fix, Sample, Severity
from mmlabelcheck.model.setting import Patch, Setting
from mmlabelcheck.model.setup import Setup
from mmlabelcheck.model.sources import Source, Split

Results = Iterator[Union[Finding, str]]  # a string says what could not be decided
Check = Callable[[Evidence], Results]

RULES: dict[str, Rule] = {}
CHECKS: list[Check] = []


@dataclass(frozen=True)
class Rule:
    name: str
    documentation: str  # a summary line, then the details
    explains: tuple[str, ...] = ()  # as an error, it makes these mere consequences
    hides: bool = False  # other faults cannot be seen until it is mended
    last_resort: bool = False  # a symptom, which any other error explains

    def __post_init__(self) -> None:
        RULES[self.name] = self

    @property
    def summary(self) -> str:
        return inspect.cleandoc(self.documentation).partition('\n')[0]

    @property
    def details(self) -> str:
        return ' '.join(inspect.cleandoc(self.documentation).partition('\n')[2].split())

    def found(
        self,
        severity: Severity,
        message: str,
        sources: Iterable[Source] = (),
        *,
        notes: Iterable[str | None] = (),
        config: Iterable[Setting | None] = (),
        samples: Iterable[Sample] = (),
        fixes: Iterable[Fix] = (),
        count: int | None = None,
        **more: Any,
    ) -> Finding:
        settings = {setting.key: setting for setting in config if setting and setting.key}
        shown = list({(s.path, s.detail): s for s in samples}.values())
        return Finding(
            self.name,
            severity,
            message,
            tuple(dict.fromkeys(note for note in notes if note)),
            splits_of(sources),
            (len(shown) or len(settings)) if count is None else count,
            tuple(settings.values()),
            tuple(shown[:MOST_SAMPLES]),
            tuple(fix for fix in fixes if fix.patch),
            **more,
        )


def check(function: Check) -> Check:
    CHECKS.append(function)
    return function


def splits_of(sources: Iterable[Source]) -> tuple[Split, ...]:
    return tuple(dict.fromkeys(source.split for source in sources))


def assign(settings: Iterable[Setting | None], value: Any) -> Patch:
    """Give all of them one value. Empty if one that must change cannot."""
    changing = [setting for setting in settings if setting and setting.value != value]
    if not all(setting.editable for setting in changing):
        return {}
    return {key: new for setting in changing for key, new in setting.to(value).items()}


def with_twins(setup: Setup, sources: Sequence[Source], same: Callable[[Any], Any]) -> list[Any]:
    """These sources, and the unjudged ones that are configured alike."""
    kinds = {type(source) for source in sources}
    values = [same(source) for source in sources]
    return [*sources, *(s for s in setup.unused_sources if type(s) in kinds and same(s) in values)]


def interleaved(groups: Iterable[Sequence[Any]]) -> list[Any]:
    """Examples from each group in turn, so that every split is among the first few."""
    rounds = zip_longest(*(group[:MOST_SAMPLES] for group in groups))
    return [item for item in chain.from_iterable(rounds) if item is not None]


def proven(complete: bool) -> Severity:
    """What is absent from a sample may be in the rest."""
    return ERROR if complete else WARNING


def places_of(sources: Iterable[Source]) -> list[Setting]:
    return [setting for source in sources for setting in source.places]
