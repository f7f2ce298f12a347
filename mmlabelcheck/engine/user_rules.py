"""Apply the user's own rules to every sample, and make one finding for each rule."""

from __future__ import annotations

import inspect
import time
import traceback
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Collection, Iterable, Iterator

from mmlabelcheck.core.errors import describe
from mmlabelcheck.core.observations import NotChecked, Stage
from mmlabelcheck.core.outcome import BoxOutcome, MaskOutcome
from mmlabelcheck.core.paths import is_library_file, shorten_path
from mmlabelcheck.core.report import MOST_SAMPLES, SEVERITIES, WARNING, Finding, Sample
from mmlabelcheck.core.sources import MaskSource, Source
from mmlabelcheck.core.spread import take_turns
from mmlabelcheck.core.user_rules import UserRule
from mmlabelcheck.core.words import agreeing, brief, listed, plural
from mmlabelcheck.engine.user_samples import (
    DatasetEntry,
    LabelsUnavailable,
    UserSample,
    list_entries,
    list_lacking,
    needs_real_pipeline,
    select_outcomes,
)
from mmlabelcheck.engine.variant import Variant
from mmlabelcheck.rules.judging import Judgement
from mmlabelcheck.rules.masks.wording import mask_sample
from mmlabelcheck.rules.user_rules import document_user_rule
from mmlabelcheck.sandbox.refusals import RECORD, Abandoned, explain_by_the_sandbox
from mmlabelcheck.sandbox.trials import as_trial

_LONGEST_DETAIL = 200  # characters
_MOST_BOXES = 40  # in a picture


@dataclass
class _Matches:
    """The samples on which a rule has had one kind of result."""

    count: int = 0
    samples: list[Sample] = field(default_factory=list)
    sources: dict[str, Source] = field(default_factory=dict)  # by their keys

    def add(self, entry: DatasetEntry, detail: str) -> None:
        self.count += 1
        self.sources[entry.source.key] = entry.source
        sample = _show_entry(entry, detail)
        is_drawn = len(self.samples) < MOST_SAMPLES
        self.samples.append(sample if is_drawn else Sample(sample.path, sample.detail))


@dataclass
class _Results:
    """What one rule has said so far."""

    rule: UserRule
    passed: int = 0
    broken: _Matches = field(default_factory=_Matches)
    raised: _Matches = field(default_factory=_Matches)
    skipped: _Matches = field(default_factory=_Matches)  # The rule could not be applied to these.
    has_gap: bool = False  # It was meant for one of those.


class UserRuleRunner:
    """It can stop and go on, so that a job need not wait for a large dataset."""

    def __init__(self, rules: Iterable[UserRule]) -> None:
        self._results = [_Results(rule) for rule in rules]
        self._entries: Iterator[DatasetEntry] | None = None
        self._not_checked: list[NotChecked] = []
        self.is_done = not self._results

    @property
    def applied(self) -> list[str]:
        """The names of the rules that have judged at least one sample."""
        return [one.rule.name for one in self._results if one.passed or one.broken.count]

    def advance(self, variant: Variant, seconds: float) -> None:
        """Go on for so long. The datasets take turns, so that every split is seen early."""
        deadline = time.monotonic() + seconds
        try:
            with as_trial('your own rules', Stage.USER_RULES):
                if self._entries is None:
                    outcomes = select_outcomes(variant.evidence)
                    self._entries = take_turns([self._list_entries(variant, o) for o in outcomes])
                for entry in self._entries:
                    for results in self._results:
                        _apply_rule(results, entry)
                    if time.monotonic() > deadline:
                        return
        except Abandoned as error:
            self._not_checked.append(NotChecked('your own rules', str(error), is_gap=True))
        self.is_done = True

    def _list_entries(
        self, variant: Variant, outcome: MaskOutcome | BoxOutcome
    ) -> Iterable[DatasetEntry]:
        """Own code may treat a few samples apart, so it runs on each one wherever it can."""
        source = outcome.source
        if source.pipeline.custom and variant.real_code.prober:
            try:
                return islice(variant.real_code.list_entries(source), variant.options.max_samples)
            except Exception as error:
                if needs_real_pipeline(outcome):
                    note = NotChecked(f'{source.key}: your rules', str(error), is_gap=True)
                    self._not_checked.append(note)
                    return ()
        return list_entries(outcome, variant.evidence.scanned)

    def add_to(self, judgement: Judgement, silenced: Collection[str]) -> Judgement:
        """Return a copy of the judgement, with what the rules have found so far."""
        judgement = judgement.copy()
        for results in self._results:
            if results.broken.count or results.raised.count:
                is_silenced = results.rule.name in silenced
                findings = judgement.silenced if is_silenced else judgement.findings
                findings.append(_make_finding(results))
        judgement.findings.sort(key=lambda finding: SEVERITIES.index(finding.severity))
        if self._entries is not None:
            judgement.not_checked += self._list_skipped()
        judgement.not_checked += self._not_checked
        return judgement

    def _list_skipped(self) -> Iterator[NotChecked]:
        for results in self._results:
            what, skipped = f'your rule {results.rule.name}', results.skipped
            if results.rule.function is None:
                yield NotChecked(what, results.rule.why_missing, is_gap=True)
            elif skipped.count:
                what += f' on {plural(skipped.count, "sample")}'
                yield NotChecked(what, skipped.samples[0].detail, is_gap=results.has_gap)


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
        results.has_gap = True
    except (Exception, SystemExit) as error:
        if why := explain_by_the_sandbox(error):
            results.skipped.add(entry, why)
            results.has_gap, RECORD.recent = True, None
        # One module may hold rules for both kinds of data.
        elif (lacking := list_lacking(sample)) and 'NoneType' in str(error):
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
