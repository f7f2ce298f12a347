"""COCO files, also as CVAT, Roboflow and Label Studio write them."""

from __future__ import annotations

import os
from collections import Counter, defaultdict
from typing import Any, NamedTuple

from mmlabelcheck.core.errors import CannotRun, OpenChoice, describe
from mmlabelcheck.core.exports import Document, Export, Item, NamedClasses, Shape
from mmlabelcheck.core.shell import shell
from mmlabelcheck.core.sources import Split
from mmlabelcheck.core.words import listed, plural
from mmlabelcheck.formats.coco import repair
from mmlabelcheck.formats.common.entries import require_name
from mmlabelcheck.formats.common.export_folder import ExportFolder, left_out, size_of, stem_of
from mmlabelcheck.formats.common.items import drop_rivals, list_unlabelled
from mmlabelcheck.formats.common.shapes import turn_box
from mmlabelcheck.formats.common.text import peek_at_ends


class _File(NamedTuple):
    """One COCO file, with its images found."""

    path: str
    split: Split | None
    items: list[Item]
    names: list[str]
    missing: list[str]
    notes: list[str]
    as_it_is: Document | None


def read_export(folder: ExportFolder) -> Export | None:
    paths = [p for p in folder.labels('.json') if not folder.has_image(stem_of(p)) and is_coco(p)]
    files = [file for path in paths if (file := _read(folder, path))]
    if not files:
        return None
    unused = []
    if {'train', 'val'} <= {file.split for file in files}:
        unused = [file.path for file in files if not file.split]
        files = [file for file in files if file.split]
    _refuse_rivals(folder, files)
    files.sort(key=lambda file: file.split != 'train')
    names = list(dict.fromkeys(name for file in files for name in file.names))
    per_split = Counter(file.split for file in files)
    items = [item for file in files for item in file.items]
    return Export(
        'COCO',
        items,
        NamedClasses(names, origin=files[0].path),
        documents={
            file.split: file.as_it_is
            for file in files
            if file.split and file.as_it_is and file.names == names and per_split[file.split] == 1
        },
        notes=[
            *left_out('file', 'of no split', unused),
            *left_out('image', 'that the folder lacks', [n for f in files for n in f.missing]),
            *left_out('image', 'that no COCO file lists', list_unlabelled(folder, items)),
            *(note for file in files for note in file.notes),
        ],
    )


def is_coco(path: str) -> bool:
    """By its ends, since such a file can be very large. Label Studio's own JSON is a list."""
    ends = peek_at_ends(path)
    has_keys = any(key in ends for key in (b'"images"', b'"annotations"', b'"categories"'))
    return has_keys and not ends.lstrip(b'\xef\xbb\xbf\xff\xfe \t\r\n').startswith(b'[')


def _refuse_rivals(folder: ExportFolder, files: list[_File]) -> None:
    holders: dict[tuple[object, str], _File] = {}
    for file in files:
        for item in file.items:
            if (other := holders.setdefault((file.split, item.image), file)) is not file:
                answers = [
                    (['--labels', _own_part(folder, one, files)], f'use {one.path}')
                    for one in (other, file)
                ]
                raise OpenChoice(f'two COCO files have labels for {item.image}', answers)


def _own_part(folder: ExportFolder, file: _File, files: list[_File]) -> str:
    """Of its path. It also selects the files of the other splits, as instances_ does."""
    name = folder.relative(file.path)
    start = name[: name.lower().rfind(file.split)] if file.split else ''
    rivals = [one for one in files if one.split == file.split and one is not file]
    return start if all(start not in folder.relative(one.path) for one in rivals) else name


def _read(folder: ExportFolder, path: str) -> _File | None:
    try:
        document = repair.load(path)
    except repair.NotCoco:
        return None  # captions, or another tool's JSON
    rows = document.get('annotations', [])
    if not rows or 'category_id' not in rows[0] or 'segments_info' in rows[0]:
        return None
    try:
        return _file_of(folder, path, document)
    except CannotRun:
        raise
    except (AttributeError, LookupError, OverflowError, TypeError, ValueError) as error:
        scan = shell(['mmlabelcheck', 'scan', path])
        raise CannotRun(f'cannot read {path} ({describe(error)}); `{scan}` says more') from None


def _file_of(folder: ExportFolder, path: str, document: dict[str, Any]) -> _File:
    had_wrong_types = repair.fix_types(document) > 0
    rows, images = document['annotations'], document['images']
    names = _names(document)
    shapes = _shapes(path, document, names)
    split, items, missing, folders = folder.split_of(path, with_name=True), [], [], set()
    for entry in images:
        name = entry['file_name']
        if image := folder.image_for(name, path):
            size = entry.get('width'), entry.get('height')
            size = (int(size[0]), int(size[1])) if all(size) else size_of(image)
            own_split = split or folder.split_of(image)
            items.append(Item(image, own_split, '', shapes[entry['id']], size, path))
            folders.add(image[: -len(name)] if image.endswith(os.sep + name) else None)
        else:
            missing.append(name)
    # Label Studio lists an image once for each annotator, with the latest first.
    items, notes = drop_rivals(reversed(items))
    is_sound = (
        not had_wrong_types
        and len(items) == len(images)
        and not any(map(_read_turn, rows))
        and len(set(names.values())) == len(document['categories'])
        and len({row.get('id') or 0 for row in rows} - {0}) == len(rows)
        and all('area' in row and row.get('bbox') for row in rows)
        and all(entry.get('width') and entry.get('height') for entry in images)
    )
    (images_at,) = folders if len(folders) == 1 and not missing and is_sound else [None]
    as_it_is = Document(path, os.path.normpath(images_at)) if images_at else None
    return _File(
        path, split, items[::-1], [*dict.fromkeys(names.values())], missing, notes, as_it_is
    )


def _names(document: dict[str, Any]) -> dict[Any, str]:
    """Without the category that Roboflow adds as the parent of all the others."""
    used = {row['category_id'] for row in document['annotations']}
    parents = {one.get('supercategory') for one in document['categories']}
    return {
        one['id']: require_name(one['name'])
        for one in document['categories']
        if one['id'] in used or one.get('supercategory') != 'none' or one['name'] not in parents
    }


def _shapes(path: str, document: dict[str, Any], names: dict[Any, str]) -> dict[Any, list[Shape]]:
    rows, images = document['annotations'], Counter(one['id'] for one in document['images'])
    faulty = [
        row for row in rows if row['category_id'] not in names or images[row['image_id']] != 1
    ]
    if faulty:
        ids = listed((row.get('id') for row in faulty), 3)
        raise CannotRun(
            f'in {path}, {plural(len(faulty), "annotation")} ({ids}) cannot be traced to one '
            f'category and one image; `{shell(["mmlabelcheck", "scan", path])}` shows the repair'
        )
    shapes = defaultdict(list)
    for row in rows:
        outline = row.get('segmentation') or None
        box = row.get('bbox') or _around(outline)
        x, y, width, height = map(float, box)
        name, crowd = names[row['category_id']], bool(row['iscrowd'])
        shape = Shape(name, (x, y, width, height), outline, crowd, row.get('area'))
        shapes[row['image_id']].append(turn_box(shape, _read_turn(row)))
    return shapes


def _read_turn(row: dict[str, Any]) -> float:
    """Return the angle of a box in degrees. CVAT writes the box itself without that turn."""
    attributes = row.get('attributes')
    if row.get('segmentation') or not isinstance(attributes, dict):
        return 0
    return float(attributes.get('rotation') or 0)


def _around(polygons: Any) -> tuple[float, ...]:
    xs, ys = ([n for polygon in polygons for n in polygon[axis::2]] for axis in (0, 1))
    return min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys)
