"""What a folder or a label file holds, where nothing says what it should hold."""

from __future__ import annotations

import os
from collections import Counter
from dataclasses import replace
from itertools import islice
from typing import Mapping

from mmlabelcheck.core.errors import CannotRun, OpenChoice
from mmlabelcheck.core.exports import Answers, Export, Omission
from mmlabelcheck.core.outcome import Evidence
from mmlabelcheck.core.recipes import MaskRecipe, Stored, make_rgb, spelled
from mmlabelcheck.core.report import Report, Tally
from mmlabelcheck.core.scan_results import MaskFile, rgba
from mmlabelcheck.core.shell import make_path_argument, shell
from mmlabelcheck.core.sources import Split
from mmlabelcheck.core.words import plural, quoted
from mmlabelcheck.formats.archive import is_packed
from mmlabelcheck.formats.common.export_folder import (
    MASK_WORDS,
    PHOTO_WORDS,
    ExportFolder,
    words_in,
)
from mmlabelcheck.formats.common.folders import IMAGE_SUFFIXES
from mmlabelcheck.formats.common.items import name_shapes
from mmlabelcheck.formats.labelme import list_inner_images
from mmlabelcheck.formats.masks.export import tell_masks_from_photos
from mmlabelcheck.formats.recognition import explain_missing_export, find_export, read_single_file
from mmlabelcheck.labels.masks import masks_read
from mmlabelcheck.rules.masks.channels import COLOUR_MASKS

_MOST_VALUES = 256
_LEAVES_OUT = Answers(other_size='skip')
_LOOKED_AT = 50  # folders, and files in each


def find_export_at(path: str, expects_masks: bool) -> Export | None:
    """Return None for masks without images, a list of masks, and a COCO file."""
    if expects_masks and _holds_one_kind_of_image(path):
        return None  # Pairing many masks with nothing would only cost time.
    if os.path.isfile(path) and not is_packed(path):
        return read_single_file(path)
    if not os.path.exists(path):
        return None
    folder = None if is_packed(path) else ExportFolder(os.path.normpath(path), _LEAVES_OUT)
    if folder is None or any(list_inner_images(folder)):
        raise CannotRun(
            f'the images of {path} are packed. `{_spell_init(path)}` unpacks and reads it'
        )
    try:
        export = find_export(folder, 'masks' if expects_masks else None)
    except OpenChoice as choice:
        raise CannotRun(
            f'{choice}; scan one kind of them by its folder or file, or run `mmlabelcheck init`'
        ) from None
    if export and export.items:
        return name_shapes(export, export.classes) if export.stores_ids else export
    # A folder such as data/masks is named for what it holds, whatever its files look like.
    named = any(map(MASK_WORDS.search, words_in(os.path.abspath(path).rpartition(os.sep)[2])))
    if folder.images and not (named or expects_masks or tell_masks_from_photos(folder)[0]):
        raise CannotRun(f'{path} holds photos, and not masks: {explain_missing_export(folder)}')
    return None


def _holds_one_kind_of_image(path: str) -> bool:
    """Return True if the first files have one ending, and no folder is named after photos."""
    endings = set()
    for _, folders, names in islice(os.walk(path), _LOOKED_AT):
        if any(PHOTO_WORDS.search(word) for name in folders for word in words_in(name)):
            return False
        endings |= {os.path.splitext(name)[1].lower() for name in names[:_LOOKED_AT]}
    return len(endings) == 1 and endings <= set(IMAGE_SUFFIXES)


def _spell_init(path: str) -> str:
    return shell(['mmlabelcheck', 'init', make_path_argument(path), '-o', 'new.py'])


def add_export(export: Export, path: str, evidence: Evidence, report: Report) -> Report:
    """Say what the export holds. A label that was not read is no all-clear."""
    about = [
        f'{path} holds {export.labels} for {plural(len(export.items), "image")}',
        *export.notes,
    ]
    if export.has_masks and export.classes:
        about.append(f'{export.classes.origin} names {quoted(export.classes.names, 20)}')
    if os.path.isdir(path):
        about.append(f'`{_spell_init(path)}` writes a config for it')
    omissions = [note for note in export.notes if isinstance(note, Omission)]
    if any(note.files or note.needs_consent for note in omissions):
        report = replace(report, gaps=(*report.gaps, 'a part of the export was left out'))
    if export.has_masks and not evidence.setup.heads:
        # Tools store classes as colours, and `init` converts those.
        findings = tuple(one for one in report.findings if one.rule != COLOUR_MASKS.name)
        report = replace(report, findings=findings, tallies=_tally_values(evidence))
    return replace(report, about=tuple(about))


def add_stored_values(evidence: Evidence, report: Report) -> Report:
    """Say what masks without a class count hold."""
    tallies = _tally_values(evidence)
    masks = plural(tallies['files'].images_stored, 'mask')
    about: tuple[str, ...] = (
        f'{report.subject} holds {masks}, with these values',
        'With --num-classes, their range is checked too',
    )
    if tallies['files'].dropped:
        about += (f'Only the {_MOST_VALUES} commonest values are shown',)
    return replace(report, tallies=tallies, about=about)


def _tally_values(evidence: Evidence) -> dict[Split, Tally]:
    sources = evidence.setup.masks
    return {one.split: value_tally(masks_read(one, evidence.scanned)) for one in sources}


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
