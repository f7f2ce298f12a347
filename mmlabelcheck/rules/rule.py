"""What a rule is, and how it makes a finding."""

from __future__ import annotations

import inspect
from dataclasses import dataclass, field, replace
from enum import Flag, auto
from types import ModuleType
from typing import Callable, Iterable, Mapping, NamedTuple, Sequence, TypeVar

from mmlabelcheck.core.report import (
    ERROR,
    WARNING,
    Conversion,
    Finding,
    Fix,
    Sample,
    Severity,
    Table,
)
from mmlabelcheck.core.setting import Setting
from mmlabelcheck.core.sources import Source, splits_of
from mmlabelcheck.core.spread import take_turns
from mmlabelcheck.rules.listing import limit

Item = TypeVar('Item')


class Affected(NamedTuple):
    """The files or boxes that a finding is about."""

    sources: Sequence[Source]
    amount: int
    samples: Sequence[Sample]


class Stock(Flag):
    """The code that a rule takes to be as its library released it.

    Where that code is the user's own and was not seen to run, the rule's findings are warnings.
    """

    NOTHING = 0
    PIPELINE = auto()  # It leaves the labels as the loader gives them.
    LOSS_AND_METRIC = auto()  # They take the masks of a split as they come.
    HEAD = auto()  # This means the heads that the finding names.


Condition = Callable[[Finding, Finding], bool]  # It is given the cause, and then the symptom.


@dataclass(frozen=True, eq=False)
class Rule:
    """One kind of fault. Users silence it by its name, so the name never changes."""

    name: str
    documentation: str  # a summary line, then the details
    example: str
    repair: str  # of that example
    # An error of this rule causes these other rules to fire, so they are not shown in its splits.
    hides: Sequence[str] = ()
    # These are hidden under a condition of their own, whatever the severity and the split.
    hides_if: Mapping[str, Condition] = field(default_factory=dict)
    assumes: Stock = Stock.NOTHING
    # Other faults cannot be seen until this one is repaired, so its fix may bring up a new finding.
    blocks_checks: bool = False
    # Its samples only illustrate a fault of the whole dataset, so a baseline does not list them.
    shows_examples: bool = False
    # It is given another finding and one of this rule. If the other is the effect of this one and
    # makes the better headline, it returns the two as one finding.
    join: Callable[[Finding, Finding], Finding | None] | None = None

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
        affected: Affected | None = None,
        count: int | None = None,
        samples: Iterable[Sample] = (),
        config: Iterable[Setting | None] = (),
        table: Table | None = None,
        notes: Iterable[str | None] = (),
        fixes: Iterable[Fix] = (),
        conversions: Iterable[Conversion] = (),
    ) -> Finding:
        """``affected`` gives sources, count and samples at once.

        Repeats are dropped, and so are a note or setting that is None and a fix with no change.
        """
        if affected:
            sources, count, samples = affected
        settings = {setting.key: setting for setting in config if setting and setting.key}
        shown = list({(sample.path, sample.detail): sample for sample in samples}.values())
        return Finding(
            rule=self.name,
            severity=severity,
            message=message,
            notes=tuple(dict.fromkeys(note for note in notes if note)),
            splits=splits_of(sources),
            count=(len(shown) or len(settings)) if count is None else count,
            config=tuple(settings.values()),
            samples=tuple(limit(shown)),
            fixes=tuple(replace(fix, name=fix.name or self.name) for fix in fixes if fix.patch),
            conversions=tuple(conversions),
            table=table,
        )


def list_rules(*modules: ModuleType) -> list[Rule]:
    """Return the rules that these modules define or import."""
    return [one for module in modules for one in vars(module).values() if isinstance(one, Rule)]


def interleave(groups: Iterable[Sequence[Item]]) -> list[Item]:
    """Examples from each group in turn, so that every split is among the first few."""
    return list(take_turns(limit(group) for group in groups))


def proven(complete: bool) -> Severity:
    """What is absent from a sample may be in the rest."""
    return ERROR if complete else WARNING


def places_of(sources: Iterable[Source]) -> list[Setting]:
    return [setting for source in sources for setting in source.places]


def first_of(sample: Sample, count: int) -> str:
    """A headline that names the first of some faulty lines."""
    text = f'{sample.path}, {sample.detail}'
    return f'{text} (and {count - 1:,} more)' if count > 1 else text
