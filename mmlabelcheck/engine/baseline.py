"""Leave out the warnings that a baseline has, and keep those that are new."""

from __future__ import annotations

import os
import re
from collections import Counter, defaultdict
from dataclasses import replace
from functools import lru_cache
from typing import Iterable, Iterator

from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.core.observations import NotChecked
from mmlabelcheck.core.paths import make_relative
from mmlabelcheck.core.report import WARNING, Acceptance, Finding
from mmlabelcheck.core.words import agreeing
from mmlabelcheck.formats.baseline import Entries, read_baseline
from mmlabelcheck.rules.judging import Judgement
from mmlabelcheck.rules.registry import REGISTRY

# Counts and shares change with each delivery. A number in quotes is part of a name.
_AMOUNT = re.compile(r"('[^']*')|\b\d[\d,.]*\b")
_SAMPLE_SIZE = re.compile(r' \(from a sample: .*\)$')
_UNLISTED = '(further files that are not listed)'


class Baseline:
    """The names of its entries start at its own folder, so that a clone can use it."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path, start = os.fspath(path), os.path.dirname(os.path.abspath(path))
        self._entries: Entries | None = None

        @lru_cache(maxsize=None)
        def name_folder(folder: str) -> str:
            relative = make_relative(folder or '.', start).replace(os.sep, '/')
            return '' if relative == '.' else f'{relative}/'

        self._name_folder = name_folder

    def count_warnings(self, findings: Iterable[Finding]) -> dict[str, Counter[str]]:
        """Return the entries that would accept these findings."""
        entries: dict[str, Counter[str]] = defaultdict(Counter)
        for finding in (one for one in findings if one.severity == WARNING):
            entries[finding.rule].update(self._name_entries(finding))
            if unlisted := _count_unlisted(finding):
                entries[finding.rule][_UNLISTED] += unlisted
        return dict(entries)

    def _name_entries(self, finding: Finding) -> Iterator[str]:
        """Yield a name for each sample, or else one for the whole finding."""
        if not _is_about_files(finding):
            message = _SAMPLE_SIZE.sub('', finding.message).replace(os.getcwd() + os.sep, '')
            yield _AMOUNT.sub(lambda match: match[1] or '#', message).replace(os.sep, '/')
            return
        for sample in finding.samples:
            folder, _, name = sample.path.replace(os.sep, '/').rpartition('/')
            yield sample.path if '://' in sample.path else self._name_folder(folder) + name

    def apply(self, judgement: Judgement) -> Judgement:
        """Return the judgement without what is accepted. If the file cannot be read, nothing is."""
        try:
            if self._entries is None:
                self._entries = read_baseline(self._path)
        except CannotRun as error:
            note = NotChecked('which warnings are new', str(error))
            return replace(judgement, not_checked=[*judgement.not_checked, note])
        known, found = self._entries, self.count_warnings(judgement.findings)
        new = {
            rule: {name for name, count in own.items() if count > known.get(rule, {}).get(name, 0)}
            for rule, own in found.items()
        }
        kept = [
            self._keep_new(one, new[one.rule]) if one.severity == WARNING else one
            for one in judgement.findings
        ]
        accepted = sum(len(own) - len(new[rule]) for rule, own in found.items())
        silenced = {finding.rule for finding in judgement.silenced}
        unmatched = tuple(
            f'{rule} {name}'
            for rule, own in known.items()
            for name in own
            if rule not in silenced and name not in found.get(rule, ())
        )
        findings = [finding for finding in kept if finding]
        return replace(judgement, findings=findings, baseline=Acceptance(accepted, unmatched))

    def _keep_new(self, finding: Finding, new: set[str]) -> Finding | None:
        if _UNLISTED in new and _count_unlisted(finding):
            return finding
        are_new = [name in new for name in self._name_entries(finding)] if new else [False]
        if all(are_new) or not any(are_new):
            return finding if are_new[0] else None
        samples = tuple(sample for sample, is_new in zip(finding.samples, are_new) if is_new)
        verb = agreeing(len(samples), 'is', 'are')
        message = f'{finding.message}; {len(samples):,} of them {verb} not in the baseline'
        return replace(finding, message=message, samples=samples, count=len(samples))


def _is_about_files(finding: Finding) -> bool:
    rule = REGISTRY.rules.get(finding.rule)  # A rule of the user's is not there.
    return bool(finding.samples) and not (rule and rule.shows_examples)


def _count_unlisted(finding: Finding) -> int:
    return max(0, finding.count - len(finding.samples)) if _is_about_files(finding) else 0
