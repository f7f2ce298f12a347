"""The DOTA reader. tests/downstream holds it against MMRotate."""

import os
import random

import pytest
from kit import write
from mangling import mangled

from mmlabelcheck.core.reading import ReadAs
from mmlabelcheck.formats.common.base import Job
from mmlabelcheck.formats.dota import DOTA

LINE = '20 4 44.5 20 32 40 8 24 飞机 2'

(DOTA_READER,) = DOTA.readers


def read(content, hardest=100):
    write('a.txt', content)
    return DOTA_READER.read(Job(ReadAs('dota', str(hardest)), 'a.txt'))


@pytest.mark.parametrize(
    'text', [LINE, f'{LINE}\n', f' {LINE} \r\n', f'{LINE} more'.replace(' ', '\t')]
)
def test_spellings_of_one_line(text):
    file = read(text)
    assert file.faults == [] and file == DOTA_READER.load(DOTA_READER.dump(file))
    assert file.boxes == [('飞机', [20, 4, 44.5, 20, 32, 40, 8, 24], False, 1)]


def test_a_box_above_the_threshold_is_difficult():
    assert [read(LINE, hardest).boxes[0].difficult for hardest in (1, 2)] == [True, False]


@pytest.mark.parametrize(
    'content, line, words',
    [
        (f'gsd:0.14\n{LINE}', 1, 'header'),
        (f'{LINE}\n\n', 2, 'blank'),
        (LINE[:-2], 1, 'difficulty is missing'),
        (LINE + '.0', 1, 'whole number'),
        ('0 .5 .5 .2 .2', 1, '5 fields'),
        (LINE.encode('utf-8-sig'), 1, 'BOM'),
    ],
)
def test_faults(content, line, words):
    (fault,) = read(content).faults
    assert fault.line == line and words in fault.cause


def test_an_unknown_encoding_is_not_guessed():
    assert 'line 1 is not UTF-8' in read(LINE.encode('gbk')).error.text


def test_mangled_files_are_read_or_refused():
    dice = random.Random(0)
    for _ in range(int(os.environ.get('FUZZ_ROUNDS', 200))):
        file = read(mangled(f'{LINE}\n'.encode() * 3, dice))
        assert all(len(box.numbers) == 8 for box in file.boxes)
