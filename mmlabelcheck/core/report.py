"""Findings, and the report that holds them."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any, ClassVar, Final, Literal, Mapping, NamedTuple, Sequence

from mmlabelcheck.core.contents import Move
from mmlabelcheck.core.observations import BestScore
from mmlabelcheck.core.reading import Decoder, Storage
from mmlabelcheck.core.recipes import CocoRecipe, ContentRecipe, MaskRecipe
from mmlabelcheck.core.setting import UNSET, Patch, Setting
from mmlabelcheck.core.sources import Split

SCHEMA = 1
Severity = Literal['error', 'warning', 'info']
ERROR: Final = 'error'
WARNING: Final = 'warning'
INFO: Final = 'info'
SEVERITIES: tuple[Severity, ...] = (ERROR, WARNING, INFO)  # the gravest first
MOST_SAMPLES = 20
MOST_FILES = 500  # for a finding whose files the user has to look at one by one


def plain(value: object) -> object:
    """A config value as JSON data."""
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    return value if value is None or isinstance(value, (str, int, float)) else str(value)


class Table(NamedTuple):
    """Rows of text under a header."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]


def _table_as_data(table: Table | None) -> object:
    return plain(table._asdict()) if table else None


@dataclass(frozen=True)
class Sample:
    """A file that shows a finding."""

    path: str
    detail: str = ''
    # The rest says what to draw.
    image: str | None = None
    decoder: Decoder | None = None  # set where the path is a mask
    values: tuple[float, ...] = ()
    boxes: tuple[tuple[str, Sequence[float]], ...] = ()  # a name, and two or four corners
    relative: bool = False  # the boxes are fractions of the image's size
    storage: Storage = None
    image_storage: Storage = None
    move: Move | None = None  # applied to the mask
    beside: Sample | None = None  # what it is to be compared with


@dataclass(frozen=True)
class Fix:
    """A change of the config. Several fixes on one finding are competing options."""

    summary: str
    patch: Patch
    name: str = ''  # what `fix --choose` takes
    cost: str = ''
    verified: bool = False
    reveals: tuple[str, ...] = ()  # faults that this one was hiding
    before: tuple[Setting, ...] = ()
    cfg_options: str | None = None
    doubt: str = ''  # why only the user can choose it
    from_sample: bool = False
    trains: Table | None = None  # afterwards
    command: str | None = None
    untried: str = ''  # It changes this real code, as in "the model", which has not passed with it.
    then_fails: str = ''  # That code was tried, and has failed in this way.
    needs_model: bool = False  # Only a check that runs the model finds what it repairs.

    @property
    def automatic(self) -> bool:
        return not self.doubt and not self.from_sample

    def to_dict(self) -> dict[str, Any]:
        return {
            'summary': self.summary,
            'set': plain({key: new for key, new in self.patch.items() if new is not UNSET}),
            'unset': [key for key, new in self.patch.items() if new is UNSET],
            'verified': self.verified and not self.then_fails,
            'tested': self.verified and not self.untried,
            'name': self.name,
            'cost': self.cost,
            'reveals': list(self.reveals),
            'cfg_options': self.cfg_options,
            'automatic': self.automatic,
            'doubt': self.doubt,
            'trains': _table_as_data(self.trains),
            'command': self.command,
        }


@dataclass(frozen=True)
class Conversion:
    """A run of `mmlabelcheck convert` that repairs the data."""

    source: str
    destination: str
    recipe: MaskRecipe | CocoRecipe | ContentRecipe
    command: str = ''
    patch: Patch = field(default_factory=dict)  # makes the config read the new files
    cfg_options: str | None = None
    doubt: str = ''  # as on a Fix, like the next two
    from_sample: bool = False
    trains: Table | None = None
    fix_command: str | None = None  # makes this conversion, and writes the config that reads it

    @property
    def automatic(self) -> bool:
        return not self.doubt and not self.from_sample

    @property
    def options(self) -> tuple[str, ...]:
        return tuple(self.recipe.options())

    def to_dict(self) -> dict[str, Any]:
        return {
            'command': self.command,
            'set': plain(self.patch),
            'cfg_options': self.cfg_options,
            'summary': self.recipe.summary,
            'automatic': self.automatic,
            'doubt': self.doubt,
            'trains': _table_as_data(self.trains),
            'fix_command': self.fix_command,
        }


@dataclass(frozen=True)
class Finding:
    """One cause, with its evidence and its repairs."""

    rule: str
    severity: Severity
    message: str
    notes: tuple[str, ...] = ()
    splits: tuple[Split, ...] = ()
    count: int = 0
    config: tuple[Setting, ...] = ()
    samples: tuple[Sample, ...] = ()
    fixes: tuple[Fix, ...] = ()
    conversions: tuple[Conversion, ...] = ()
    table: Table | None = None
    assumes: str = ''  # something about the user's code, which makes it a warning

    def to_dict(self) -> dict[str, Any]:
        return {
            'rule': self.rule,
            'severity': self.severity,
            'message': self.message,
            'notes': list(self.notes),
            'splits': list(self.splits),
            'count': self.count,
            'config': [
                {
                    'key': setting.key,
                    'value': plain(setting.value),
                    'file': setting.file,
                    'line': setting.line,
                    'origin': setting.origin,
                }
                for setting in self.config
            ],
            'samples': [{'path': sample.path, 'detail': sample.detail} for sample in self.samples],
            'fixes': [fix.to_dict() for fix in self.fixes],
            'conversions': [conversion.to_dict() for conversion in self.conversions],
            'table': _table_as_data(self.table),
        }


class Coverage(NamedTuple):
    """How many of a split's samples had their labels read."""

    checked: int
    total: int


@dataclass(frozen=True)
class Tally:
    """One split's labels per class, after the config's mapping."""

    unit: Literal['pixels', 'boxes']
    classes: Sequence[str]
    counts: Sequence[int]
    images: Sequence[int]
    stored: int  # all that the files hold
    ignored: int
    dropped: int  # for pixels: out of range
    reasons: Mapping[str, Mapping[str, int]]  # why, and the files' name or value -> count
    image_pixels: Sequence[int] = ()  # all pixels of the masks in which each class occurs
    images_stored: int = 0
    image_reasons: Mapping[str, int] = field(default_factory=dict)  # dropped images, by setting

    @property
    def images_dropped(self) -> int:
        return sum(self.image_reasons.values())

    def to_dict(self) -> dict[str, Any]:
        return {
            'unit': self.unit,
            'classes': list(self.classes),
            'counts': list(self.counts),
            'images': list(self.images),
            'stored': self.stored,
            'trained': sum(self.counts),
            'ignored': self.ignored,
            'dropped': self.dropped,
            'reasons': plain(self.reasons),
            'images_stored': self.images_stored,
            'images_dropped': self.images_dropped,
            'image_reasons': [
                {'setting': name, 'count': count} for name, count in self.image_reasons.items()
            ],
        }


@dataclass(frozen=True)
class Report:
    """The result of a check."""

    findings: tuple[Finding, ...] = ()
    coverage: Mapping[Split, Coverage] = field(default_factory=dict)
    not_checked: tuple[str, ...] = ()
    tallies: Mapping[Split, Tally] = field(default_factory=dict)
    unused_ignores: tuple[str, ...] = ()
    silenced: int = 0
    subject: str = ''
    fix_command: str | None = None
    strict: bool = False
    gaps: tuple[str, ...] = ()  # what keeps the verdict from being "no problems found"
    best_scores: tuple[BestScore, ...] = ()
    about: tuple[str, ...] = ()  # what the files are, where that is the question
    checked: tuple[str, ...] = ()  # the parts of the job that were examined

    all_clear: ClassVar[str] = 'no problems found'

    def at(self, *severities: Severity) -> tuple[Finding, ...]:
        return tuple(finding for finding in self.findings if finding.severity in severities)

    @property
    def alarms(self) -> tuple[Finding, ...]:
        return self.at(ERROR, WARNING)

    @property
    def ok(self) -> bool:
        """Whether there is no error; in a strict check, no warning either."""
        return not self.at(ERROR) and not (self.strict and self.at(WARNING))

    def to_dict(self) -> dict[str, Any]:
        return {
            'schema': SCHEMA,
            'coverage': {split: coverage._asdict() for split, coverage in self.coverage.items()},
            'findings': [finding.to_dict() for finding in self.findings],
            'gaps': list(self.gaps),
            'checked': list(self.checked),
            'not_checked': list(self.not_checked),
            'labels': {split: tally.to_dict() for split, tally in self.tallies.items()},
            'best_scores': [score.to_dict() for score in self.best_scores],
            'about': list(self.about),
            'silenced': self.silenced,
            'unused_ignores': list(self.unused_ignores),
        }
