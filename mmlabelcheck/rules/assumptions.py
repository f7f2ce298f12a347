"""A finding that rests on an assumption about the user's code is a warning that names it."""

from __future__ import annotations

from dataclasses import replace

from mmlabelcheck.core.keys import is_within
from mmlabelcheck.core.outcome import Evidence
from mmlabelcheck.core.report import INFO, WARNING, Finding
from mmlabelcheck.core.sources import Split
from mmlabelcheck.core.words import agreeing, listed
from mmlabelcheck.rules.rule import Stock


def add_assumption(finding: Finding, evidence: Evidence, stock: Stock) -> Finding:
    """One split or head that is known to fail is enough to keep it certain."""
    if finding.severity == INFO:
        return finding
    if changed := evidence.setup.changed_in_the_job:
        return replace(finding, assumes=f'the config still describes {listed(changed, 2)}')
    code = _find_own_heads(finding, evidence) if Stock.HEAD in stock else []
    by_split = [_find_own_code(split, evidence, stock) for split in finding.splits]
    if all(by_split):
        code += [name for names in by_split for name in names]
    names = list(dict.fromkeys(code))
    if not names:
        return finding
    verb = agreeing(len(names), 'uses', 'use')
    return replace(finding, assumes=f'{listed(names)} {verb} the labels in the usual way')


def _find_own_heads(finding: Finding, evidence: Evidence) -> list[str]:
    setup, keys = evidence.setup, [setting.key for setting in finding.config]
    if setup.trains and set(finding.splits) - {'train'}:
        return []
    heads = [head for head in setup.heads if any(is_within(key, head.key) for key in keys)]
    if not all(head.is_assumed for head in heads):
        return []
    return [name for head in heads for name in head.own_code]


def _find_own_code(split: Split, evidence: Evidence, stock: Stock) -> list[str]:
    code: list[str] = []
    if Stock.PIPELINE in stock:
        outcomes = [outcome for outcome in evidence.outcomes if outcome.source.split == split]
        code += [name for outcome in outcomes for name in outcome.assumes]
    if Stock.LOSS_AND_METRIC in stock and evidence.masks:
        code += evidence.setup.name_own_code(split)
    return code


def soften_if_assumed(finding: Finding) -> Finding:
    """This comes after precedence, where a cause hides its symptoms only as an error."""
    note = f'This assumes that {finding.assumes}. If not, this may not be a fault.'
    if not finding.assumes or note in finding.notes:
        return finding
    doubt = f'it assumes that {finding.assumes}'
    finding = finding.change_repairs(lambda repair: replace(repair, doubt=repair.doubt or doubt))
    return replace(finding, severity=WARNING, notes=(*finding.notes, note))
