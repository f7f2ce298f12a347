"""Apply the user's own rules to every sample, and make one finding for each rule."""

from __future__ import annotations

import inspect
import math
import time
import traceback
from dataclasses import dataclass, field, replace
from itertools import chain, zip_longest
from typing import Iterable, Iterator, Sequence

from mmlabelcheck.core.errors import describe
from mmlabelcheck.core.paths import is_library_file, shorten_path
from mmlabelcheck.core.report import ERROR, MOST_SAMPLES, WARNING, Finding, Sample
from mmlabelcheck.core.sources import MaskSource, Source
from mmlabelcheck.core.user_rules import UserRule
from mmlabelcheck.core.words import agreeing, brief, listed, plural
from mmlabelcheck.engine.user_samples import (
    DatasetEntry,
    LabelsUnavailable,
    UserSample,
    list_lacking,
)
from mmlabelcheck.rules.masks.wording import mask_sample
from mmlabelcheck.rules.user_rules import document_user_rule

_LONGEST_DETAIL = 200  # characters
_MOST_BOXES = 40  # in a picture


@dataclass
class _Matches:
    """The samples on which a rule has had one kind of result. Only the first few are kept."""

    count: int = 0
    samples: list[Sample] = field(default_factory=list)
    sources: dict[str, Source] = field(default_factory=dict)  # by their keys

    def add(self, entry: DatasetEntry, detail: str) -> None:
        self.count += 1
        self.sources[entry.source.key] = entry.source
        if len(self.samples) < MOST_SAMPLES:
            self.samples.append(_show_entry(entry, detail))


@dataclass
class _Results:
    """What one rule has said so far."""

    rule: UserRule
    passed: int = 0
    broken: _Matches = field(default_factory=_Matches)
    raised: _Matches = field(default_factory=_Matches)
    skipped: _Matches = field(default_factory=_Matches)  # The rule could not be applied to these.


class UserRuleRunner:
    """It can stop and go on, so that a job need not wait for a large dataset."""

    def __init__(self, rules: Iterable[UserRule]) -> None:
        self._results = [_Results(rule) for rule in rules]
        self._entries: Iterator[DatasetEntry] | None = None
        self.is_done = not self._results

    @property
    def has_started(self) -> bool:
        return self._entries is not None

    @property
    def names(self) -> list[str]:
        return [results.rule.name for results in self._results]

    @property
    def applied(self) -> list[str]:
        """The names of the rules that have judged at least one sample."""
        return [one.rule.name for one in self._results if one.passed or one.broken.count]

    def start(self, datasets: Sequence[Iterable[DatasetEntry]]) -> None:
        """The datasets take turns, so that a run that is cut short has seen every split."""
        self._entries = filter(None, chain.from_iterable(zip_longest(*datasets)))

    def advance(self, seconds: float = math.inf) -> None:
        deadline = time.monotonic() + seconds
        for entry in self._entries or ():
            for results in self._results:
                _apply_rule(results, entry)
            if time.monotonic() > deadline:
                return
        self.is_done = True

    def list_findings(self) -> list[Finding]:
        return [_make_finding(one) for one in self._results if one.broken.count or one.raised.count]

    def list_unchecked(self) -> Iterator[str]:
        """Each text completes "not checked: ..."."""
        if not self.is_done and any(one.severity == ERROR for one in self.list_findings()):
            yield 'your own rules on the other samples, since one of them has found an error'
        for results in self._results:
            rule, skipped = results.rule, results.skipped
            if rule.function is None:
                yield f'your rule {rule.name}, since {rule.why_missing}'
            elif skipped.count:
                amount = plural(skipped.count, 'sample')
                yield f'your rule {rule.name} on {amount}, since {skipped.samples[0].detail}'


def _apply_rule(results: _Results, entry: DatasetEntry) -> None:
    function, sample = results.rule.function, UserSample(entry)
    if function is None:
        return
    try:
        answer = function(sample)
        if answer and not isinstance(answer, str):
            results.raised.add(entry, _describe_wrong_answer(function, answer))
        elif answer:
            results.broken.add(entry, _shorten(str(answer)))
        else:
            results.passed += 1
    except LabelsUnavailable as error:
        results.skipped.add(entry, f'their labels cannot be loaded: {error}')
    except (Exception, SystemExit) as error:
        # One module may hold rules for both kinds of data.
        if (lacking := list_lacking(sample)) and 'NoneType' in str(error):
            results.skipped.add(entry, f'this dataset has no {listed(lacking)}')
        else:
            results.raised.add(entry, _describe_error(function, error))


def _shorten(text: str) -> str:
    return text if len(text) <= _LONGEST_DETAIL else text[:_LONGEST_DETAIL] + '...'


def _describe_error(function: object, error: BaseException) -> str:
    """With the last of the user's lines that ran, and not with a library's line."""
    frames = traceback.extract_tb(error.__traceback__)[1:]
    own = [frame for frame in frames if not is_library_file(frame.filename)] or frames[:1]
    place = f'{shorten_path(own[-1].filename)}:{own[-1].lineno}' if own else _locate(function)
    return f'{place} raises {describe(error)}'


def _describe_wrong_answer(function: object, answer: object) -> str:
    return (
        f'{_locate(function)} returns {brief(answer, 40)}, but a rule returns a sentence '
        'for a faulty sample, and None otherwise'
    )


def _locate(function: object) -> str:
    if not inspect.isfunction(function):
        return repr(function)
    return f'{shorten_path(function.__code__.co_filename)}:{function.__code__.co_firstlineno}'


def _show_entry(entry: DatasetEntry, detail: str) -> Sample:
    source, path = entry.source, entry.image_path or ''
    if isinstance(source, MaskSource) and entry.mask_path:
        return mask_sample(source, entry.mask_path, detail)
    sample = Sample(path, detail, image=path, image_storage=source.image_loading.storage)
    loaded = vars(entry).get('labels')
    if loaded is None or loaded.boxes is None or loaded.labels is None:
        return sample
    names = dict(enumerate(source.classes.names or ()))
    boxes = zip(loaded.labels[:_MOST_BOXES].tolist(), loaded.boxes.tolist())
    return replace(sample, boxes=tuple((str(names.get(n, n)), box) for n, box in boxes))


def _make_finding(results: _Results) -> Finding:
    rule, broken, raised = document_user_rule(results.rule), results.broken, results.raised
    total = plural(results.passed + broken.count + raised.count, 'sample')
    failure = f'your rule fails on {raised.count:,} of {total}'
    if not broken.count:
        # A mistake in a rule says nothing about the labels, so it never stops a job.
        first = raised.samples[0]
        return rule.found(
            WARNING,
            f'{failure}: {first.detail}',
            raised.sources.values(),
            count=raised.count,
            samples=[Sample(one.path, one.detail) for one in raised.samples[:1]],
        )
    message = f'{broken.count:,} of {total} {agreeing(broken.count, "breaks", "break")} your rule'
    notes = [rule.details]
    if raised.count:
        first = raised.samples[0]
        notes.append(f'Also, {failure}. On {first.path}, {first.detail}')
    return rule.found(
        results.rule.severity,
        f'{message}: {rule.summary}' if rule.summary else message,
        broken.sources.values(),
        count=broken.count,
        samples=broken.samples,
        notes=notes,
    )
