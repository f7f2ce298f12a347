"""Where a conversion reads and writes, and the config change that follows it."""

from __future__ import annotations

import os
from collections import defaultdict
from dataclasses import replace
from typing import Iterable, Mapping, Sequence

from mmlabelcheck.core.outcome import BoxOutcome
from mmlabelcheck.core.paths import find_common_folder, make_relative
from mmlabelcheck.core.place import place_at
from mmlabelcheck.core.recipes import CocoRecipe, ContentRecipe, MaskRecipe
from mmlabelcheck.core.report import Conversion, Finding
from mmlabelcheck.core.setting import Patch, Setting
from mmlabelcheck.core.setup import Setup
from mmlabelcheck.core.sources import BoxSource, MaskSource, Source
from mmlabelcheck.labels.names import plain_name
from mmlabelcheck.labels.patches import add_twins, merge_patches, names_patch, resize_patch

TWO_CLASSES = 'the two names may be two classes'


def mask_conversions(
    setup: Setup, sources: Sequence[MaskSource], recipe: MaskRecipe
) -> tuple[Conversion, ...]:
    """One conversion per folder, or one for their parent if it holds nothing but masks."""
    sources = add_twins(setup, sources, lambda source: source.masks.folder)
    folders = {
        source: os.path.normpath(folder) for source in sources if (folder := _folder(source))
    }
    parent = _parent_of_only(set(folders.values()), setup)
    grey = any(source.decoding.expands_palettes for source in folders)
    suffixes = {source.masks.suffix.value if source.masks.suffix else None for source in folders}
    if len(suffixes) > 1:
        parent = None
    conversions: dict[str, Conversion] = {}
    for source, folder in folders.items():
        root = parent or folder
        unnamed = os.path.basename(root) in ('', '.', '..')
        target = (os.path.abspath(root) if unnamed else root) + '_ids'
        suffix = source.masks.suffix.value if source.masks.suffix else None
        own = replace(recipe, grey=grey, suffix=suffix)
        patch = conversions[root].patch if root in conversions else {}
        conversions[root] = Conversion.of(
            root, target, own, patch={**patch, **moved_masks(source, root, target)}
        )
    return tuple(conversions.values())


def realignments(setup: Setup, sources: Sequence[MaskSource]) -> tuple[Conversion, ...]:
    """They need the config, which `convert` takes only for MMEngine."""
    folders = dict.fromkeys(source.masks.folder for source in sources if setup.config)
    conversions = []
    for folder in (os.path.normpath(folder) for folder in folders if folder):
        patch = moved_folder(setup, folder, f'{folder}_aligned')
        conversions.append(
            Conversion.of(folder, f'{folder}_aligned', ContentRecipe.REALIGN, patch=patch)
        )
    return tuple(conversions)


def moved_folder(setup: Setup, old: str, new: str) -> Patch:
    """The config change after the masks in ``old`` were written to ``new`` under their names."""
    masks = [source.masks for source in setup.every_source if isinstance(source, MaskSource)]
    return merge_patches(
        relocate(one.folder_setting, one.folder, new)
        for one in masks
        if one.folder_setting and one.folder and same_path(one.folder, old)
    )


def list_of_samples(source: Source) -> str | None:
    """The file or the folder that says which images a dataset has, if a list can replace it."""
    if not source.sample_list or not source.listing:
        return None
    if isinstance(source, BoxSource):
        return source.annotations.file
    folder = source.images.folder if isinstance(source, MaskSource) else None
    return source.listing.list_file or folder


def cleaned_splits(
    setup: Setup, sources: Sequence[Source], recipe: ContentRecipe = ContentRecipe.WITHOUT_LEAKS
) -> tuple[Conversion, ...]:
    conversions = []
    for old in dict.fromkeys(filter(None, map(list_of_samples, sources))):
        stem, ending = os.path.splitext(os.path.normpath(old))
        new = f'{stem}_clean.json' if ending == '.json' else f'{stem}_clean.txt'
        if patch := moved_list(setup, old, new, recipe):
            conversions.append(Conversion.of(old, new, recipe, patch=patch))
    return tuple(conversions)


def select_cleaned(sources: Iterable[Source], recipe: ContentRecipe) -> list[Source]:
    """An image that is in train too leaves the other splits, and train keeps its own list."""
    return [s for s in sources if s.split != 'train' or recipe is ContentRecipe.WITHOUT_MISSING]


def moved_list(setup: Setup, old: str, new: str, recipe: ContentRecipe) -> Patch:
    """The config change that gives some splits a new list of their samples."""
    cleaned = select_cleaned(setup.every_source, recipe)
    patch = moved_file(replace(setup, sources=tuple(cleaned), unused_sources=()), old, new)
    for source in cleaned:
        if isinstance(source, MaskSource) and (setting := source.sample_list):
            root = next((str(one.value) for one in source.places if one.name == 'data_root'), '')
            written = os.path.join(root, str(setting.value or ''))
            if same_path(written if setting.value else source.images.folder, old):
                patch.update(relocate(setting, written, new))
    return patch


def _parent_of_only(folders: set[str], setup: Setup) -> str | None:
    """The folder that holds these, and no images or other masks."""
    parents = {os.path.dirname(folder) for folder in folders}
    if len(folders) < 2 or len(parents) > 1 or '' in parents:
        return None
    (parent,) = parents
    every = [source for source in setup.every_source if isinstance(source, MaskSource)]
    images = [s.listing.images[0] for s in every if s.listing and s.listing.images]
    other_masks = {os.path.normpath(_folder(source) or '.') for source in every} - folders
    inside = os.path.join(parent, '')
    if any(os.path.normpath(path).startswith(inside) for path in (*images, *other_masks)):
        return None
    return parent


def _folder(source: MaskSource) -> str | None:
    if source.masks.folder or not (source.listing and source.listing.labels):
        return source.masks.folder
    return find_common_folder(map(os.path.dirname, source.listing.labels))


def moved_masks(source: MaskSource, old: str, new: str) -> Patch:
    """The config change after the masks under ``old`` were written under ``new`` as PNG files."""
    if not source.masks.folder_setting or not source.masks.folder:
        return {}
    folder = os.path.join(new, os.path.relpath(source.masks.folder, old))
    patch = relocate(source.masks.folder_setting, source.masks.folder, folder)
    if source.masks.suffix:
        ending = os.path.splitext('name' + source.masks.suffix.value)[0][len('name') :]
        patch.update(source.masks.suffix.to(ending + '.png'))
    if source.decoding.decoder == 'tifffile' and source.decoding.setting:
        patch.update(source.decoding.setting.to('pillow'))
    return patch


def relocate(setting: Setting, resolved: str, new: str) -> Patch:
    """Point a path elsewhere. The trainer joined it to a root to get ``resolved``."""
    written = str(setting.value or '')
    if os.path.isabs(written) or not resolved.endswith(written):
        return setting.to(os.path.abspath(new))
    root = resolved[: len(resolved) - len(written)] or '.'
    relative = make_relative(new, root)
    # Where the root is a link, '..' leads to the folder that holds its target.
    arrives = os.path.realpath(os.path.join(root, relative)) == os.path.realpath(new)
    is_usable = not relative.startswith('..') or (arrives and os.path.isdir(root))
    return setting.to(relative if is_usable else os.path.abspath(new))


def coco_conversions(
    setup: Setup, files: Iterable[str | None], recipe: CocoRecipe
) -> tuple[Conversion, ...]:
    conversions = []
    for file in dict.fromkeys(filter(None, files)):
        target = os.path.splitext(file)[0] + '_fixed.json'
        conversions.append(
            Conversion.of(file, target, recipe, patch=moved_file(setup, file, target))
        )
    return tuple(conversions)


def rename_conversions(
    setup: Setup, outcomes: Sequence[BoxOutcome], renames: Mapping[str, str]
) -> tuple[Conversion, ...]:
    """For the COCO files and the folders of VOC files that have one of the old names."""
    recipe = CocoRecipe(rename=tuple(f'{old}={new}' for old, new in renames.items()))
    if not renames or any('=' in name for name in renames):
        return ()
    sources = [o.source for o in outcomes if any(c.name in renames for c in o.data.categories)]
    files = [source.annotations.file for source in sources if source.format.convertible]
    conversions = list(coco_conversions(setup, files, recipe))
    for folder in dict.fromkeys(filter(None, (locate_voc_folder(setup, one) for one in sources))):
        patch = moved_voc_folder(setup, folder, f'{folder}_fixed')
        conversions.append(Conversion.of(folder, f'{folder}_fixed', recipe, patch=patch))
    is_sure = all(plain_name(old) == plain_name(new) for old, new in renames.items())
    doubt = '' if is_sure else TWO_CLASSES
    names = drop_merged_names(setup, renames)
    return tuple(replace(one, patch={**one.patch, **names}, doubt=doubt) for one in conversions)


def drop_merged_names(setup: Setup, renames: Mapping[str, str]) -> Patch:
    """A config that lists both names of a pair loses the old one, as the files do."""
    sources = [source for source in setup.boxes if source.classes.names]
    names = sources[0].classes.names or () if sources else ()
    kept = [name for name in names if renames.get(name) not in names]
    if len(kept) == len(names):
        return {}
    return {**names_patch(setup, sources, kept), **resize_patch(setup.box_heads, len(kept))}


def locate_voc_folder(setup: Setup, source: Source) -> str | None:
    if not isinstance(source, BoxSource) or source.format.reader != 'voc' or not setup.config:
        return None
    dataset = place_at(setup.config, source.key)
    parts = dataset.get('data_root'), dataset['data_prefix'].get('sub_data_root')
    return os.path.join(*filter(None, parts), dataset.get('ann_subdir', 'Annotations'))


def moved_voc_folder(setup: Setup, old: str, new: str) -> Patch:
    patch: Patch = {}
    for source in setup.every_source:
        if setup.config and same_path(folder := locate_voc_folder(setup, source), old):
            setting = place_at(setup.config, source.key).setting('ann_subdir', 'Annotations')
            patch.update(relocate(setting, folder or '', new))
    return patch


def moved_file(setup: Setup, old: str, new: str) -> Patch:
    """The config change after an annotation file was written anew."""
    patch: Patch = {}
    for source in setup.every_source:
        if (
            isinstance(source, BoxSource)
            and source.annotations.setting
            and same_path(source.annotations.file, old)
        ):
            patch.update(relocate(source.annotations.setting, source.annotations.file or '', new))
    for evaluator in setup.evaluators:
        if evaluator.file and same_path(evaluator.file.value, old):
            patch.update(evaluator.file.to(new))
    return patch


def same_path(one: str | None, other: str | None) -> bool:
    return bool(one and other and os.path.abspath(one) == os.path.abspath(other))


def join_conversions(findings: Sequence[Finding]) -> list[Finding]:
    """All faults of a COCO file get the same recipe, since each would start from the original."""
    recipes: dict[str, CocoRecipe] = defaultdict(CocoRecipe)
    for finding in findings:
        for conversion in finding.conversions:
            if isinstance(conversion.recipe, CocoRecipe):
                recipes[conversion.source] = recipes[conversion.source].joined(conversion.recipe)

    def joint(conversion: Conversion) -> Conversion:
        return replace(conversion, recipe=recipes.get(conversion.source, conversion.recipe))

    return [replace(f, conversions=tuple(map(joint, f.conversions))) for f in findings]
