"""Findings, and the report that holds them."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from typing import Any, Callable, Final, Literal, Mapping, NamedTuple, Sequence, Union

from mmlabelcheck.core.contents import Move
from mmlabelcheck.core.edits import Edit, is_list_of_parts, list_edits, name_parts
from mmlabelcheck.core.misfits import Cure
from mmlabelcheck.core.observations import BestScore
from mmlabelcheck.core.reading import Decoder, Storage
from mmlabelcheck.core.recipes import CocoRecipe, ContentRecipe, MaskRecipe
from mmlabelcheck.core.secrets import has_secrets, hide_secrets
from mmlabelcheck.core.setting import UNSET, Patch, Setting
from mmlabelcheck.core.sources import Split
from mmlabelcheck.core.words import listed

SCHEMA = 1
Severity = Literal['error', 'warning', 'info']
ERROR: Final = 'error'
WARNING: Final = 'warning'
INFO: Final = 'info'
SEVERITIES: tuple[Severity, ...] = (ERROR, WARNING, INFO)  # the gravest first
Recipe = Union[MaskRecipe, CocoRecipe, ContentRecipe]
MOST_SAMPLES = 20
MOST_FILES = 500  # for a finding whose files the user has to look at one by one


def plain(value: object, key: str = '') -> object:
    """Return the config value at this key as JSON data, without its secrets."""
    return _make_plain(hide_secrets(value, key))


def _make_plain(value: object) -> object:
    if isinstance(value, Mapping):
        return {str(key): _make_plain(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_make_plain(item) for item in value]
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
class Repair:
    """What a fix of the config and a conversion of the files have in common."""

    summary: str
    patch: Patch
    doubt: str = ''  # why only the user can choose it
    from_sample: bool = False
    trains: Table | None = None  # afterwards
    command: str | None = None
    cfg_options: str | None = None
    name: str = ''  # what `fix --choose` takes; a finding's first conversions go by its rule

    @property
    def automatic(self) -> bool:
        return not self.doubt and not self.from_sample

    def to_dict(self) -> dict[str, Any]:
        return {
            'summary': self.summary,
            'set': plain(self.patch),
            'cfg_options': self.cfg_options,
            'automatic': self.automatic,
            'doubt': self.doubt,
            'trains': _table_as_data(self.trains),
            'command': self.command,
            'name': self.name,
        }


@dataclass(frozen=True)
class Fix(Repair):
    """A change of the config. Several fixes on one finding are competing options."""

    cost: str = ''
    verified: bool = False
    reveals: tuple[str, ...] = ()  # faults that this one was hiding
    reveals_an_error: bool = False
    before: tuple[Setting, ...] = ()
    untried: str = ''  # It changes this real code, as in "the model", which has not passed with it.
    then_fails: str = ''  # That code was tried, and has failed in this way.
    needs_model: bool = False  # Only a check that runs the model finds what it repairs.
    is_guess: bool = False  # No rule has derived it, so the real code has to pass with it.
    reason: str = ''  # It says why such a guess is what the user meant.

    @classmethod
    def from_cure(cls, cure: Cure) -> Fix:
        names = listed(dict.fromkeys(key.rpartition('.')[2] for key in cure.patch))
        doubt = '' if cure.why else 'only you know whether this is what you meant'
        verb = 'remove' if all(value is UNSET for value in cure.patch.values()) else 'change'
        summary = cure.summary or f'{verb} {names}'
        return cls(summary, cure.patch, doubt, is_guess=True, reason=cure.why)

    def to_dict(self) -> dict[str, Any]:
        whole = dict(self.patch)
        edits: list[Edit] = []
        for old in self.before:
            may_be_secret = not old.is_literal or has_secrets(whole[old.key])
            if may_be_secret and is_list_of_parts(old.value) and is_list_of_parts(whole[old.key]):
                edits += list_edits(old.key, old.value, whole.pop(old.key))
        return {
            **super().to_dict(),
            'set': plain({key: new for key, new in whole.items() if new is not UNSET}),
            'unset': [key for key, new in whole.items() if new is UNSET],
            'edits': [dict(one._asdict(), value=plain(one.value, one.key)) for one in edits],
            'verified': self.verified and not self.then_fails,
            'tested': self.verified and not self.untried,
            'cost': self.cost,
            'reveals': list(self.reveals),
        }


@dataclass(frozen=True)
class Conversion(Repair):
    """A run of `mmlabelcheck convert`. Its patch makes the config read the new files."""

    source: str = ''
    destination: str = ''
    recipe: Recipe = MaskRecipe()
    fix_command: str | None = None  # makes this conversion, and writes the config that reads it

    @classmethod
    def of(cls, source: str, destination: str, recipe: Recipe, patch: Patch) -> Conversion:
        return cls(recipe.summary, patch, source=source, destination=destination, recipe=recipe)

    @property
    def options(self) -> tuple[str, ...]:
        return tuple(self.recipe.options())

    def to_dict(self) -> dict[str, Any]:
        return dict(super().to_dict(), summary=self.recipe.summary, fix_command=self.fix_command)


def _show_setting(setting: Setting) -> object:
    """Of a list of parts only the types are given, since the finding is about the list."""
    if names := name_parts(setting.value):
        return [{'type': name} for name in names]
    return plain(setting.value, setting.key)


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
    guesses: tuple[Fix, ...] = ()  # The first that passes its trial becomes the fix.
    assumes: str = ''  # something about the user's code, which makes it a warning

    def group_conversions(self) -> dict[str, list[Conversion]]:
        """Return the conversions that are carried out together, by the name of that choice."""
        groups: dict[str, list[Conversion]] = {}
        for conversion in self.conversions:
            groups.setdefault(conversion.name or self.rule, []).append(conversion)
        return groups

    def change_repairs(self, change: Callable[[Any], Any]) -> Finding:
        """Return this finding with each fix and each conversion changed in the same way."""
        fixes, conversions = map(change, self.fixes), map(change, self.conversions)
        return replace(self, fixes=tuple(fixes), conversions=tuple(conversions))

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
                    'value': _show_setting(setting),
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


class AffectedFile(NamedTuple):
    """One file or annotation of a finding. The path is empty where the finding names none."""

    rule: str
    severity: Severity
    split: str
    path: str
    detail: str


class Acceptance(NamedTuple):
    """What a baseline has done to the warnings."""

    accepted: int  # It counts files, and warnings that name none.
    unmatched: tuple[str, ...]  # These entries fit no warning.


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
    baseline: Acceptance | None = None
    affected: tuple[AffectedFile, ...] = ()  # It is filled only on request.

    def spell_no_alarms(self) -> str:
        """Return the verdict of a report that has no error and no warning."""
        new = ' new' if self.baseline and self.baseline.accepted else ''
        return f'nothing{new} found in what was checked' if self.gaps else f'no{new} problems found'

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
            'baseline': plain(self.baseline._asdict()) if self.baseline else None,
            'unused_ignores': list(self.unused_ignores),
        }
