"""Repair a COCO document. Keys that a repair does not concern stay as they are."""

from __future__ import annotations

import json
from typing import Callable, Iterable, Mapping

from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.core.recipes import CocoRecipe
from mmlabelcheck.core.words import brief, listed, plural
from mmlabelcheck.formats.common.limits import MOST_DOCUMENT_BYTES
from mmlabelcheck.formats.common.storage import read_bytes, read_failure
from mmlabelcheck.formats.common.text import NotUtf8, decode_text

Document = dict  # of a COCO file
_REPAIRED_KEYS = ('category_id', 'bbox', 'segmentation')
CONVENTIONS = ('xyxy', 'cxcywh', 'normalised-xywh', 'normalised-xyxy', 'normalised-cxcywh')


class NotCoco(CannotRun):
    """The file holds valid JSON of another kind."""


def load(path: str, encoding: str | None = None) -> Document:
    # A scan of masks starts faster without msgspec.
    from mmlabelcheck.formats.coco.document import parse

    try:
        data = read_bytes(path, None, MOST_DOCUMENT_BYTES)
        return parse(data.decode(encoding).lstrip('\ufeff') if encoding else decode_text(data))
    except NotUtf8 as error:
        hint = 'or let `mmlabelcheck convert` do that, with its encoding as --encoding'
        raise CannotRun(f'cannot read {path}: {error}, {hint}') from None
    except (ValueError, LookupError) as error:
        kind = NotCoco if isinstance(error, NotCoco) else CannotRun
        raise kind(f'cannot read {path}: {error}') from None
    except Exception as error:
        raise CannotRun(f'cannot read {path}: {read_failure(error, path)}') from None


def convert_coco(path: str, recipe: CocoRecipe) -> tuple[bytes, list[str]]:
    """The new file, and a line for each change."""
    document = load(path, recipe.encoding)
    rows = document.get('annotations', [])
    if rows and 'segments_info' in rows[0] and recipe != CocoRecipe(recipe.encoding):
        raise CannotRun(f'{path} is panoptic; only its encoding can be converted')
    changes = []
    try:
        if recipe.fix_types:
            count = fix_types(document)
            changes.append(f'{plural(count, "value")} given the right type, or filled in')
        if shift := recipe.shift_categories:
            _assign(rows, 'category_id', _each(rows, lambda row: row['category_id'] + shift))
            changes.append(f'{plural(len(rows), "category_id")} moved by {shift}')
        if recipe.rename:
            changes.append(_rename_categories(document, recipe.renames))
        if recipe.merge_categories:
            changes.append(_merge_categories(document))
        if recipe.categories_like:
            changes.append(_align(document, load(recipe.categories_like)['categories']))
        if recipe.boxes_from:
            changes.append(_convert_boxes(document, recipe.boxes_from))
        if recipe.drop_repeats:
            rows[:] = _drop_repeats(rows, changes)
        if recipe.recompute_areas:
            count = _assign(rows, 'area', _each(rows, area_of))
            changes.append(f'{plural(count, "area")} recomputed')
        if recipe.renumber:
            count = _assign(rows, 'id', range(1, len(rows) + 1))
            changes.append(f'{plural(count, "annotation id")} changed, to count from 1')
    except CannotRun as error:
        raise CannotRun(f'cannot convert {path}: {error}') from None
    except KeyError as error:
        raise CannotRun(f'cannot convert {path}: an entry needs the key or id {error}') from None
    except (TypeError, ValueError) as error:
        raise CannotRun(f'cannot convert {path}: a value has the wrong kind ({error})') from None
    # ASCII is plain UTF-8, and also reads right where the system's encoding is another.
    return json.dumps(document).encode(), [*changes, 'encoded as plain UTF-8']


def _each(rows: list[dict], repair: Callable[[dict], object]) -> list[object]:
    """The result for each annotation. Those that cannot be repaired are named."""
    results, failures = [], []
    for index, row in enumerate(rows):
        try:
            results.append(repair(row))
        except CannotRun:
            raise
        except KeyError as error:
            failures.append(f'{_name(index, row)} needs the key or id {error}')
        except (ArithmeticError, IndexError, TypeError, ValueError):
            values = [f'{key} = {brief(row[key], 40)}' for key in _REPAIRED_KEYS if key in row]
            failures.append(f'{_name(index, row)} has {listed(values)}')
    if failures:
        more = f'; and {len(failures) - 5:,} more' if len(failures) > 5 else ''
        raise CannotRun(
            f'{plural(len(failures), "annotation")} cannot be repaired: '
            f'{"; ".join(failures[:5])}{more}. Mend or remove what is named, and run this again.'
        )
    return results


def _name(index: int, row: dict) -> str:
    return f'annotations[{index}] (id {row["id"]!r})' if 'id' in row else f'annotations[{index}]'


def _assign(rows: list[dict], key: str, values: Iterable[object]) -> int:
    changed = 0
    for row, value in zip(rows, values):
        changed += row.get(key) != value
        row[key] = value
    return changed


def parse_numbers(value: object) -> object:
    """Text becomes the number that it spells, also in a list. All else stays as it is."""
    if isinstance(value, list):
        return [parse_numbers(item) for item in value]
    if not isinstance(value, str):
        return value
    try:
        return json.loads(value.strip().lower()) + 0
    except (ValueError, TypeError):
        return value


def fix_types(document: Document) -> int:
    """Turn text into numbers and fill in iscrowd. Return how many values have changed."""
    rows, changed = document.get('annotations', []), 0
    for table, keys in (
        (rows, ('bbox', 'area', 'iscrowd')),
        (document['images'], ('width', 'height')),
    ):
        for key in keys:
            holders = [row for row in table if key in row]
            changed += _assign(holders, key, [parse_numbers(row[key]) for row in holders])
    for key, table in (('category_id', 'categories'), ('image_id', 'images')):
        ids = {str(entry['id']): entry['id'] for entry in document[table]}
        changed += _assign(rows, key, _looked_up(rows, key, ids))
    changed += _assign(rows, 'iscrowd', [row.get('iscrowd', 0) for row in rows])
    document.setdefault('info', {})
    return changed


def _looked_up(rows: list[dict], key: str, ids: Mapping[str, object]) -> list[object]:
    return _each(rows, lambda row: ids.get(str(row[key]), row[key]))


def _rename_categories(document: Document, renames: Mapping[str, str]) -> str:
    """A category that gets the name of another joins that one, which keeps its place."""
    categories, rows = document['categories'], document.get('annotations', [])
    if not any(one['name'] in renames for one in categories):
        raise CannotRun(f'it has no category {listed(map(repr, renames), joint="or")}')
    kept = {one['name']: one for one in categories if one['name'] not in renames}
    ids = {}
    for one in (one for one in categories if one['name'] in renames):
        one['name'] = renames[one['name']]
        ids[one['id']] = kept.setdefault(one['name'], one)['id']
    categories[:] = [one for one in categories if ids.get(one['id'], one['id']) == one['id']]
    count = sum(row.get('category_id') in ids for row in rows)
    _assign(rows, 'category_id', _each(rows, lambda r: ids.get(r['category_id'], r['category_id'])))
    return f'{plural(count, "annotation")} renamed'


def _merge_categories(document: Document) -> str:
    kept: dict[str, dict] = {}
    ids = {c['id']: kept.setdefault(c['name'], c)['id'] for c in document['categories']}
    merged, rows = len(document['categories']) - len(kept), document.get('annotations', [])
    _assign(
        rows,
        'category_id',
        _each(rows, lambda row: ids.get(row['category_id'], row['category_id'])),
    )
    document['categories'] = list(kept.values())
    return f'{plural(merged, "category")} merged into an earlier one of the same name'


def _align(document: Document, model: list[dict]) -> str:
    """Only the list's order matters to a loader, so the ids stay."""
    own = list(document['categories'])
    places = {name: place for place, name in enumerate(dict.fromkeys(c['name'] for c in model))}
    taken = [c['id'] for c in own] + [r.get('category_id') for r in document.get('annotations', [])]
    free = max((number for number in taken if isinstance(number, int)), default=0) + 1
    names = {category['name'] for category in own}
    added = list({c['name']: c for c in model if c['name'] not in names}.values())
    own += [{**category, 'id': number} for number, category in enumerate(added, free)]
    document['categories'] = sorted(own, key=lambda c: places.get(c['name'], len(places)))
    return f'{plural(len(own), "category")} put in order, {len(added)} of them added'


def _convert_boxes(document: Document, convention: str) -> str:
    images = {image['id']: image for image in document['images']}
    rows = document.get('annotations', [])

    in_pixels = []

    def convert(row: dict) -> None:
        a, b, c, d = row['bbox']
        if convention.startswith('normalised'):
            if max(a, b, c, d) > 2:
                in_pixels.append(row.get('id'))
                return
            width, height = (images[row['image_id']][side] for side in ('width', 'height'))
            a, b, c, d = a * width, b * height, c * width, d * height
            if _polygons(row) and max(map(max, row['segmentation'])) <= 1.01:
                row['segmentation'] = [
                    [round(v * (width, height)[i % 2], 4) for i, v in enumerate(polygon)]
                    for polygon in row['segmentation']
                ]
        if convention.endswith('xyxy'):
            c, d = c - a, d - b
        elif convention.endswith('cxcywh'):
            a, b = a - c / 2, b - d / 2
        row['bbox'] = [round(value, 4) for value in (a, b, c, d)]

    _each(rows, convert)
    changed = plural(len(rows) - len(in_pixels), 'box')
    text = f'{changed} changed from {convention} to x, y, width, height'
    if in_pixels:
        text += f'; these annotations are in pixels already, and stay: {listed(in_pixels)}'
    return text


def _drop_repeats(rows: list[dict], changes: list[str]) -> list[dict]:
    firsts: dict[object, dict] = {}
    for row in rows:
        identity = row['image_id'], row['category_id'], bool(row.get('iscrowd')), *row['bbox']
        firsts.setdefault(identity, row)
    changes.append(f'{plural(len(rows) - len(firsts), "repeated box")} removed')
    return list(firsts.values())


def _polygons(row: dict) -> bool:
    mask = row.get('segmentation')
    return bool(mask) and isinstance(mask, list) and all(p and isinstance(p, list) for p in mask)


def area_of(row: dict) -> float:
    """That of the polygons or the RLE, as COCO defines it; without them, that of the box."""
    mask, area = row.get('segmentation'), 0.0
    if _polygons(row):
        for polygon in row['segmentation']:
            xs, ys = polygon[:-1:2], polygon[1::2]
            area += abs(sum(xs[i - 1] * ys[i] - xs[i] * ys[i - 1] for i in range(len(ys)))) / 2
    elif isinstance(mask, dict) and isinstance(mask.get('counts'), list):
        area = sum(mask['counts'][1::2])
    elif isinstance(mask, dict) and mask.get('counts'):
        try:
            from pycocotools.mask import area as rle_area
        except ImportError:
            raise CannotRun('compressed RLE needs pycocotools: pip install pycocotools') from None
        area = float(rle_area(mask))
    return round(area or max(0, row['bbox'][2]) * max(0, row['bbox'][3]), 4)
