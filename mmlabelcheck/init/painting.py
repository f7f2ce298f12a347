"""An export's outlines as masks of class ids."""

from __future__ import annotations

import os
from typing import Mapping

import numpy as np

from mmlabelcheck.commands.convert.masks import class_colour, encode_image, make_mask_image
from mmlabelcheck.core.classes import is_background
from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.core.exports import VOID_NAME, Export, Item, NewData, Painting
from mmlabelcheck.core.recipes import MaskRecipe
from mmlabelcheck.core.words import plural
from mmlabelcheck.formats.common.entries import naming_faults
from mmlabelcheck.formats.common.limits import memory_for
from mmlabelcheck.formats.common.outlines import region_of
from mmlabelcheck.init.mask_layouts import make_dataset, make_layout
from mmlabelcheck.init.mask_meanings import VOID
from mmlabelcheck.init.output_folder import OutputFolder, describe_shapes


def paint_masks(export: Export, output: OutputFolder) -> NewData:
    """Pixels that no shape covers are the class 0."""
    assert export.classes
    objects = [name for name in export.classes.names if not is_background(name)]
    if len(objects) >= VOID:
        raise CannotRun(
            f'{len(objects):,} classes and a background do not fit into masks of 8 bits'
        )
    ids = {VOID_NAME: VOID, **{name: label for label, name in enumerate(objects, 1)}}
    held = {item.image: describe_shapes(item) for item in export.items}
    datasets = {}
    for split, items in output.split(export.items, held).items():
        layout = make_layout(split, items, output)
        for done, (item, path) in enumerate(zip(items, layout.masks), 1):
            mask = make_mask_image(_paint(item, ids, export.painting), MaskRecipe())
            output.write(os.path.relpath(path, output.folder), encode_image(mask))
            output.progress(done, len(items))
        output.notes.append(f'wrote {plural(len(items), "mask")} to {layout.dataset.labels}')
        datasets[split] = make_dataset(split, layout, output)
    names = ['background', *objects]
    return NewData(datasets, names, [class_colour(label) for label in range(len(names))])


def _paint(item: Item, ids: Mapping[str, int], painting: Painting) -> np.ndarray:
    """Return the mask (H x W). A box that is grouped with an outline is not painted."""
    shapes = [shape for shape in item.shapes if shape.outline]
    if not painting.is_in_order:
        shapes.sort(key=lambda shape: -shape.box[2] * shape.box[3])
    place = f'the labels of {item.image} in {item.label_file}'
    with naming_faults(place), memory_for(item.size[0] * item.size[1]):
        mask = np.zeros(item.size[::-1], np.uint8)
        for shape in shapes:
            mask[region_of(shape.outline, item.size, painting.has_borders)] = ids.get(shape.name, 0)
    return mask
