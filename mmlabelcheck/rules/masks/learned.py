"""Masks whose labels were learned from the real loader, since it differs from a stock one."""

from __future__ import annotations

from dataclasses import replace

from mmlabelcheck.core.report import INFO, WARNING, Finding, Fix
from mmlabelcheck.core.scan_results import stored_text
from mmlabelcheck.core.words import listed
from mmlabelcheck.labels.encodings.mask_group import MaskGroup
from mmlabelcheck.labels.patches import add_twins, assign, reduce_zero_patch
from mmlabelcheck.rules.masks.balance import ALL_IGNORED, SINGLE_CLASS_LEFT
from mmlabelcheck.rules.masks.mapping import REDUCE_ZERO_DROPS_CLASS
from mmlabelcheck.rules.masks.wording import class_name, value_table


def add_value_map(finding: Finding, group: MaskGroup) -> Finding:
    """Say how its values come from the stored ones, and which arguments have a part in that."""
    outcomes = [o for o in group.outcomes if o.learned and o.source.split in finding.splits]
    if not outcomes or finding.severity == INFO:
        return finding
    table = {key: label for outcome in outcomes for key, label in outcome.learned.items()}
    changes = (f'{stored_text(key)} into {label}' for key, label in table.items() if key != label)
    code = outcomes[0].changed_by
    note = f'These are the labels after {code}. Loading turns the stored {listed(changes, 6)}.'
    switches = [switch for outcome in outcomes for switch in outcome.source.mapping.switches]
    fixes = finding.fixes
    if finding.rule in (SINGLE_CLASS_LEFT.name, ALL_IGNORED.name):
        fixes += tuple(_switched_off(group, name) for name in {s.name: s for s in switches})
    return replace(
        finding,
        notes=(note, *finding.notes),
        config=tuple({one.key: one for one in (*finding.config, *switches)}.values()),
        fixes=tuple(fix for fix in fixes if fix.patch),
    )


def _switched_off(group: MaskGroup, name: str) -> Fix:
    """Like every fix, it is tried on the real loader before it is shown."""
    if name == 'reduce_zero_label':
        patch = reduce_zero_patch(group.setup, group.sources, False)
        return Fix('keep 0 as a class', patch, name='keep-zero')
    sources = add_twins(group.setup, group.sources, lambda source: source.classes.names)
    switches = [one for source in sources for one in source.mapping.switches if one.name == name]
    off = False if switches[0].value is True else None
    return Fix(f'set {name}={off}', assign(switches, off), name=f'no-{name}'.replace('_', '-'))


def zero_is_discarded(group: MaskGroup) -> Finding | None:
    """The flag ignores the stored 0, and no pixel is left for the last class."""
    if not group.first.mapping.values.reduce_zero or group.fit().empty != [group.size - 1]:
        return None
    stored = {value for outcome in group.outcomes for value in outcome.stored} - group.voids
    by_the_table = group.complete and group.outcomes[0].learned.get(0) in group.voids
    if not by_the_table and stored != set(range(group.size)):
        return None
    finding = REDUCE_ZERO_DROPS_CLASS.found(
        WARNING,
        f'reduce_zero_label=True discards the stored 0, and {class_name(group, group.size - 1)} '
        'never trains',
        group.sources,
        config=[source.mapping.reduce_zero for source in group.sources],
        table=value_table(group),
        fixes=[_switched_off(group, 'reduce_zero_label')],
    )
    return add_value_map(finding, group)
