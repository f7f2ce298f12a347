"""Write a few valid samples where a shipped config expects its data."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any, Callable, Iterator

import numpy as np
from PIL import Image

SIZES = ((160, 120), (120, 160), (150, 99), (160, 120))
STREET_SIZE = (256, 128)


class NoWriter(Exception):
    """The dataset has a format that is not written here."""


def datasets_in(dataset: dict[str, Any]) -> Iterator[dict[str, Any]]:
    inner = dataset.get('datasets') or [dataset.get('dataset')]
    if not any(inner):
        yield dataset
    for one in filter(None, inner):
        yield from datasets_in(one)


def writer_for(dataset: dict[str, Any], scope: str) -> Callable[[Any], None]:
    from mmdet.datasets import CocoDataset, CocoPanopticDataset, XMLDataset
    from mmseg.datasets import BaseSegDataset

    loaders = {
        BaseSegDataset.load_data_list: _masks,
        CocoDataset.load_data_list: _coco,
        XMLDataset.load_data_list: _voc,
    }
    cls = _registry(scope).get(dataset['type'])
    if dataset.get('proposal_file') or dataset['type'] == 'V3DetDataset':
        raise NoWriter(f'{dataset["type"]} with a further file')
    if 'DOTADataset' in [base.__name__ for base in getattr(cls, '__mro__', ())]:
        return _dota
    if cls is CocoPanopticDataset:
        return _panoptic
    if getattr(cls, 'load_data_list', None) not in loaders:
        raise NoWriter(dataset['type'])
    return loaders[cls.load_data_list]


def write_data(dataset: dict[str, Any], scope: str) -> None:
    for folder in (dataset.get('data_prefix') or {}).values():  # some classes look for them
        Path(dataset.get('data_root') or '', folder).mkdir(parents=True, exist_ok=True)
    if dataset.get('ann_file', '').endswith('.txt'):
        _save(Path(dataset.get('data_root') or '', dataset['ann_file']), '')
    unread = _registry(scope).build({**dataset, 'lazy_init': True, 'pipeline': []})
    writer_for(dataset, scope)(unread)


def _registry(scope: str) -> Any:
    import importlib

    return importlib.import_module(f'{scope}.registry').DATASETS


def _save(path: Path, content: np.ndarray | str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, str):
        path.write_text(content)
    else:
        Image.fromarray(content).save(path)


def _stem(place: str, number: int) -> str:
    """Splits that share a folder get different names."""
    return f'{Path(place).stem}_{number}'


def _photo(path: Path, size: tuple[int, int]) -> None:
    noise = np.random.default_rng(list(str(path).encode()))
    _save(path, noise.integers(0, 256, (size[1], size[0], 3), np.uint8))


def _masks(dataset: Any) -> None:
    folders, count = dataset.data_prefix, len(dataset.metainfo['classes'])
    values = np.arange(count + bool(dataset.reduce_zero_label), dtype=np.uint8)
    if dataset.label_map:  # a subset of a public dataset's classes
        values = np.array(list(dataset.label_map), np.uint8) + bool(dataset.reduce_zero_label)
    sizes = SIZES if 'ADE' in type(dataset).__name__ else [STREET_SIZE] * len(SIZES)
    has_list = bool(Path(dataset.ann_file).suffix)
    stems = [_stem(dataset.ann_file if has_list else 'sample', n) for n in range(len(sizes))]
    for stem, (width, height) in zip(stems, sizes):
        _photo(Path(folders['img_path'], stem + dataset.img_suffix), (width, height))
        cells = np.resize(values, (12, 16))
        mask = cells[np.arange(height) * 12 // height][:, np.arange(width) * 16 // width]
        _save(Path(folders['seg_map_path'], stem + dataset.seg_map_suffix), mask)
    if has_list:
        _save(Path(dataset.ann_file), '\n'.join(stems))


def _boxes(size: tuple[int, int], classes: int) -> Iterator[tuple[int, list[int]]]:
    """The label, and x, y, width and height."""
    width, height = size
    for slot in range(3):
        yield slot % classes, [5 + slot * width // 4, 5 + slot * height // 4, 40, 40]


def _document(dataset: Any) -> dict[str, Any]:
    names, images, rows = dataset.metainfo['classes'], [], []
    things = dataset.metainfo.get('thing_classes', names)
    for number, size in enumerate(SIZES, 1):
        name = f'{_stem(dataset.ann_file, number)}.jpg'
        _photo(Path(dataset.data_prefix['img'], name), size)
        images.append(dict(id=number, file_name=name, width=size[0], height=size[1]))
        for label, (x, y, w, h) in _boxes(size, len(things)):
            outline = [[x, y, x + w, y, x + w, y + h, x, y + h]]
            ids = dict(id=len(rows) + 1, image_id=number, category_id=label + 1)
            rows.append(dict(ids, bbox=[x, y, w, h], area=w * h, iscrowd=0, segmentation=outline))
    categories = [
        dict(id=number, name=name, isthing=int(name in things))
        for number, name in enumerate(names, 1)
    ]
    return dict(info={}, images=images, annotations=rows, categories=categories)


def _coco(dataset: Any) -> None:
    document = _document(dataset)
    _save(Path(dataset.ann_file), json.dumps(document))
    for image in document['images'] if dataset.data_prefix.get('seg') else ():
        stuff = np.zeros((image['height'], image['width']), np.uint8)
        stuff[::2] = 1
        _save(Path(dataset.data_prefix['seg'], image['file_name']).with_suffix('.png'), stuff)


def _panoptic(dataset: Any) -> None:
    document, entries = _document(dataset), []
    for image in document['images']:
        segments = [row for row in document['annotations'] if row['image_id'] == image['id']]
        colours = np.zeros((image['height'], image['width'], 3), np.uint8)
        for segment in segments:
            x, y, w, h = segment['bbox']
            colours[y : y + h, x : x + w, 0] = segment['id']
        name = image['file_name'].replace('.jpg', '.png')
        _save(Path(dataset.data_prefix['seg'], name), colours)
        entries.append(dict(image_id=image['id'], file_name=name, segments_info=segments))
    _save(Path(dataset.ann_file), json.dumps({**document, 'annotations': entries}))


def _voc(dataset: Any) -> None:
    root, names = Path(dataset.sub_data_root), dataset.metainfo['classes']
    stems = [_stem(dataset.ann_file, number) for number in range(len(SIZES))]
    for stem, size in zip(stems, SIZES):
        _photo(root / dataset.img_subdir / f'{stem}.jpg', size)
        parts = ['<size><width>{}</width><height>{}</height></size>'.format(*size)]
        for label, (x, y, w, h) in _boxes(size, len(names)):
            corners = f'<xmin>{x}</xmin><ymin>{y}</ymin><xmax>{x + w}</xmax><ymax>{y + h}</ymax>'
            parts.append(f'<object><name>{names[label]}</name><bndbox>{corners}</bndbox></object>')
        _save(
            root / dataset.ann_subdir / f'{stem}.xml', f'<annotation>{"".join(parts)}</annotation>'
        )
    _save(Path(dataset.ann_file), '\n'.join(stems))


def _dota(dataset: Any) -> None:
    names = dataset.metainfo['classes']
    for number, size in enumerate(SIZES):
        _photo(Path(dataset.data_prefix['img_path'], f'{number}.png'), size)
        lines = [
            f'{x + 9} {y} {x + w} {y + 9} {x + w - 9} {y + h} {x} {y + h - 9} {names[label]} 0\n'
            for label, (x, y, w, h) in _boxes(size, len(names))
        ]
        _save(Path(dataset.ann_file, f'{number}.txt'), ''.join(lines))
