"""Mask values that another setting would bring into range, or that nothing explains."""

from __future__ import annotations

from mmlabelcheck.core.report import ERROR, WARNING, Finding, Fix
from mmlabelcheck.core.setting import Setting
from mmlabelcheck.core.words import agreeing, label_range, listed, plural, spans
from mmlabelcheck.labels.encodings.kinds import (
    OtherSettings,
    StrayKind,
    Strays,
    UnnamedClasses,
    ZeroIsAbsent,
)
from mmlabelcheck.labels.patches import background_patch
from mmlabelcheck.rules.classes.class_lists import CLASS_LIST_TOO_SHORT
from mmlabelcheck.rules.masks.interpretations import (
    MORE_THAN_ONE,
    choice_note,
    offer_interpretations,
)
from mmlabelcheck.rules.masks.wording import (
    class_name,
    conversions_of,
    count_masks,
    count_settings,
    describe_allowed,
    describe_coverage,
    masks_that,
    masks_with,
    report_encoding,
    value_table,
)
from mmlabelcheck.rules.rule import Rule, Stock, places_of

LABEL_OUT_OF_RANGE = Rule(
    'label-out-of-range',
    """A label is neither a class nor the ignore value.
    On a GPU the loss then often fails with "device-side assert triggered" or "an illegal memory
    access". Some losses, older versions of PyTorch and all metrics go on and give wrong numbers.
    This rule fires where no more specific cause fits, as for a stray pixel or the labels of
    another dataset.""",
    example='One mask has a few pixels of 7, and there are 3 classes.',
    repair='Correct that mask, or convert with --num-classes 3 --stray ignore.',
    assumes=Stock.PIPELINE | Stock.LOSS_AND_METRIC,
)
ONE_BASED_IDS = Rule(
    'one-based-ids',
    """The masks count their classes from 1.
    Training counts from 0, so the highest id is out of range. reduce_zero_label=True subtracts
    one and ignores 0. It is a warning where all ids are in range, and no mask has a background.""",
    example='Three classes are stored as 1, 2 and 3.',
    repair='Set reduce_zero_label=True on every dataset.',
    assumes=Stock.PIPELINE | Stock.LOSS_AND_METRIC,
)
VOID_NOT_IGNORED = Rule(
    'void-not-ignored',
    """One value beyond the classes runs through the masks, and nothing ignores it.
    A new ignore value has to be set on heads, losses, padding, crop and evaluator together. If the
    masks hold 0..N for N classes, N may be void, 0 may be unlabelled, or 0 may be a background
    that the class list lacks. The values cannot tell, so each option is shown.""",
    example='The masks hold 0..11 for 11 classes, and 11 is void.',
    repair='Run `mmlabelcheck fix --choose void`.',
    assumes=Stock.PIPELINE | Stock.LOSS_AND_METRIC,
)


@report_encoding.register
def other_settings(found: OtherSettings) -> Finding:
    group, bad = found.group, found.values
    names = [one.name for one in found.interpretations]
    where = count_masks(group, bad)
    config: list[Setting | None] = []
    doubt = MORE_THAN_ONE if found.recipe else ''
    if found.recipe or any(one.void is not None for one in found.interpretations):
        rule = VOID_NOT_IGNORED
        verb = agreeing(len(bad), 'is', 'are')
        message = f'{spans(bad)} {verb} in {where}, but {verb} neither a class nor ignored'
        config += [head.ignores[0] for head in group.setup.pixel_heads if head.ignores]
    elif names == ['reduce-zero']:
        rule = ONE_BASED_IDS
        message = (
            f'the masks count their classes from 1, so {spans(bad)} is out of range in {where}'
        )
        config += [source.mapping.reduce_zero for source in group.sources]
    else:
        rule = LABEL_OUT_OF_RANGE
        message = f'{masks_that(group, bad, "holds", "hold")} {spans(bad)}, '
        message += f'beyond the {plural(group.size, "class")}'
    held = f'The masks hold {spans(group.pixels)} ({describe_coverage(group)}). '
    held += describe_allowed(group)
    return rule.found(
        ERROR,
        message,
        affected=masks_with(group, bad),
        config=[*config, *count_settings(group)],
        table=value_table(group),
        notes=[held, choice_note(len(found.interpretations) + bool(found.recipe))],
        fixes=offer_interpretations(group, found.interpretations, doubt),
        conversions=conversions_of(group, found.recipe, doubt),
    )


@report_encoding.register
def zero_is_absent(found: ZeroIsAbsent) -> Finding:
    group = found.group
    return ONE_BASED_IDS.found(
        WARNING,
        f'no mask has a pixel of {class_name(group, 0)}, so the masks seem to count from 1',
        group.sources,
        config=[source.mapping.reduce_zero for source in group.sources],
        table=value_table(group),
        fixes=offer_interpretations(group, found.interpretations, 'the first class may be absent'),
    )


@report_encoding.register
def unnamed_classes(found: UnnamedClasses) -> Finding:
    group = found.group
    names = group.first.classes.names or ()
    if found.background_is_unnamed:
        patch = background_patch(group.setup, group.sources)
        fixes = [Fix('name 0, the commonest value, as the background', patch, name='background')]
    else:
        fixes = offer_interpretations(
            group, found.interpretations, 'any of the classes may be the unnamed one'
        )
    return CLASS_LIST_TOO_SHORT.found(
        ERROR,
        f'masks and heads have {found.classes} classes, but the list names only {len(names)}; '
        f'{masks_that(group, found.values, "holds", "hold")} an unnamed class',
        affected=masks_with(group, found.values)._replace(sources=group.sources),
        config=[*count_settings(group), *(head.size for head in group.setup.pixel_heads)],
        table=value_table(group),
        notes=[
            f'The masks hold {spans(group.pixels)}. The metric would drop {spans(found.values)}.'
        ],
        fixes=fixes,
    )


@report_encoding.register
def stray_values(found: Strays) -> Finding:
    group, bad = found.group, found.values
    offenders = group.offenders(bad)
    config: list[Setting | None] = [s.classes.setting for s in offenders if s.classes.names]
    config = config or [*count_settings(group)]
    doubt = ''
    if found.kind is StrayKind.ACCIDENT:
        cause = 'The rest fits, so these are stray pixels.'
    elif found.kind is StrayKind.BESIDE_A_FAULT:
        cause = 'These are stray pixels. The other values have a finding of their own.'
    elif found.kind is StrayKind.RARE_REGIONS:
        cause = 'The rest fits, but these are as large as objects. Look at them before you go on.'
        doubt = f'{spans(bad, 3)} may be a rare class, or a class under another value'
    elif found.kind is StrayKind.SHIFTED_FILES:
        cause = (
            'These masks lack the 0 of the others, so they seem to count from 1. Export them again.'
        )
    elif found.kind is StrayKind.SECOND_VOID:
        cause = f'Every class is present, so {spans(bad)} seems to be a second value for void.'
        doubt = f'{spans(bad)} may be a class that the config lacks'
    elif found.kind is StrayKind.OTHER_DATA:
        cause = (
            f'The masks of {listed(group.other_splits())} fit, so this split may read other data.'
        )
        config += places_of(offenders)
    else:
        cause = (
            f'The masks hold {len(group.levels - group.voids)} values ({spans(group.pixels)}): '
            'a class is missing from the config, or these are the labels of another dataset.'
        )
        config += [source.mapping.remap for source in offenders]
    are_specks = found.kind in (StrayKind.ACCIDENT, StrayKind.BESIDE_A_FAULT)
    return LABEL_OUT_OF_RANGE.found(
        ERROR,
        f'{masks_that(group, bad, "holds", "hold")} {spans(bad, 6)}, '
        f'outside the classes {label_range(group.size)}',
        affected=masks_with(group, bad),
        config=config,
        table=None if are_specks else value_table(group),
        notes=[describe_allowed(group), cause],
        fixes=offer_interpretations(group, found.interpretations, doubt),
        conversions=conversions_of(group.of(offenders), found.recipe, doubt),
    )
