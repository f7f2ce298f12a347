"""The C extension, msgspec and Python's json give the same columns, whatever the file holds."""

import io
import json
import os
import random
from collections import Counter

import numpy as np
import pytest
from kit import write
from mangling import mangled

from mmlabelcheck.core.annotations import FlawKind, Outline
from mmlabelcheck.core.reading import AS_COCO
from mmlabelcheck.formats.coco import columns, document, plain_rows
from mmlabelcheck.formats.coco.reader import read_coco
from mmlabelcheck.formats.common.base import Job

ROUNDS = 50 * int(os.environ.get('FUZZ_ROUNDS', 30))
# Each stands in the file as it is written here.
ODD_VALUES = [
    *'null true false 0 -0 -0.0 -1 1.0 2E1 1e8 -1e8 99999999.9 1e-999 [] {} [[]] [1] ""'.split(),
    *'NaN Infinity -Infinity 1e999 01 1. .5 +1 "0" "false" "\\ud800" "\\u0000" "\t" "é猫"'.split(
        ' '
    ),
    str(2**64),
    str(-(2**63) - 1),
    '9' * 400,
    '[1, 2, "3", 4]',
    '[[1, 2, 3, 4]]',
    '[[1, 2, 3, 4, 5, 6], 7]',
    '{"size": [48, 64], "counts": "abc"}',
    '{"size": [1, 1], "counts": [1]}',
    '[{"id": 1, "category_id": 1, "bbox": [1, 2, 3, 4], "area": 2}, 3]',
    '1, "id": 7',
    '1, "\\u0069d": 7',
    '[], "annotations": []',
    '{"annotations": [{"id": 1}, {"id": 2}]}',
    '"}, {"',
    '[1, 2, 3, 4,]',
    '{"a": [true, {"b": null}], "c": -0.5}',
    '{"a" 1}',
    '"]}, \\""',
    '[[1, 2, 3, 4, 5, 99999999.5], [ 1,2,3,4,5,6 ]]',
    '[[1, 2, 3, 4, 5, -100000000]]',
]
FURTHER_KEYS = ['ignore', 'segments_info', 'isthing', 'info', 'unknown']


def make_document(count=7):
    return dict(
        images=[dict(id=n, file_name=f'{n}.jpg', width=64, height=48) for n in range(3)],
        categories=[dict(id=1, name='cat'), dict(id=2, name='dog')],
        annotations=[
            dict(
                id=n,
                image_id=n % 3,
                category_id=1 + n % 2,
                bbox=[n, 2.5, 10, 1 / 3],
                area=20,
                iscrowd=0,
                segmentation=[[n, 2, 9.25, 3, 5, 8.1]],
            )
            for n in range(count)
        ],
    )


def list_places(value):
    keys = value if isinstance(value, dict) else range(len(value))
    for key in keys:
        yield value, key
        if isinstance(value[key], (dict, list)):
            yield from list_places(value[key])


def make_odd_file(dice):
    tables = make_document()
    for _ in range(dice.randrange(4)):
        holder, key = dice.choice(list(list_places(tables)))
        if dice.random() < 0.2:
            del holder[key]
            continue
        if isinstance(holder, dict) and dice.random() < 0.3:
            key = dice.choice(FURTHER_KEYS)
        holder[key] = f'@{dice.randrange(len(ODD_VALUES))}@'
        if not any(isinstance(one, list) for one in tables.values()):
            break
    text = json.dumps(tables, indent=dice.choice([None, 1]))
    for number, value in enumerate(ODD_VALUES):
        text = text.replace(f'"@{number}@"', value)
    data = text.encode(dice.choice(['utf-8'] * 9 + ['utf-8-sig', 'utf-16', 'utf-16-le', 'gbk']))
    return mangled(data, dice) if dice.random() < 0.2 else data


def read(path):
    """As text, in which NaN equals NaN and 1 differs from 1.0."""
    fields = vars(read_coco(Job(AS_COCO, path)))
    return repr({k: v.tolist() if hasattr(v, 'tolist') else v for k, v in fields.items()})


@pytest.mark.slow
@pytest.mark.parametrize('with_extension', [True, False])
def test_the_parsers_agree_on_odd_and_mangled_files(monkeypatch, with_extension):
    monkeypatch.setattr(plain_rows, 'AVAILABLE', plain_rows.AVAILABLE and with_extension)
    monkeypatch.setattr(columns, 'ROWS_AT_ONCE', 3)
    monkeypatch.setattr(plain_rows, 'BLOCK_BYTES', 200)
    dice, plain_calls, outcomes = random.Random(0), [], Counter()
    parse_plainly = document.parse_plainly
    monkeypatch.setattr(
        document, 'parse_plainly', lambda data: plain_calls.append(1) or parse_plainly(data)
    )
    for _ in range(ROUNDS):
        data = make_odd_file(dice)
        plain_calls.clear()
        usual = read(str(write('coco.json', data)))
        outcomes['json' if plain_calls else 'msgspec', "'error': None" in usual] += 1
        with monkeypatch.context() as patch:
            patch.setattr(document, 'parse_quickly', lambda file: parse_plainly(file.read()))
            assert read('coco.json') == usual, data
    assert outcomes['msgspec', True] > ROUNDS / 3
    assert min(outcomes['json', True], outcomes['json', False]) > ROUNDS / 50


@pytest.mark.skipif(not plain_rows.AVAILABLE, reason='needs the C extension')
def test_the_extension_reads_each_number_as_python_does():
    dice, tables = random.Random(0), make_document(5000)
    for row in tables['annotations']:
        row['bbox'] = [round(dice.uniform(-1, 1) * 10**n, dice.randrange(18)) for n in range(1, 5)]
        row.update(area=dice.randrange(10**18), id=dice.randrange(-(10**17), 10**18))
    rows = plain_rows.scan_file(io.BytesIO(json.dumps(tables, indent=1).encode())).rows
    plain = [row for row, is_plain in zip(tables['annotations'], rows['is_plain']) if is_plain]
    assert len(plain) > 4500
    for key, kind in dict(bbox=list, area=float, id=int).items():
        assert rows[key][rows['is_plain']].tolist() == [kind(row[key]) for row in plain]


@pytest.mark.parametrize('point', [1e8, float('nan')])
def test_faults_keep_their_place_in_a_long_file(point):
    tables = make_document(3 * columns.ROWS_AT_ONCE)
    late = 2 * columns.ROWS_AT_ONCE + 5
    tables['annotations'][late].update(bbox=[1, 2], segmentation=[[1, 2, 3, 4, 5, point]], id=0)
    data = read_coco(Job(AS_COCO, str(write('coco.json', json.dumps(tables)))))
    assert np.flatnonzero(data.outline).tolist() == [late]
    assert data.outline[late] == Outline.WILD_POINT
    assert data.flaw(FlawKind.WRONG_TYPE).examples[0][1] == f'annotations[{late}] has bbox = [1, 2]'
    assert data.flaw(FlawKind.REPEATED_ANNOTATION_ID).total == 1
