"""How findings speak of a group of masks."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from functools import singledispatch
from typing import Collection, Iterable, Mapping, Sequence

from mmlabelcheck.core.outcome import MaskOutcome
from mmlabelcheck.core.recipes import MaskRecipe, Stored
from mmlabelcheck.core.report import Conversion, Finding, Sample, Table
from mmlabelcheck.core.setting import Setting
from mmlabelcheck.core.setup import Setup
from mmlabelcheck.core.sources import MaskSource
from mmlabelcheck.core.words import agreeing, label_range, listed, plural, share
from mmlabelcheck.labels.allowed_labels import ignore_values
from mmlabelcheck.labels.conversions import mask_conversions
from mmlabelcheck.labels.encodings.kinds import Encoding
from mmlabelcheck.labels.encodings.mask_group import MaskGroup
from mmlabelcheck.rules.listing import limit
from mmlabelcheck.rules.rule import Affected, interleave
from mmlabelcheck.rules.trains import conversion_doubt, converted_table

_TABLE_ROWS = 24


@singledispatch
def report_encoding(found: Encoding) -> Finding:
    """Return the finding about an encoding. Each type of Encoding has a registered function."""
    raise NotImplementedError(type(found))


def class_name(group: MaskGroup, label: int) -> str:
    names = group.first.classes.names or ()
    return repr(names[label]) if 0 <= label < len(names) else f'class {label}'


def class_names(group: MaskGroup, labels: Iterable[int], most: int = 8) -> str:
    return listed((class_name(group, label) for label in labels), most)


def describe_coverage(group: MaskGroup) -> str:
    total = sum(outcome.total for outcome in group.distinct)
    return f'all {total:,} read' if group.complete else f'{group.file_count:,} of {total:,} read'


def count_masks(group: MaskGroup, values: Collection[float]) -> str:
    if group.file_count == 1 == group.holding(values):
        return '1 mask'
    return f'{group.holding(values):,} of {plural(group.file_count, "mask")}'


def masks_that(group: MaskGroup, values: Collection[float], one: str, many: str) -> str:
    """The masks with these values, and the verb that follows them."""
    return f'{count_masks(group, values)} {agreeing(group.holding(values), one, many)}'


def describe_allowed(group: MaskGroup) -> str:
    values = sorted(ignore_values(group.setup, group.first.split))
    ignored, verb = listed(values) or 'nothing', 'are' if len(values) > 1 else 'is'
    classes = agreeing(group.size, 'The only class is', f'The {group.size} classes are')
    return f'{classes} {label_range(group.size)}, and {ignored} {verb} ignored.'


def count_settings(group: MaskGroup) -> list[Setting]:
    """Where the number of classes comes from."""
    if group.first.classes.names:
        return [source.classes.setting for source in group.sources]
    return [head.size for head in group.setup.pixel_heads]


def mask_sample(source: MaskSource, path: str, detail: str, values: Sequence[float] = ()) -> Sample:
    image = source.listing.image_of_label.get(path) if source.listing else None
    return Sample(
        path,
        detail,
        image=image,
        decoder=source.decoding.decoder,
        values=tuple(values),
        storage=source.storage,
        image_storage=source.image_loading.storage,
    )


def samples_with(group: MaskGroup, values: Collection[float]) -> list[Sample]:
    def sample(outcome: MaskOutcome, path: str) -> Sample:
        counts = {v: n for v, n in outcome.files[path].counts.items() if v in values}
        detail = listed((f'{v} ({plural(n, "pixel")})' for v, n in counts.items()), 4)
        verb = 'leaves the pipeline with' if outcome.observed else 'holds'
        stored = [key for key, label in outcome.learned.items() if label in counts]
        return mask_sample(outcome.source, path, f'{verb} {detail}', stored or tuple(counts))

    return interleave(
        [sample(outcome, path) for path in limit(outcome.holders(values))]
        for outcome in group.distinct
    )


def masks_with(group: MaskGroup, values: Collection[float]) -> Affected:
    return Affected(group.offenders(values), group.holding(values), samples_with(group, values))


def value_table(group: MaskGroup) -> Table:
    """From stored value to trained class."""
    ignores = ignore_values(group.setup, group.first.split)
    labels = {value: label for o in group.distinct for value, label in o.table.items()}

    def meaning(label: int) -> str:
        if label in ignores:
            return 'ignored'
        return class_name(group, label) if 0 <= label < group.size else f'{label}, out of range'

    kept = sorted(value for value, _ in group.pixels.most_common(_TABLE_ROWS))
    stored = {
        value: outcome.stored_as(value) for outcome in group.distinct for value in outcome.pixels
    }
    rows = [
        (stored[v], meaning(labels[v]), share(group.pixels[v], group.pixel_count)) for v in kept
    ]
    if rest := set(group.pixels) - set(kept):
        amount = share(sum(group.pixels[value] for value in rest), group.pixel_count)
        rows.append((plural(len(rest), 'other'), '', amount))
    rows += [('-', class_name(group, label), 'never') for label in group.fit().empty[:5]]
    is_output = any(outcome.observed and not outcome.learned for outcome in group.outcomes)
    origin = 'from the pipeline' if is_output else 'in the files'
    return Table((origin, 'trained as', 'pixels'), rows)


def conversions_of(
    group: MaskGroup, recipe: MaskRecipe | None, doubt: str = ''
) -> tuple[Conversion, ...]:
    """None is offered for values that the user's own code has made."""
    if recipe is None or group.observed:
        return ()
    pixels: Counter[Stored] = Counter()
    for outcome in group.distinct:
        pixels.update(outcome.as_converted or outcome.pixels)
    return offer_conversions(group.setup, group.sources, pixels, recipe, doubt)


def offer_conversions(
    setup: Setup,
    sources: Sequence[MaskSource],
    pixels: Mapping[Stored, int],
    recipe: MaskRecipe,
    doubt: str,
) -> tuple[Conversion, ...]:
    """Return the conversions of the recipe and of each of its rivals, with what then trains."""
    offered = []
    for number, mapping in enumerate([recipe.mapping, *recipe.rivals], 1):
        own = replace(recipe, mapping=mapping, rivals=())
        name = f'map-{number}' if number > 1 else ''
        why = doubt or order_doubt(bool(recipe.rivals))
        why = why or conversion_doubt(setup, sources[0], pixels, own)
        trains = converted_table(setup, sources[0], pixels, own)
        for one in mask_conversions(setup, sources, own):
            offered.append(replace(one, name=name, doubt=why, trains=trains))
    return tuple(offered)


def order_doubt(order_is_guessed: bool) -> str:
    return 'which value is which class is a guess' if order_is_guessed else ''
