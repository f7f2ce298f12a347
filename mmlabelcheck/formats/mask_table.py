"""A CSV file with a run-length mask in each row, as Kaggle's competitions have it."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from dataclasses import replace
from functools import partial
from typing import Iterator, Mapping, Sequence, Tuple

import numpy as np

from mmlabelcheck.core.errors import CannotRun, OpenChoice
from mmlabelcheck.core.exports import Export, Shape
from mmlabelcheck.core.words import brief
from mmlabelcheck.formats.common.base import Format
from mmlabelcheck.formats.common.entries import Entry, Size, collect_entries, naming_faults
from mmlabelcheck.formats.common.export_folder import ExportFolder, size_of
from mmlabelcheck.formats.common.label_tables import (
    CLASS_TITLES,
    IMAGE_TITLES,
    list_image_names,
    list_tables,
    name_class,
    read_table,
)
from mmlabelcheck.formats.common.shapes import make_painted_shape
from mmlabelcheck.formats.common.tables import Header, find_header

_Masks = Sequence[Tuple[str, np.ndarray]]  # Each is a class, and rows of a start and a length.
_COLUMNS = {
    'image': IMAGE_TITLES,
    'runs': 'encodedpixels|rle(mask)?|maskrle or encoding|segmentation|annotation',
    'class': CLASS_TITLES,
}
_NAME_AND_CLASS = re.compile(r'(.+\.(?:jpe?g|png|tiff?))_(.+)', re.I)
_COMPARED = 20  # So many images show in which direction the pixels are counted.


def _read_export(folder: ExportFolder) -> Export | None:
    tables, notes = {}, []
    for path, first_lines in list_tables(folder):
        if header := find_header(first_lines, _COLUMNS, ['image', 'runs']):
            tables[path] = _read_masks(folder, path, header)
            if _has_gaps(path, tables[path]):
                tables[path] = {image: _add_up_gaps(own) for image, own in tables[path].items()}
                notes.append(f'the starts in {path} do not rise, so they were taken as gaps')
    entries = []
    for path, by_image in tables.items():
        direction = folder.answers.run_lengths or _find_direction(folder, path, by_image)
        for image, masks in by_image.items():
            read = partial(_make_shapes, masks, direction)
            entries.append(Entry(path, list_image_names(image), read))
    export = collect_entries(folder, MASK_TABLE.name, entries)
    if export is None:
        return None
    counts = (Counter(shape.name for shape in item.shapes) for item in export.items)
    is_semantic = all(max(one.values(), default=0) < 2 for one in counts)
    return replace(export, is_semantic=is_semantic, notes=[*export.notes, *notes])


def _read_masks(folder: ExportFolder, path: str, header: Header) -> dict[str, _Masks]:
    by_image: dict[str, list[tuple[str, np.ndarray]]] = defaultdict(list)
    for row in read_table(folder, path, header):
        image, text = row.cells['image'], row.cells['runs']
        if row.name is None and (joined := _NAME_AND_CLASS.fullmatch(image)):
            image, row = joined[1], row._replace(name=joined[2])
        masks, numbers = by_image[image], text.split()
        if text.lower() in ('', '-1', 'nan'):
            continue
        if len(numbers) % 2 or not all(one.isdecimal() and len(one) < 12 for one in numbers):
            raise CannotRun(f'{row.place}: {brief(text)} are not pairs of a start and a length')
        masks.append((name_class(row), np.array(numbers, np.int64).reshape(-1, 2)))
    return dict(by_image)


def _has_gaps(path: str, by_image: Mapping[str, _Masks]) -> bool:
    """Return True if each start counts from the end of the run before, and is no position."""
    long = [(image, runs) for image, own in by_image.items() for _, runs in own if len(runs) > 2]
    odd = [image for image, runs in long if _overlap(runs)]
    if odd and 2 * len(odd) < len(long):
        raise CannotRun(f'{path}: the runs of {odd[0]} overlap, unlike those of most other images')
    return bool(odd)


def _overlap(runs: np.ndarray) -> bool:
    starts, lengths = runs[np.argsort(runs[:, 0])].T
    return bool(((starts + lengths)[:-1] > starts[1:] + 1).any() or (np.diff(starts) == 0).any())


def _add_up_gaps(masks: _Masks) -> _Masks:
    """Turn the gaps (9, 2), (4, 1) into the positions (10, 2), (16, 1), which count from 1."""
    return [
        (name, np.column_stack([runs.sum(1).cumsum() - runs[:, 1] + 1, runs[:, 1]]))
        for name, runs in masks
    ]


def _decode(runs: np.ndarray, direction: str, size: Size) -> np.ndarray:
    """The pixels count from 1."""
    pixels = np.zeros(size[0] * size[1], bool)
    if runs.sum(1).max() - 1 > len(pixels):
        raise ValueError('a run ends outside the image, which has {} x {} pixels'.format(*size))
    for start, length in runs.tolist():
        pixels[max(0, start - 1) : start - 1 + length] = True
    return pixels.reshape(size[::-1]) if direction == 'rows' else pixels.reshape(size).T


def _find_direction(folder: ExportFolder, path: str, by_image: Mapping[str, _Masks]) -> str:
    """The wrong direction tears an object into strips. In a square image it only mirrors it."""
    borders = Counter({'columns': 0, 'rows': 0})
    labelled = [(name, masks[0][1]) for name, masks in by_image.items() if masks]
    for name, runs in labelled[:_COMPARED]:
        if image := folder.image_for(list_image_names(name)[0], path):
            with naming_faults(f'the labels of {name} in {path}'):
                for direction in borders:
                    region = _decode(runs, direction, size_of(image))
                    borders[direction] += sum(np.diff(region, axis=n).sum() for n in (0, 1))
    (_, more), (direction, fewer) = borders.most_common()
    if 1.5 * fewer <= more:
        return direction
    answers = [
        (['--run-lengths', 'columns'], 'they go down each column, as in most competitions'),
        (['--run-lengths', 'rows'], 'they go along each row'),
    ]
    raise OpenChoice(f'nothing shows in which direction the runs in {path} go', answers)


def _make_shapes(masks: _Masks, direction: str, size: Size) -> Iterator[Shape]:
    return (make_painted_shape(name, _decode(runs, direction, size)) for name, runs in masks)


MASK_TABLE = Format('run-length table', read_export=_read_export)
