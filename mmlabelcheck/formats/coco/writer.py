"""Write the objects of any export as a COCO file."""

from __future__ import annotations

import json
import os
from typing import Any, Sequence

from mmlabelcheck.core.exports import Item
from mmlabelcheck.formats.coco.repair import area_of


def write_coco(
    items: Sequence[Item], names: Sequence[str], folder: str, description: str = ''
) -> bytes:
    """The file names its images by their paths from ``folder``.

    A file with a ``description`` is meant for a labelling tool.
    """
    ids = {name: number for number, name in enumerate(names, 1)}
    images = []
    rows: list[dict[str, Any]] = []
    for number, item in enumerate(items, 1):
        name = os.path.relpath(item.image, folder).replace(os.sep, '/')
        images.append(dict(id=number, file_name=name, width=item.size[0], height=item.size[1]))
        for shape in (one for one in item.shapes if one.name in ids and 0 not in one.box[2:]):
            row: dict[str, Any] = dict(
                id=len(rows) + 1,
                image_id=number,
                category_id=ids[shape.name],
                bbox=list(shape.box),
                iscrowd=int(shape.crowd),
            )
            if shape.outline or description:  # The importer of CVAT needs the key on a box too.
                row['segmentation'] = shape.outline or []
            rows.append({**row, 'area': shape.area or area_of(row)})
    categories = [dict(id=number, name=name) for name, number in ids.items()]
    info = dict(description=description) if description else {}
    document = dict(info=info, images=images, annotations=rows, categories=categories)
    return json.dumps(document).encode()
