"""What is left to train, for masks whose values are all in range."""

from __future__ import annotations

from collections import Counter
from typing import Iterator

from mmlabelcheck.core.report import INFO, WARNING, Finding
from mmlabelcheck.core.sources import Split, splits_of
from mmlabelcheck.core.words import agreeing, listed, plural, share, spans
from mmlabelcheck.labels.encodings.judge import judge_grey_levels
from mmlabelcheck.labels.encodings.mask_group import MaskGroup
from mmlabelcheck.rules.masks.wording import (
    class_name,
    class_names,
    conversions_of,
    count_settings,
    describe_allowed,
    describe_coverage,
    masks_with,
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
    shows_examples=True,
)
SINGLE_CLASS_LEFT = Rule(
    'single-class-left',
    """Only one class is left to train.
    The model learns to predict it everywhere, with a loss near zero and a perfect accuracy.""",
    example='The masks hold 0 and 1, and reduce_zero_label=True ignores the 0.',
    repair='Find what removes the other classes; here, set the flag to False.',
    assumes=Stock.PIPELINE | Stock.LOSS_AND_METRIC,
    shows_examples=True,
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
    `mmlabelcheck stats` shows the counts and computes class weights. It is a warning if a class of
    the masks has only some hundred pixels, and many more are ignored. Its name is then likely to
    stand on stray pixels, and its objects on the ignored value.""",
    example="Road has 30 million pixels, and 'rider' has 9,000.",
    repair='Label more of the rare class, or use the weights of `mmlabelcheck stats`.',
    assumes=Stock.PIPELINE | Stock.LOSS_AND_METRIC,
)
_FEW_PIXELS, _TINY_SHARE = 1000, 0.005
_FAR_MORE, _LARGE_SHARE = 20, 0.01  # So much is ignored: times those pixels, and of all.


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
        yield _single_class(group, train, *pixels)
        return
    if empty := [label for label in train.fit().empty if label not in group.voids]:
        message = f'{_the_masks(train)} hold no pixel of {class_names(group, empty)}'
        yield CLASS_ABSENT.found(INFO, message, train.sources, count=len(empty))
    if finding := _judge_specks_beside_void(train, pixels):
        yield finding
        return
    commonest = max(pixels.values(), default=0)
    if rare := sorted(label for label, count in pixels.items() if count * 1000 < commonest):
        message = (
            f'{class_names(group, rare)} {agreeing(len(rare), "has", "each have")} under 0.1% '
            "of the commonest class's pixels"
        )
        yield CLASS_IMBALANCE.found(INFO, message, train.sources, count=len(rare))


def _judge_specks_beside_void(train: MaskGroup, pixels: Counter[int]) -> Finding | None:
    ignored = train.fit().ignored
    most = min(_FEW_PIXELS, ignored / _FAR_MORE, train.pixel_count * _TINY_SHARE)
    tiny = sorted(label for label, count in pixels.items() if count <= most)
    if not tiny or not train.complete or ignored < train.pixel_count * _LARGE_SHARE:
        return None
    values = {v for o in train.distinct for v, label in o.table.items() if label in tiny}
    return CLASS_IMBALANCE.found(
        WARNING,
        f'{class_names(train, tiny)} {agreeing(len(tiny), "has", "have")} only '
        f'{plural(sum(pixels[label] for label in tiny), "pixel")}, while '
        f'{share(ignored, train.pixel_count)} of the pixels are ignored',
        affected=masks_with(train, values),
        table=value_table(train),
        notes=[
            'Look at a mask. The ignored pixels may be this class, and these may be stray ones.'
        ],
    )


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


def _single_class(whole: MaskGroup, group: MaskGroup, label: int) -> Finding:
    """``group`` has the training masks of the ``whole``."""
    notes = [
        f'The masks hold only {spans(group.pixels)} ({describe_coverage(group)}). '
        f'{describe_allowed(group)}'
    ]
    flags = [s.mapping.reduce_zero for s in group.sources if group.reduces and 0 in group.levels]
    if flags:
        notes.append('reduce_zero_label=True ignores 0. If 0 is your background, set it to False.')
    if 255 in group.levels:
        notes.append('If 255 is a class, it has to be converted to its id.')
    recipe = None
    if set(whole.pixels) == {0, 255} and not group.reduces:
        meanings = judge_grey_levels([0, 255], group.size, {}, void=None)
        recipe = meanings and meanings.make_recipe()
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
        conversions=conversions_of(whole, recipe, '255 may be void'),
    )
