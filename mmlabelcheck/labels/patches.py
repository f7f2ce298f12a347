"""Complete changes of a config: each sets every key that is involved."""

from __future__ import annotations

from typing import Callable, Iterable, Sequence, TypeVar

from mmlabelcheck.core.heads import Head, Loss
from mmlabelcheck.core.paths import changed_part
from mmlabelcheck.core.setting import Patch, Setting
from mmlabelcheck.core.setup import Setup
from mmlabelcheck.core.sources import MaskMapping, MaskSource, Source

AnySource = TypeVar('AnySource', bound=Source)


def assign(settings: Iterable[Setting | None], value: object) -> Patch:
    """Give all of them one value. Empty if one that must change cannot."""
    changing = [setting for setting in settings if setting and setting.value != value]
    if not all(setting.editable for setting in changing):
        return {}
    return {key: new for setting in changing for key, new in setting.to(value).items()}


def merge_patches(patches: Iterable[Patch]) -> Patch:
    return {key: value for patch in patches for key, value in patch.items()}


def add_twins(
    setup: Setup, sources: Sequence[AnySource], same: Callable[[AnySource], object]
) -> list[AnySource]:
    """These sources, and the unused ones that are configured alike."""
    kinds = tuple({type(source) for source in sources})
    values = [same(source) for source in sources]
    twins = [s for s in setup.unused_sources if isinstance(s, kinds) and same(s) in values]
    return [*sources, *twins]


def names_patch(setup: Setup, sources: Sequence[Source], names: Sequence[str]) -> Patch:
    twins = add_twins(setup, sources, lambda source: source.classes.names)
    return assign([source.classes.setting for source in twins], tuple(names))


def path_patch(setup: Setup, source: Source, wrong: str, right: str) -> Patch:
    """Lead a dataset to the file ``right``, by the most specific setting that can."""
    for place in reversed(source.places):
        new = changed_part(place.value, wrong, right) if isinstance(place.value, str) else None
        if new is not None:
            twins = add_twins(setup, [source], lambda one: [p.value for p in one.places])
            return assign([p for twin in twins for p in twin.places if p.name == place.name], new)
    return {}


def background_patch(setup: Setup, sources: Sequence[Source]) -> Patch:
    """Put a background class before the others. Each keeps its colour."""
    patch = names_patch(setup, sources, ('background', *(sources[0].classes.names or ())))
    for source in add_twins(setup, sources, lambda source: source.classes.names):
        classes = source.classes
        if patch and classes.palette and len(classes.colours) == len(classes.names or ()):
            patch.update(classes.palette.setting.to([[0, 0, 0], *classes.colours]))
    return patch


def _mapped_alike(setup: Setup, sources: Sequence[MaskSource]) -> list[MaskMapping]:
    twins = add_twins(setup, sources, lambda source: (source.classes.names, source.mapping.values))
    return [source.mapping for source in twins]


def reduce_zero_patch(setup: Setup, sources: Sequence[MaskSource], flag: bool) -> Patch:
    mappings = _mapped_alike(setup, sources)
    if not all(mapping.reduce_zero for mapping in mappings):
        return {}
    return assign([one for m in mappings for one in (m.reduce_zero, *m.reduce_zero_copies)], flag)


def confirmed_zero_patch(setup: Setup, sources: Sequence[MaskSource]) -> Patch:
    """Write the inherited reduce_zero_label=True again, which makes it the user's own choice."""
    flags = [mapping.reduce_zero for mapping in _mapped_alike(setup, sources)]
    return {flag.key: True for flag in flags if flag and flag.editable}


def remove_remap(setup: Setup, sources: Sequence[MaskSource]) -> Patch:
    return merge_patches(mapping.without_remap for mapping in _mapped_alike(setup, sources))


def void_patch(setup: Setup, value: int, classes: int) -> Patch:
    """One ignore value everywhere: heads, losses, padding, crop and evaluators."""
    settings = [setting for head in setup.pixel_heads for setting in head.ignores]
    old = {setting.value for setting in settings}
    settings += [e.ignore for e in setup.evaluators if e.ignore]
    for source in setup.every_source:
        if isinstance(source, MaskSource):
            fills = [step.fill for step in source.pipeline.steps if step.fill]
            # A fill with a class of its own choosing was not meant as void.
            settings += [f for f in fills if f.value in old or not 0 <= f.value < classes]
            settings += [*source.pipeline.ignores, *filter(None, [source.ignore])]
    return assign(settings, value)


def weights_patch(loss: Loss, size: int) -> Patch:
    """Weights of other classes mean nothing for these; only that of no-object carries over."""
    given = loss.weights.value if loss.weights else None
    if loss.extra_weights and isinstance(given, (list, tuple)) and given:
        return assign([loss.weights], [1.0] * (size + loss.extra_weights - 1) + [given[-1]])
    return {**assign([loss.switch], False), **assign([loss.weights], None)}


def resize_patch(heads: Sequence[Head], size: int) -> Patch:
    """Change the heads' class count, and all that is tied to it."""
    if not all(head.size.editable for head in heads):
        return {}
    patch: Patch = {}
    for head in heads:
        patch.update(head.size.to(size))
        if (
            head.channels
            and head.channels.value is not None
            and not (head.one_channel and size == 2)
        ):
            patch.update(head.channels.to(size))
        for tied in head.tied:
            patch.update(tied.setting.to(tied.expected(size)))
        for loss in head.losses:
            if loss.family == 'sigmoid':
                if head.one_channel and size > 2:
                    patch.update(assign([loss.sigmoid], False))
                elif head.one_channel and head.channels:
                    patch.update(head.channels.to(1))
            elif loss.weight_count not in (None, size + loss.extra_weights):
                patch.update(weights_patch(loss, size))
    return patch


def new_classes_patch(setup: Setup, size: int) -> Patch:
    """For other classes, whose number may by chance be that of the old ones."""
    heads = [*setup.pixel_heads, *setup.box_heads]
    losses = [loss for head in heads for loss in head.losses if (loss.weight_count or 0) > 1]
    return merge_patches([resize_patch(heads, size), *(weights_patch(one, size) for one in losses)])
