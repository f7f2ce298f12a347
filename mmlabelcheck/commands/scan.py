"""What a folder or a label file holds, where nothing says what it should hold."""

from __future__ import annotations

import os
from collections import Counter
from dataclasses import replace
from typing import Mapping, Sequence

from mmlabelcheck.core.errors import CannotRun, OpenChoice
from mmlabelcheck.core.exports import Export, Item
from mmlabelcheck.core.reading import ReadAs
from mmlabelcheck.core.recipes import MaskRecipe, Stored, make_rgb, spelled
from mmlabelcheck.core.report import Coverage, Report, Tally
from mmlabelcheck.core.scan_results import MaskFile, rgba
from mmlabelcheck.core.shell import make_path_argument, shell
from mmlabelcheck.core.sources import SPLITS, Split
from mmlabelcheck.core.words import listed, plural, quoted
from mmlabelcheck.formats.archive import is_packed
from mmlabelcheck.formats.common.base import Job
from mmlabelcheck.formats.common.export_folder import MASK_WORDS, ExportFolder, words_in
from mmlabelcheck.formats.common.per_image import name_shapes
from mmlabelcheck.formats.masks.export import tell_masks_from_photos
from mmlabelcheck.formats.recognition import explain_missing_export, find_export, read_single_file
from mmlabelcheck.scan.scanner import Scanner

_AS_MASK = ReadAs('mask', 'pillow')
_MOST_VALUES = 256
_ONLY_COUNTED = 'the labels were only counted'


def find_export_at(path: str) -> Export | None:
    """None for masks without images, a list of masks, and a COCO file."""
    if is_packed(path):
        command = shell(['mmlabelcheck', 'init', make_path_argument(path), '-o', 'new.py'])
        raise CannotRun(f'the images of {path} are in a zip file. `{command}` unpacks and reads it')
    if not os.path.isdir(path):
        return read_single_file(path)
    folder = ExportFolder(os.path.normpath(path))
    try:
        export = find_export(folder, None)
    except OpenChoice as choice:
        raise CannotRun(
            f'{choice}; scan one kind of them by its folder or file, or run `mmlabelcheck init`'
        ) from None
    if export and export.items:
        return export
    # A folder such as data/masks is named for what it holds, whatever its files look like.
    named = any(map(MASK_WORDS.search, words_in(os.path.abspath(path).rpartition(os.sep)[2])))
    if folder.images and not named and not tell_masks_from_photos(folder)[0]:
        raise CannotRun(f'{path} holds photos, and not masks: {explain_missing_export(folder)}')
    return None


def describe_export(export: Export, path: str, scanner: Scanner) -> Report:
    if export.stores_ids:
        export = name_shapes(export, export.classes)
    splits: dict[Split, list[Item]] = {}
    for item in sorted(export.items, key=lambda item: [*SPLITS, None].index(item.split)):
        splits.setdefault(item.split or 'files', []).append(item)
    notes = list(export.notes)
    if export.has_masks:
        scanner.scan(Job(_AS_MASK, item.mask) for item in export.items)
        read = scanner.snapshot().of(_AS_MASK)
        tallies = {s: value_tally({i.mask: read[i.mask] for i in own}) for s, own in splits.items()}
        if broken := [item.mask for item in export.items if read[item.mask].error]:
            notes.append(f'{plural(len(broken), "mask")} cannot be read: {listed(broken, 3)}')
        if export.classes:
            notes.append(f'{export.classes.origin} names {quoted(export.classes.names, 20)}')
    else:
        tallies = {split: _shape_tally(export, own) for split, own in splits.items()}
    about = [f'{path} holds {export.labels} for {plural(len(export.items), "image")}', *notes]
    if os.path.isdir(path):
        command = shell(['mmlabelcheck', 'init', make_path_argument(path), '-o', 'new.py'])
        about.append(f'`{command}` writes a config for it')
    coverage = {
        split: Coverage(one.images_stored, len(splits[split])) for split, one in tallies.items()
    }
    return Report(
        coverage=coverage, tallies=tallies, subject=path, gaps=(_ONLY_COUNTED,), about=tuple(about)
    )


def add_stored_values(report: Report, files: Mapping[str, MaskFile]) -> Report:
    """For masks without a class count."""
    tally = value_tally(files)
    about: tuple[str, ...] = (
        f'{report.subject} holds {plural(tally.images_stored, "mask")}, with these values',
        'With --num-classes, their range is checked too',
    )
    if tally.dropped:
        about += (f'Only the {_MOST_VALUES} commonest values are shown',)
    return replace(report, tallies={'files': tally}, about=about)


def value_tally(files: Mapping[str, MaskFile]) -> Tally:
    """Each stored value or colour in the place of a class."""
    pixels: Counter[Stored] = Counter()
    holders: Counter[Stored] = Counter()
    readable, recipe = [file for file in files.values() if not file.error], MaskRecipe()
    for file in readable:
        own: Counter[Stored] = Counter()
        for value, count in file.counts.items():
            own[recipe.key_of(rgba(value)) if file.channels > 1 else value] += count
        pixels.update(own)
        holders.update(own.keys())
    shown = sorted((value for value, _ in pixels.most_common(_MOST_VALUES)), key=make_rgb)
    counts, total = [pixels[value] for value in shown], sum(pixels.values())
    return Tally(
        'pixels',
        [*map(spelled, shown)],
        counts,
        [holders[value] for value in shown],
        stored=total,
        ignored=0,
        dropped=total - sum(counts),
        reasons={},
        images_stored=len(readable),
    )


def _shape_tally(export: Export, items: Sequence[Item]) -> Tally:
    shapes = Counter(shape.name for item in items for shape in item.shapes)
    holders = Counter(name for item in items for name in {shape.name for shape in item.shapes})
    names = list(dict.fromkeys([*(export.classes.names if export.classes else ()), *shapes]))
    return Tally(
        'boxes',
        names,
        [shapes[name] for name in names],
        [holders[name] for name in names],
        stored=sum(shapes.values()),
        ignored=0,
        dropped=0,
        reasons={},
        images_stored=len(items),
    )
