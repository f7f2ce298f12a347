"""What is left to train, for masks whose values are all in range."""

from __future__ import annotations

from collections import Counter
from typing import Iterator

from mmlabelcheck.core.report import INFO, Finding
from mmlabelcheck.core.sources import Split, splits_of
from mmlabelcheck.core.words import agreeing, listed, plural, spans
from mmlabelcheck.labels.encodings.mask_group import MaskGroup
from mmlabelcheck.rules.masks.wording import (
    class_name,
    class_names,
    count_settings,
    describe_allowed,
    describe_coverage,
    samples_with,
    value_table,
)
from mmlabelcheck.rules.rule import Rule, Stock, places_of, proven

ALL_IGNORED = Rule(
    'all-ignored',
    """Every pixel of a split is ignored.
    The loss is zero or NaN, and so are the scores.""",
    example='The masks hold only 0 and 255, and reduce_zero_label=True ignores both.',
    repair='Set the flag to False, and convert 255 to 1.',
    assumes=Stock.PIPELINE | Stock.LOSS_AND_METRIC,
)
SINGLE_CLASS_LEFT = Rule(
    'single-class-left',
    """Only one class is left to train.
    The model learns to predict it everywhere, with a loss near zero and a perfect accuracy.""",
    example='The masks hold 0 and 1, and reduce_zero_label=True ignores the 0.',
    repair='Find what removes the other classes; here, set the flag to False.',
    assumes=Stock.PIPELINE | Stock.LOSS_AND_METRIC,
)
CLASS_ABSENT = Rule(
    'class-absent',
    """Some classes never occur in the training labels.
    That alone is not a fault. They cannot be learned, and their score is NaN or zero.""",
    example="The list names 'bus', and no training mask has it.",
    repair='Label some examples, or remove the class.',
    assumes=Stock.PIPELINE | Stock.LOSS_AND_METRIC,
)
CLASS_IMBALANCE = Rule(
    'class-imbalance',
    """Some classes have less than a thousandth of the commonest one's labels.
    `mmlabelcheck stats` shows the counts and computes class weights.""",
    example="Road has 30 million pixels, and 'rider' has 9,000.",
    repair='Label more of the rare class, or use the weights of `mmlabelcheck stats`.',
    assumes=Stock.PIPELINE | Stock.LOSS_AND_METRIC,
)


def judge_remaining_classes(group: MaskGroup) -> Iterator[Finding]:
    splits = _whole_splits(group)
    void = [part for part in splits.values() if part.fit().ignored == part.pixel_count]
    if void:
        yield _report_all_ignored(group.only(outcome for part in void for outcome in part.outcomes))
    train = splits.get('train') or splits.get('files')
    if not train or train in void:
        return
    pixels: Counter[int] = Counter()
    for outcome in train.distinct:
        for label, count in outcome.trained.items():
            if 0 <= label < group.size and label not in group.voids:
                pixels[label] += count
    if len(pixels) == 1 and group.size > 1:
        yield _single_class(train, *pixels)
        return
    if empty := [label for label in train.fit().empty if label not in group.voids]:
        message = f'{_the_masks(train)} hold no pixel of {class_names(group, empty)}'
        yield CLASS_ABSENT.found(INFO, message, train.sources, count=len(empty))
    commonest = max(pixels.values(), default=0)
    if rare := sorted(label for label, count in pixels.items() if count * 1000 < commonest):
        message = (
            f'{class_names(group, rare)} {agreeing(len(rare), "has", "each have")} under 0.1% '
            "of the commonest class's pixels"
        )
        yield CLASS_IMBALANCE.found(INFO, message, train.sources, count=len(rare))


def _the_masks(group: MaskGroup) -> str:
    masks = f'the {plural(group.file_count, "mask")}'
    splits = [split for split in splits_of(group.sources) if split != 'files']
    return f'{masks} of {listed(splits)}' if splits else masks


def _whole_splits(group: MaskGroup) -> dict[Split, MaskGroup]:
    """The splits that have no dataset outside the group. Such a one may supply what these lack."""
    parts = {}
    for split in splits_of(group.sources):
        sources = [source for source in group.setup.masks if source.split == split]
        part = group.of(sources)
        if len(part.sources) == len(sources):
            parts[split] = part
    return parts


def _report_all_ignored(group: MaskGroup) -> Finding:
    config = []
    for source in group.sources:
        config.append(source.mapping.remap)
        if group.reduces:
            config.append(source.mapping.reduce_zero)
    return ALL_IGNORED.found(
        proven(group.complete),
        f'every pixel in {_the_masks(group)} is ignored',
        group.sources,
        config=[*config, *places_of(group.sources)],
        count=group.file_count,
        samples=samples_with(group, group.pixels),
        table=value_table(group),
        notes=[f'The masks hold only {spans(group.pixels)} ({describe_coverage(group)}).'],
    )


def _single_class(group: MaskGroup, label: int) -> Finding:
    notes = [
        f'The masks hold only {spans(group.pixels)} ({describe_coverage(group)}). '
        f'{describe_allowed(group)}'
    ]
    flags = [s.mapping.reduce_zero for s in group.sources if group.reduces and 0 in group.levels]
    if flags:
        notes.append('reduce_zero_label=True ignores 0. If 0 is your background, set it to False.')
    if 255 in group.levels:
        notes.append('If 255 is a class, it has to be converted to its id.')
    return SINGLE_CLASS_LEFT.found(
        proven(group.complete),
        f'only {class_name(group, label)} is left to train in {_the_masks(group)}, so the model '
        'will learn nothing else',
        group.sources,
        config=[*flags, *count_settings(group), *places_of(group.sources)],
        count=group.file_count,
        samples=samples_with(group, group.pixels),
        table=value_table(group),
        notes=notes,
    )
