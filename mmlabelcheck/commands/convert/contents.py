"""The conversions that rest on all images of a config: realigned masks, and a cleaned split."""

from __future__ import annotations

import json
import os
from dataclasses import replace
from typing import Mapping, Sequence

from mmlabelcheck.commands.convert.realign import Placement, realign_mask
from mmlabelcheck.commands.convert.steps import (
    Converted,
    Request,
    outcome_line,
    write_file,
    write_result,
)
from mmlabelcheck.core.contents import LeakSearch, MaskFits
from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.core.observations import select_observations
from mmlabelcheck.core.outcome import Evidence
from mmlabelcheck.core.reading import ReadError
from mmlabelcheck.core.recipes import ContentRecipe
from mmlabelcheck.core.sources import BoxSource, MaskSource, Source
from mmlabelcheck.core.words import listed, plural
from mmlabelcheck.engine.contents import can_decode
from mmlabelcheck.engine.variant import Variant
from mmlabelcheck.formats.coco import repair
from mmlabelcheck.formats.common.folders import IMAGE_SUFFIXES, files_under
from mmlabelcheck.formats.common.output import write_draft_file
from mmlabelcheck.hosts.parsing.lists import lines_of
from mmlabelcheck.labels.allowed_labels import ignore_values
from mmlabelcheck.labels.conversions import (
    list_of_samples,
    moved_folder,
    moved_list,
    same_path,
    select_cleaned,
)
from mmlabelcheck.labels.values import trained_value
from mmlabelcheck.rules.files.overlap import exact_overlap
from mmlabelcheck.sandbox.outside import run_outside


def convert_by_contents(request: Request, recipe: ContentRecipe, variant: Variant) -> Converted:
    if not can_decode() and recipe is not ContentRecipe.WITHOUT_MISSING:
        raise CannotRun(f'{recipe.value} needs OpenCV: pip install opencv-python-headless')
    evidence = variant.evidence
    if recipe is ContentRecipe.WITHOUT_MISSING:
        return _clean(request, evidence, recipe)
    observed = variant.contents.observe(evidence, decodes_all=True)
    evidence = replace(evidence, observed=tuple(observed))
    if recipe is ContentRecipe.REALIGN:
        return _realign(request, evidence)
    return _clean(request, evidence, recipe)


def _realign(request: Request, evidence: Evidence) -> Converted:
    sources = [s for s in evidence.setup.masks if same_path(s.masks.folder, request.source)]
    if not sources:
        raise CannotRun(f'no dataset of the config has its masks in {request.source}')
    folder, by_key = sources[0].masks.folder or '', {source.key: source for source in sources}
    masks = {
        os.path.normpath(path): Placement(path) for path in files_under(folder, IMAGE_SUFFIXES)
    }
    changes: dict[str, Placement] = {}
    every = select_observations(evidence.observed, MaskFits)
    for fits in (one for one in every if one.source_key in by_key):
        changes.update(_placements(by_key[fits.source_key], fits, every))
    if not changes:
        raise CannotRun(f'no mask in {request.source} fits far better in another place')
    masks.update({os.path.normpath(path): placement for path, placement in changes.items()})
    void = find_stored_void(evidence, sources[0])
    if not request.dry_run:
        run_outside(write_result, request, _write_masks, masks, void)
    lines = [outcome_line(request, plural(len(masks), 'mask')), *_changes(changes, void)]
    patch = moved_folder(evidence.setup, request.source, request.destination)
    return Converted(lines, f'Point the mask folder at {request.destination}.', patch=patch)


def _write_masks(request: Request, masks: Mapping[str, Placement], void: int | None) -> None:
    for path, placement in masks.items():
        write_draft_file(request.locate(path), realign_mask(placement, void))


def _placements(
    source: MaskSource, fits: MaskFits, every: Sequence[MaskFits]
) -> dict[str, Placement]:
    assert source.listing
    mask_of = dict(zip(source.listing.images, source.listing.labels))
    image_of = source.listing.image_of_label
    placements = {
        mask: Placement(mask, misfit.move, image_of[mask], not misfit.move, misfit.assumed)
        for mask, misfit in fits.misfits.items()
    }
    # Of two masks for one image the better wins, and one that fits its own image stays.
    misfits = [item for one in every for item in one.misfits.items()]
    for mask, misfit in sorted(misfits, key=lambda item: item[1].better):
        target = mask_of.get(misfit.other_image or '')
        if target and target not in fits.fitting and not _is_moved(fits, target):
            placements[target] = Placement(mask, assumed=misfit.assumed)
    return placements


def _is_moved(fits: MaskFits, mask: str) -> bool:
    return mask in fits.misfits and fits.misfits[mask].move is not None


def find_stored_void(evidence: Evidence, source: MaskSource) -> int | None:
    voids = ignore_values(evidence.setup, source.split)
    values = range(255, -1, -1) if not source.pipeline.custom else ()
    return next((one for one in values if trained_value(one, source.mapping.values) in voids), None)


def _changes(changes: Mapping[str, Placement], void: int | None) -> list[str]:
    moved = [one.move for one in changes.values() if one.move]
    blank = [path for path, one in changes.items() if one.blank]
    lines = []
    if moved:
        lines.append(f'moved {plural(len(moved), "mask")} onto their images')
    if any(not move.arrangement for move in moved):
        filling = 'repeats the edge of the mask' if void is None else f'is void ({void})'
        lines.append(f'the strip that a shift leaves empty {filling}')
    if assumed := sum(one.assumed for one in changes.values()):
        lines.append(f'for {plural(assumed, "mask")} this is assumed, since all others agree')
    if renamed := len(changes) - len(moved) - len(blank):
        lines.append(f'gave {plural(renamed, "mask")} the names of the images that they fit')
    if blank:
        fate = 'stays wrong' if void is None else f'is now all void ({void})'
        lines.append(f'where no mask fits an image, its own {fate}; label again: {listed(blank)}')
    return lines


def _list_unwanted(evidence: Evidence, source: Source, recipe: ContentRecipe) -> set[str]:
    if recipe is ContentRecipe.WITHOUT_LEAKS:
        searches = select_observations(evidence.observed, LeakSearch)
        return {*exact_overlap(evidence), *(one.image for s in searches for one in s.leaks)}
    if not isinstance(source, MaskSource) or not source.listing:
        raise CannotRun(f'{recipe.value} is only for datasets of masks')
    masks = evidence.scanned.masks(source)
    missing = {p for p, one in masks.items() if one.error and one.error.kind is ReadError.MISSING}
    return {i for i, mask in zip(source.listing.images, source.listing.labels) if mask in missing}


def _clean(request: Request, evidence: Evidence, recipe: ContentRecipe) -> Converted:
    candidates = select_cleaned(evidence.setup.sources, recipe)
    source = next((s for s in candidates if same_path(list_of_samples(s), request.source)), None)
    if source is None:
        which = 'val or test ' if recipe is ContentRecipe.WITHOUT_LEAKS else ''
        raise CannotRun(
            f'{request.source} is not the annotation file, the list or the image folder of a '
            f'{which}dataset of the config'
        )
    unwanted = _list_unwanted(evidence, source, recipe)
    if isinstance(source, BoxSource) and source.format.in_document:
        data, kept, total = _document_without(source, unwanted)
    else:
        data, kept, total = _list_without(source, unwanted)
    if not kept:
        why = 'is in train too; make a new split'
        why = why if recipe is ContentRecipe.WITHOUT_LEAKS else 'lacks its mask'
        raise CannotRun(f'every image of {request.source} {why}')
    if not request.dry_run:
        run_outside(write_result, request, write_file, data)
    lines = [
        f'left out {total - kept:,} of {plural(total, "image")}',
        outcome_line(request, '1 file'),
    ]
    patch = moved_list(evidence.setup, request.source, request.destination, recipe)
    return Converted(lines, f'Point ann_file at {request.destination}.', patch=patch)


def _document_without(source: BoxSource, unwanted: set[str]) -> tuple[bytes, int, int]:
    document, folder = (
        repair.load(source.annotations.file or ''),
        source.annotations.image_folder,
    )
    every = document['images']
    kept = [image for image in every if os.path.join(folder, image['file_name']) not in unwanted]
    ids = {image['id'] for image in kept}
    rows = [row for row in document.get('annotations', []) if row['image_id'] in ids]
    cleaned = {**document, 'images': kept, 'annotations': rows}
    return json.dumps(cleaned).encode(), len(kept), len(every)


def _list_without(source: Source, unwanted: set[str]) -> tuple[bytes, int, int]:
    listing = source.listing
    assert listing
    if listing.partial:
        raise CannotRun(f'{source.key} takes a part of its samples by indices; remove that first')
    names: Sequence[str]
    if listing.list_file:
        names = lines_of(listing.list_file)[0]
    else:
        assert isinstance(source, MaskSource) and source.images.suffix
        paths = [os.path.relpath(path, source.images.folder) for path in listing.images]
        names = [path[: len(path) - len(source.images.suffix.value)] for path in paths]
    kept = [name for name, image in zip(names, listing.images) if image not in unwanted]
    return (
        ''.join(f'{name}\n' for name in kept).encode('utf-8', 'surrogateescape'),
        len(kept),
        len(names),
    )
