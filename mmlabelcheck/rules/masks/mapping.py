"""reduce_zero_label and label_map against the ids that the masks really hold."""

from __future__ import annotations

from typing import NamedTuple

from mmlabelcheck.core.classes import is_background
from mmlabelcheck.core.report import ERROR, WARNING, Finding, Fix
from mmlabelcheck.core.setting import Setting
from mmlabelcheck.core.sources import MaskSource, splits_of
from mmlabelcheck.core.words import label_range, listed, plural, share, spans
from mmlabelcheck.labels.encodings.interpretations import interpret_without_accidents
from mmlabelcheck.labels.encodings.kinds import FinalIds, ZeroIsAClass, ZeroUndecided
from mmlabelcheck.labels.encodings.mask_group import MaskGroup
from mmlabelcheck.labels.patches import reduce_zero_patch, remove_remap
from mmlabelcheck.rules.listing import limit
from mmlabelcheck.rules.masks.interpretations import choice_note, offer_interpretations
from mmlabelcheck.rules.masks.wording import (
    class_name,
    class_names,
    count_masks,
    count_settings,
    describe_coverage,
    report_encoding,
    samples_with,
    value_table,
)
from mmlabelcheck.rules.rule import Rule, Stock, proven

REDUCE_ZERO_CONFLICT = Rule(
    'reduce-zero-conflict',
    """LoadAnnotations and the dataset disagree about reduce_zero_label.
    Neither takes precedence: the first sample fails an assertion. The stored values decide which
    is right, and where they fit more than one meaning, each is shown.""",
    example='LoadAnnotations inherits True from ADE20K, and your dataset has False.',
    repair='Give both the same value.',
    blocks_checks=True,
    hides=['pipeline-fails'],
)
REDUCE_ZERO_DIFFERS = Rule(
    'reduce-zero-differs',
    """reduce_zero_label differs between datasets that have the same classes.
    One split's labels are then shifted by one against the other's, and the scores mean nothing.
    It is not a fault where the masks show that each dataset needs its own setting.""",
    example='Train has reduce_zero_label=False, and val inherits True.',
    repair='Give every dataset the same value.',
    blocks_checks=True,
    assumes=Stock.PIPELINE | Stock.LOSS_AND_METRIC,
)
REDUCE_ZERO_DROPS_CLASS = Rule(
    'reduce-zero-drops-class',
    """reduce_zero_label=True discards a real class and shifts the others.
    The flag is for masks in which 0 means unlabelled. If they already hold one value per class,
    the first class is ignored, every other one trains under its neighbour's name, and the last
    never trains.""",
    example='The masks hold 0, 1 and 2 for three classes, and the flag is True.',
    repair='Set reduce_zero_label=False everywhere.',
    blocks_checks=True,
    assumes=Stock.PIPELINE | Stock.LOSS_AND_METRIC,
    shows_examples=True,
)
REDUCE_ZERO_INHERITED = Rule(
    'reduce-zero-inherited',
    """reduce_zero_label=True comes from the config of another dataset.
    It discards every pixel of 0, and the masks fit another meaning just as well. If 0 really is
    unlabelled in your masks, set the flag in your own config, and this warning goes away.""",
    example='Your config inherits from an ADE20K config, and 0 is sky in your masks.',
    repair='Choose an option with `mmlabelcheck fix --choose`.',
    assumes=Stock.PIPELINE | Stock.LOSS_AND_METRIC,
    shows_examples=True,
)
LABEL_MAP_DISCARDS = Rule(
    'label-map-discards',
    """The dataset class remaps ids that are already the final ones.
    A class for a public dataset translates that dataset's ids, so on your own masks it sends
    classes to the wrong label or to void. Use a dataset class without a map.""",
    example="HRNet's cityscapes class reads masks that hold 0, 1 and 2.",
    repair='Use a dataset class without a map, such as BaseSegDataset.',
    blocks_checks=True,
    assumes=Stock.PIPELINE | Stock.LOSS_AND_METRIC,
)


class _Misfit(NamedTuple):
    """How badly masks fit a setting. Less is better."""

    bad_values: int
    empty_classes: int


def _misfit(group: MaskGroup, **changes: bool) -> _Misfit:
    fits = [part.fit(None, **changes) for part in group.split_by_reduce_zero() if part.pixels]
    return _Misfit(sum(len(fit.bad) for fit in fits), sum(len(fit.empty) for fit in fits))


def _clashes(group: MaskGroup) -> list[tuple[MaskSource, Setting]]:
    """The flags of loaders that contradict their dataset's."""
    return [
        (source, flag)
        for source in group.sources
        for flag in source.mapping.reduce_zero_copies
        if source.mapping.reduce_zero and bool(flag.value) != source.mapping.values.reduce_zero
    ]


def _one_flag_everywhere(group: MaskGroup) -> list[Fix]:
    """The masks decide. Neither of two flags that disagree is evidence."""

    def fix(flag: bool, doubt: str = '') -> Fix:
        return Fix(
            f'set reduce_zero_label={flag} everywhere',
            reduce_zero_patch(group.setup, group.sources, flag),
            name='reduce-zero' if flag else 'keep-zero',
            cost='ignores 0, and lowers every other id by one' if flag else 'trains 0 as a class',
            doubt=doubt,
        )

    if group.observed or not any(outcome.checked for outcome in group.outcomes):
        return [
            fix(flag, 'only the stored values can tell which is right') for flag in (False, True)
        ]
    if group.pixels and (options := interpret_without_accidents(group)):
        return offer_interpretations(group, options)
    return [fix(False)]  # it discards nothing, so the next finding sees every value


def _describe_values(group: MaskGroup) -> str | None:
    return (
        f'The masks hold {spans(group.pixels)} ({describe_coverage(group)}).'
        if group.pixels
        else None
    )


def reduce_zero_conflict(group: MaskGroup) -> Finding | None:
    clashes = _clashes(group)
    if not clashes:
        return None
    source, flag = clashes[0]
    return REDUCE_ZERO_CONFLICT.found(
        ERROR,
        f'LoadAnnotations has reduce_zero_label={flag.value}, but the dataset has '
        f'{source.mapping.values.reduce_zero}, so the first sample fails',
        [source for source, _ in clashes],
        config=[one for source, flag in clashes for one in (flag, source.mapping.reduce_zero)],
        notes=[_describe_values(group)],
        fixes=_one_flag_everywhere(group),
    )


def reduce_zero_differs(group: MaskGroup) -> Finding | None:
    parts = group.split_by_reduce_zero()
    flags = [source.mapping.reduce_zero for source in group.sources]
    if len(parts) == 1 or not all(flags) or group.observed:
        return None
    current = _misfit(group)
    uniform = min(_misfit(group, reduce_zero=flag) for flag in (False, True))
    has_data = all(part.pixels for part in parts)
    if has_data and (current < uniform or current == (0, 0)):
        return None
    off, on = (listed(splits_of(part.sources)) for part in parts)
    certain = has_data and uniform < current and (group.complete or current.bad_values > 0)
    return REDUCE_ZERO_DIFFERS.found(
        proven(certain),
        f'reduce_zero_label is True for {on} and False for {off}, which shifts their labels by one',
        group.sources,
        config=flags,
        notes=[_describe_values(group)],
        fixes=_one_flag_everywhere(group),
    )


@report_encoding.register
def reduce_zero_drops_class(found: ZeroIsAClass) -> Finding:
    group = found.group
    mappings = [source.mapping for source in group.sources]
    if found.one_value_per_class:
        held = f'{label_range(group.size)}, one value for each class'
    else:
        held = f'{spans(group.levels)}, all of which fit without it'
    patch = reduce_zero_patch(group.setup, group.sources, False)
    doubt, names = '', group.first.classes.names
    if names and not is_background(names[0]) and not found.flag_is_inherited:
        doubt = f'0 may be unlabelled after all, if no mask has {class_name(group, group.size - 1)}'
    # The authors of a public dataset's class know what its 0 means, and a rare class may be absent.
    is_released = group.first.classes.stock_default and not found.flag_is_inherited
    is_released &= not (names and is_background(names[0]))
    return REDUCE_ZERO_DROPS_CLASS.found(
        proven(group.complete and found.one_value_per_class and not is_released),
        f'reduce_zero_label=True discards {class_name(group, 0)} in {count_masks(group, [0])}, '
        'and shifts the other classes',
        group.sources,
        config=[flag for m in mappings for flag in (m.reduce_zero, *m.reduce_zero_copies)],
        count=group.holding([0]),
        table=value_table(group),
        samples=limit(samples_with(group, [0]), 3),
        notes=[f'The masks already hold {held} ({describe_coverage(group)}).'],
        fixes=[Fix('keep 0 as a class', patch, name='keep-zero', doubt=doubt)],
    )


@report_encoding.register
def reduce_zero_inherited(found: ZeroUndecided) -> Finding:
    group = found.group
    return REDUCE_ZERO_INHERITED.found(
        WARNING,
        f'reduce_zero_label=True is inherited from another dataset, and discards 0, which is '
        f'{share(group.pixels[0], group.pixel_count)} of the pixels',
        group.sources,
        config=[source.mapping.reduce_zero for source in group.sources],
        count=group.holding([0]),
        table=value_table(group),
        samples=limit(samples_with(group, [0]), 3),
        notes=[_describe_values(group), choice_note(len(found.interpretations))],
        fixes=offer_interpretations(group, found.interpretations),
    )


@report_encoding.register
def label_map_discards(found: FinalIds) -> Finding:
    group = found.group
    mapping, fit = group.first.mapping, group.fit()
    assert mapping.remap
    patch = remove_remap(group.setup, group.sources)
    return LABEL_MAP_DISCARDS.found(
        proven(found.proven),
        f"the {mapping.remap_name} of {mapping.remap.value} is for that dataset's ids, so the "
        f'{plural(group.file_count, "mask")} can never train {class_names(group, fit.empty, 5)}',
        group.sources,
        config=[one for s in group.sources for one in (s.mapping.remap, *count_settings(group))],
        count=group.file_count,
        table=value_table(group),
        notes=[
            f'The masks already hold {spans(group.levels)} for {plural(group.size, "class")} '
            f'({describe_coverage(group)}), so they need no {mapping.remap_name}.',
            f'With the map, {share(fit.ignored, group.pixel_count)} of the pixels are ignored.',
            None if mapping.without_remap else 'Use a dataset class that leaves the ids alone.',
        ],
        fixes=[Fix('read the masks with a dataset class that maps no ids', patch)],
    )
