"""List the images that a project trains on, each with its labels as the trainer reads them."""

from __future__ import annotations

from collections import Counter
from typing import Any, Iterator, Mapping, NamedTuple, Sequence

import numpy as np

from mmlabelcheck.auditing.labels.doubts import group_rows
from mmlabelcheck.auditing.predictions import Objects, measure_areas
from mmlabelcheck.auditing.untrained.folds import assign_folds
from mmlabelcheck.auditing.untrained.images import LabelledData, LabelledImage
from mmlabelcheck.core.box_formats import Fate
from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.core.exports import NamedClasses
from mmlabelcheck.core.outcome import BoxOutcome, Evidence, MaskOutcome
from mmlabelcheck.core.reading import ReadAs
from mmlabelcheck.core.recipes import MaskRecipe, Stored, make_rgb, spelled
from mmlabelcheck.core.report import ERROR, Finding, Sample
from mmlabelcheck.core.scan_results import COLOURS_FROM, DecodedImage, rgba
from mmlabelcheck.core.setup import list_ignored_labels
from mmlabelcheck.core.sources import SPLITS, Source, Split
from mmlabelcheck.engine.options import Options
from mmlabelcheck.engine.plan import Depth, Plan
from mmlabelcheck.engine.run import finish_check
from mmlabelcheck.engine.variant import Variant
from mmlabelcheck.formats.coco.document import process_document
from mmlabelcheck.formats.common.base import Job
from mmlabelcheck.hosts.base import Project
from mmlabelcheck.hosts.openmmlab.project import OpenMMLabProject
from mmlabelcheck.labels.masks import masks_read
from mmlabelcheck.rules.masks.channels import COLOUR_MASKS

_MOST_VALUES = 64  # Without a config, so many of the commonest values of the masks are classes.
_LEAST_SHARE = 1e-4  # A rarer value is a stray one.


class Listed(NamedTuple):
    """The images of a project, and what a check of its label files has found."""

    data: LabelledData
    errors: Sequence[Finding]
    silenced: list[str]  # It has the rule of each finding that the user ignores.


def list_labelled_images(
    wanted: Sequence[Split], exported: NamedClasses | None, project: Project, options: Options
) -> Listed:
    """List train and the ``wanted`` splits. ``exported`` names the values of an export's masks."""
    if isinstance(project, OpenMMLabProject):
        project.splits = tuple(split for split in SPLITS if split in ('train', *wanted))
    variant = Variant.open(project, options)
    errors = finish_check(variant, Plan(Depth.FILES)).report().at(ERROR)
    if not variant.setup.heads:  # Without a config, colours are as good as ids.
        errors = tuple(error for error in errors if error.rule != COLOUR_MASKS.name)
    silenced = [finding.rule for finding in variant.file_judgement.silenced]
    return Listed(_list_images(variant, wanted, exported), errors, silenced)


def _list_images(
    variant: Variant, wanted: Sequence[Split], exported: NamedClasses | None
) -> LabelledData:
    evidence = variant.evidence
    outcomes: Sequence[Any] = evidence.boxes or evidence.masks
    outcomes = [one for one in outcomes if one.source.split in ('train', *wanted)]
    if not outcomes:
        return LabelledData((), {}, {})
    names, value_table = _name_classes(evidence, outcomes[0], exported)
    splits: dict[Split, dict[str, LabelledImage]] = {}
    listed: dict[Split, dict[str, None]] = {}
    thumbnails: dict[str, bytes] = {}
    for outcome in outcomes:
        source = outcome.source
        paths = _list_paths(outcome)
        decoded = _decode(variant, source, paths)
        if isinstance(outcome, BoxOutcome):
            images = _list_objects(outcome, decoded, len(names))
        else:
            table = value_table or _make_table(evidence, outcome, len(names))
            images = _list_masks(evidence, outcome, decoded, table)
        splits.setdefault(source.split, {}).update({image.path: image for image in images})
        listed.setdefault(source.split, {}).update(dict.fromkeys(paths))
        thumbnails.update({path: one.thumbnail for path, one in decoded.items()})
    changed = [one.source.key for one in evidence.boxes if one.relabelled or one.reshaped]
    data = LabelledData(
        names,
        {split: list(images.values()) for split, images in splits.items() if images},
        {split: [p for p in paths if p not in splits[split]] for split, paths in listed.items()},
        [f'what your own steps do to the labels of {key}' for key in changed],
    )
    return assign_folds(data, thumbnails)


def _list_paths(outcome: MaskOutcome | BoxOutcome) -> Sequence[str]:
    if isinstance(outcome, MaskOutcome):
        return outcome.source.listing.images if outcome.source.listing else ()
    # An image that is dropped for having no boxes stays, since its objects may lack their labels.
    left_out = outcome.data.image[outcome.fate >= Fate.BELOW_MIN_IMAGE_SIZE]
    return [outcome.image_paths[n] for n in np.setdiff1d(range(len(outcome.image_paths)), left_out)]


def _decode(variant: Variant, source: Source, paths: Sequence[str]) -> dict[str, DecodedImage]:
    """Return the size and the thumbnail of each image that can be read."""
    flag = 'color' if _is_turned(source) else 'color_ignore_orientation'
    read_as = ReadAs('pixels', f'any {flag}')
    variant.scanner.scan(Job(read_as, path, source.image_loading.storage) for path in paths)
    read = variant.scanner.snapshot().of(read_as)
    return {path: read[path] for path in paths if path in read and not read[path].error}


def _is_turned(source: Source) -> bool:
    return source.image_reader in ('exif', None)


def _name_classes(
    evidence: Evidence, first: MaskOutcome | BoxOutcome, exported: NamedClasses | None
) -> tuple[Sequence[str], dict[float, int]]:
    """Return the names. For masks without a config, also return the label of each stored value."""
    if names := first.source.classes.names:
        return [str(name) for name in names], {}
    if heads := evidence.setup.heads:
        return [f'class {label}' for label in range(heads[0].capacity)], {}
    if isinstance(first, BoxOutcome):
        raise CannotRun(f'{first.source.key} names no classes')
    return _name_stored_values(evidence, exported or NamedClasses(()))


def _name_stored_values(
    evidence: Evidence, exported: NamedClasses
) -> tuple[list[str], dict[float, int]]:
    pixels: Counter[Stored] = Counter()
    meanings: dict[float, Stored] = {}
    recipe = MaskRecipe()
    for source in evidence.setup.masks:
        for file in masks_read(source, evidence.scanned).values():
            for value, count in file.counts.items():
                is_colour = file.channels > 1
                stored = recipe.key_of(rgba(value)) if is_colour else value
                meanings[value + COLOURS_FROM * is_colour] = stored
                pixels[stored] += count
    least = _LEAST_SHARE * sum(pixels.values())
    values = sorted((v for v, n in pixels.most_common(_MOST_VALUES) if n >= least), key=make_rgb)
    named = dict(zip(exported.values, exported.names))
    table = {key: values.index(stored) for key, stored in meanings.items() if stored in values}
    return [named.get(value, f'value {spelled(value)}') for value in values], table


def _make_table(evidence: Evidence, outcome: MaskOutcome, classes: int) -> dict[float, int]:
    if outcome.observed and not outcome.learned:
        raise CannotRun(
            f'the masks of {outcome.source.key} come from your own code, and do not follow from '
            'the values in their files. So they can be audited only with a checkpoint.'
        )
    ignored = list_ignored_labels(evidence.setup)
    pairs = (outcome.learned or outcome.table).items()
    return {value: label for value, label in pairs if 0 <= label < classes and label not in ignored}


def _list_masks(
    evidence: Evidence,
    outcome: MaskOutcome,
    decoded: Mapping[str, DecodedImage],
    table: Mapping[float, int],
) -> Iterator[LabelledImage]:
    source, read = outcome.source, masks_read(outcome.source, evidence.scanned)
    for path, mask in zip(source.listing.images, source.listing.labels) if source.listing else ():
        if path not in decoded or mask not in read or read[mask].error:
            continue
        offset = COLOURS_FROM if read[mask].channels > 1 else 0
        classes = frozenset(table[v + offset] for v in read[mask].counts if v + offset in table)
        files = Sample(
            mask,
            image=path,
            decoder=source.decoding.decoder,
            storage=source.storage,
            image_storage=source.image_loading.storage,
        )
        width, height = decoded[path].size
        yield LabelledImage(files, (width, height), _is_turned(source), classes, table)


def _list_objects(
    outcome: BoxOutcome, decoded: Mapping[str, DecodedImage], classes: int
) -> Iterator[LabelledImage]:
    source, owners = outcome.source, outcome.data.image
    if source.format.is_rotated:
        raise CannotRun('the boxes are rotated, and only upright ones can be audited')
    outlines = _read_outlines(outcome)
    rows_of = {int(owners[rows[0]]): rows for rows in group_rows(owners)}
    for index, path in enumerate(outcome.image_paths):
        if path not in decoded:
            continue
        width, height = decoded[path].size
        rows = rows_of.get(index, owners[:0])
        scale = (width, height) * 2 if source.format.relative else 1
        boxes = np.nan_to_num(outcome.corners[rows] * scale).clip(0, (width, height) * 2)
        labels = outcome.label[rows]
        is_used = (outcome.fate[rows] == Fate.TRAINS) & (measure_areas(boxes) > 0)
        is_used &= (labels >= 0) & (labels < classes)
        yield LabelledImage(
            Sample(path, image=path, image_storage=source.image_loading.storage),
            (width, height),
            _is_turned(source),
            frozenset(labels[is_used].tolist()),
            objects=Objects(
                boxes[is_used].astype(np.float32), labels[is_used], np.ones(is_used.sum())
            ),
            ignored=boxes[~is_used],
            outlines=[outlines.get(row) for row in rows[is_used].tolist()],
        )


def _read_outlines(outcome: BoxOutcome) -> dict[int, Any]:
    """Return the outline of each annotation, by its index. A check keeps none of a COCO file."""
    source, file = outcome.source, outcome.source.annotations.file
    if not (file and source.loads_instance_masks and source.format.in_document):
        return dict(enumerate(outcome.data.outlines))
    if source.format.has_stuff or outcome.data.error:
        return {}
    by_id = process_document(
        file,
        source.storage,
        lambda tables: {row.id: row.segmentation for row in tables.decode_rows(tables.annotations)},
    )
    return dict(enumerate(map(by_id.get, outcome.data.ids)))
