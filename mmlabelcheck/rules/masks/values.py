"""Why a group of masks does not fit its classes: one cause, the most specific one that holds."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Collection, Iterator

from mmlabelcheck.core.outcome import Evidence
from mmlabelcheck.core.pipeline import Role
from mmlabelcheck.core.report import ERROR, INFO, WARNING, Finding
from mmlabelcheck.labels.encodings.kinds import Encoding, Lossy, OutOfRange, Strays
from mmlabelcheck.labels.encodings.mask_group import MaskGroup, mask_groups
from mmlabelcheck.labels.encodings.recognition import encodings_of, fault_beside_specks
from mmlabelcheck.labels.encodings.strays import strays
from mmlabelcheck.rules.judging import Cause, FirstCause, Results, check
from mmlabelcheck.rules.masks import balance, encodings, mapping, out_of_range
from mmlabelcheck.rules.masks.balance import judge_remaining_classes
from mmlabelcheck.rules.masks.encodings import BLENDED_EDGES
from mmlabelcheck.rules.masks.learned import add_value_map, zero_is_discarded
from mmlabelcheck.rules.masks.mapping import reduce_zero_conflict, reduce_zero_differs
from mmlabelcheck.rules.masks.out_of_range import LABEL_OUT_OF_RANGE
from mmlabelcheck.rules.masks.wording import report_encoding
from mmlabelcheck.rules.rule import list_rules


@check(
    'the values of the masks',
    emits=list_rules(mapping, encodings, out_of_range, balance),
    reads=['labels'],
)
def check_mask_values(evidence: Evidence) -> Results:
    for group in mask_groups(evidence):
        yield FirstCause(_flag_causes(group), otherwise=partial(_values, group))


# Another rule hides these where it explains why the masks hold wrong values.
MASK_VALUE_RULES = [rule.name for rule in check_mask_values.emits]


def _flag_causes(group: MaskGroup) -> Iterator[Finding | Cause | None]:
    """While the flags disagree, the values have no one meaning."""
    yield reduce_zero_conflict(group)
    if finding := reduce_zero_differs(group):
        bad_either_way = group.fit(reduce_zero=True).bad & group.fit(reduce_zero=False).bad
        rest = group.without(set(group.pixels) - bad_either_way)
        yield Cause(finding, rest=partial(_judge_strays, rest))


def _values(whole: MaskGroup) -> Results:
    for part in whole.split_by_reduce_zero():
        group = part.only(outcome for outcome in part.outcomes if outcome.pixels)
        if not group.outcomes:
            continue
        if both := fault_beside_specks(group):
            yield from (_softened(report_encoding(one), group) for one in both)
        else:
            causes = map(partial(_cause, group), encodings_of(group))
            yield FirstCause(causes, otherwise=partial(_balance, group))


def _cause(group: MaskGroup, encoding: Encoding) -> Cause:
    finding = report_encoding(encoding)
    # A mere suspicion does not account for values that are out of range.
    settles = finding.severity == ERROR or not group.fit().bad
    if isinstance(encoding, OutOfRange):
        finding = _softened(finding, group)
    return Cause(
        add_value_map(finding, group),
        rest=partial(_apart_from, group, encoding) if encoding.values else None,
        settles=settles,
    )


def _apart_from(group: MaskGroup, encoding: Encoding) -> Results:
    """The faults that are left once the user has accepted this encoding."""
    if isinstance(encoding, Lossy):
        rest = group.drop_files({path for _, path in encoding.files})
        touched = [source for source, _ in encoding.files]
    elif accidents := _accidents(group, encoding):
        yield from _values(group.without(accidents))
        return
    else:
        rest, touched = group.without(encoding.values), group.offenders(encoding.values)
    yield from _values(rest.of(set(group.sources) - set(touched)))
    # Whole classes are set aside in the other datasets, so only a stray value can still be told.
    yield from _judge_strays(rest.of(set(touched)))


def _accidents(group: MaskGroup, encoding: Encoding) -> Collection[float]:
    """Those of its values that are too rare to be classes. Beside them, a second fault can hide."""
    if isinstance(encoding, Strays) or group.is_stray(encoding.values):
        return group.accidents(encoding.values)
    return ()


def _judge_strays(group: MaskGroup) -> Results:
    if group.outcomes and (bad := group.fit().bad):
        yield _softened(report_encoding(strays(group, bad)), group)


def _balance(group: MaskGroup) -> Results:
    findings = [add_value_map(finding, group) for finding in judge_remaining_classes(group)]
    if all(finding.severity == INFO for finding in findings) and (own := zero_is_discarded(group)):
        findings = [own]
    yield from findings


def _softened(finding: Finding, group: MaskGroup) -> Finding:
    sources = [source for source in group.sources if source.split in finding.splits]
    stray = finding.rule in (LABEL_OUT_OF_RANGE.name, BLENDED_EDGES.name)
    if stray and all(source.pipeline.has(Role.VOIDS_BAD_LABELS) for source in sources):
        note = "CheckLabelRange(on_error='ignore') turns these pixels into void."
        return replace(finding, severity=WARNING, notes=(*finding.notes, note))
    if any(source.mapping.unseen for source in sources):
        note = f'If {sources[0].kind.value} maps these values to classes, this is not a fault.'
        return replace(finding, notes=(*finding.notes, note))
    return finding
