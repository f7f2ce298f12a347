"""An export's objects as one COCO file for each split."""

from __future__ import annotations

from dataclasses import replace

from mmlabelcheck.commands.convert.masks import class_colour
from mmlabelcheck.core.errors import OpenChoice
from mmlabelcheck.core.exports import Export, NewData, NewDataset, Shape
from mmlabelcheck.core.words import listed, plural
from mmlabelcheck.formats.coco.writer import write_coco
from mmlabelcheck.formats.common.export_folder import left_out
from mmlabelcheck.formats.common.shapes import join_parts
from mmlabelcheck.init.output_folder import OutputFolder, common_folder, describe_shapes

_USUAL_CROWDS = 0.05  # a share of all objects; COCO has 0.01


def settle_crowds(export: Export, crowds: str | None) -> Export:
    """A detector does not learn from crowds, and CVAT marks each brushed object as one."""
    marks = [shape.crowd for item in export.items for shape in item.shapes]
    if not any(marks):
        return export
    what = 'difficult' if export.crowds_are_difficult else 'crowds'
    count = f'{sum(marks):,} of {plural(len(marks), "object")} are marked as {what}'
    if crowds == 'train':
        items = [
            item._replace(shapes=[shape._replace(crowd=False) for shape in item.shapes])
            for item in export.items
        ]
        return replace(export, items=items, documents={})
    if crowds is None and what == 'crowds' and sum(marks) > _USUAL_CROWDS * len(marks):
        answers = [
            (['--crowds', 'train'], 'they are single objects, such as those drawn with a brush'),
            (['--crowds', 'ignore'], 'they are crowds, which training and the scores pass over'),
        ]
        raise OpenChoice(count, answers)
    return replace(export, notes=[*export.notes, f'{count}; only --crowds train trains on them'])


def box_data(export: Export, output: OutputFolder) -> NewData:
    assert export.classes
    names = export.classes.names
    held = {item.image: describe_shapes(item) for item in export.items}
    datasets, flat, inverted = {}, [], []
    splits = output.split(export.items, held)
    for split, items in splits.items():
        document = export.documents.get(split)
        is_whole = items == [item for item in export.items if item.split == split]
        if document and is_whole:
            datasets[split] = NewDataset(document.image_folder, document.file)
            continue
        shapes = [(item.image, shape) for item in items for shape in item.shapes]
        flat += [image for image, shape in shapes if 0 in shape.box[2:]]
        inverted += [image for image, shape in shapes if min(shape.box[2:]) < 0]
        items = [one._replace(shapes=[*map(_sort_corners, join_parts(one))]) for one in items]
        folder = common_folder([item.image for item in items])
        path = output.write(f'{split}.json', write_coco(items, names, folder))
        output.notes.append(f'wrote the labels of {plural(len(items), "image")} to {path}')
        datasets[split] = NewDataset(folder, path)
    output.notes += left_out('box', 'without area', flat)
    if inverted:
        images = listed(dict.fromkeys(inverted), 3)
        output.notes.append(f'exchanged the corners of {plural(len(inverted), "box")}: {images}')
    palette = [class_colour(label) for label in range(1, len(names) + 1)]
    objects = (shape for item in export.items for shape in item.shapes if not shape.crowd)
    is_painted = any(isinstance(shape.outline, dict) for shape in objects)
    return NewData(datasets, names, palette, has_painted_objects=is_painted)


def _sort_corners(shape: Shape) -> Shape:
    """Some tools keep the direction in which a box was drawn."""
    x, y, width, height = shape.box
    return shape._replace(box=[x + min(0, width), y + min(0, height), abs(width), abs(height)])
