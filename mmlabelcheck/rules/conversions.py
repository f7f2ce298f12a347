"""The convert commands that findings offer, and the config change that follows each."""

from __future__ import annotations

import os
from dataclasses import replace
from typing import Iterable, Sequence

from mmlabelcheck.model.report import Conversion, Finding
from mmlabelcheck.model.setting import Patch, Setting
from mmlabelcheck.model.setup import Setup
from mmlabelcheck.model.sources import BoxSource, MaskSource
from mmlabelcheck.rules.rule import with_twins


def mask_conversions(
    setup: Setup, sources: Sequence[MaskSource], options: Sequence[str]
) -> tuple[Conversion, ...]:
    """One command per folder, or one for their parent if it holds nothing but masks."""
    sources = with_twins(setup, sources, lambda source: source.masks.folder)
    located = [
        (source, os.path.normpath(folder)) for source in sources if (folder := _folder(source))
    ]
    folders = {folder for _, folder in located}
    parents = {os.path.dirname(folder) for folder in folders}
    every = [source for source in setup.every_source if isinstance(source, MaskSource)]
    pictures = [s.listing.images[0] for s in every if s.listing and s.listing.images]
    others = {os.path.normpath(_folder(source) or '.') for source in every} - folders

    def holds_more(folder: str) -> bool:
        inside = os.path.join(folder, '')
        return any(os.path.normpath(path).startswith(inside) for path in (*pictures, *others))

    shared = len(folders) > 1 and len(parents) == 1 and all(parents) and not holds_more(*parents)
    conversions: dict[str, Conversion] = {}
    for source, folder in located:
        root = os.path.dirname(folder) if shared else folder
        target = (os.path.abspath(root) if os.path.basename(root) in '..' else root) + '_ids'
        words = [*options, *['--grey'] * (source.decoding.decoder != 'pillow')]
        if source.masks.suffix:
            words += ['--suffix', source.masks.suffix.value]
        before = conversions.get(root)
        patch = {**(before.patch if before else {}), **moved_masks(source, root, target)}
        conversions[root] = Conversion(root, target, tuple(words), patch=patch)
    return tuple(conversions.values())


def _folder(source: MaskSource) -> str | None:
    if source.masks.folder or not (source.listing and source.listing.labels):
        return source.masks.folder
    try:
        return os.path.commonpath([os.path.dirname(path) for path in source.listing.labels]) or '.'
    except ValueError:  # absolute and relative paths in one list
        return None


def moved_masks(source: MaskSource, old: str, new: str) -> Patch:
    """The config change after the masks under ``old`` were written under ``new`` as PNG files."""
    if not source.masks.folder_setting or not source.masks.folder:
        return {}
    folder = os.path.join(new, os.path.relpath(source.masks.folder, old))
    patch = relocated(source.masks.folder_setting, source.masks.folder, folder)
    if source.masks.suffix:
        ending = os.path.splitext('name' + source.masks.suffix.value)[0][len('name') :]
        patch.update(source.masks.suffix.to(ending + '.png'))
    return patch


def relocated(setting: Setting, resolved: str, new: str) -> Patch:
    """Point a path elsewhere. The trainer joined it to a root to get ``resolved``."""
    written = str(setting.value or '')
    if os.path.isabs(written) or not resolved.endswith(written):
        return setting.to(os.path.abspath(new))
    root = resolved[: len(resolved) - len(written)] or '.'
    relative = os.path.relpath(new, root)
    return setting.to(os.path.abspath(new) if relative.startswith('..') else relative)


def coco_conversions(
    setup: Setup, files: Iterable[str | None], *options: str
) -> tuple[Conversion, ...]:
    conversions = []
    for file in dict.fromkeys(filter(None, files)):
        target = os.path.splitext(file)[0] + '_fixed.json'
        conversions.append(Conversion(file, target, options, patch=moved_file(setup, file, target)))
    return tuple(conversions)


def moved_file(setup: Setup, old: str, new: str) -> Patch:
    """The config change after an annotation file was written anew."""
    patch: Patch = {}
    for source in setup.every_source:
        if (
            isinstance(source, BoxSource)
            and source.annotations.setting
            and same_path(source.annotations.file, old)
        ):
            patch.update(relocated(source.annotations.setting, source.annotations.file or '', new))
    for evaluator in setup.evaluators:
        if evaluator.file and same_path(evaluator.file.value, old):
            patch.update(evaluator.file.to(new))
    return patch


def same_path(one: str | None, other: str | None) -> bool:
    return bool(one and other and os.path.abspath(one) == os.path.abspath(other))


def with_joint_conversions(findings: list[Finding]) -> list[Finding]:
    """All faults of a COCO file get the same command, since each would start from the original."""
    options: dict[str, dict[str, list[str]]] = {}
    for conversion in (each for finding in findings for each in finding.conversions):
        flags = options.setdefault(conversion.source, {})
        for word in conversion.options:
            if word.startswith('--'):
                flags[word] = values = []
            else:
                values.append(word)

    def joint(conversion: Conversion) -> Conversion:
        if not conversion.source.lower().endswith('.json'):
            return conversion
        flags = options[conversion.source].items()
        return replace(conversion, options=tuple(w for flag, rest in flags for w in (flag, *rest)))

    return [replace(f, conversions=tuple(map(joint, f.conversions))) for f in findings]
