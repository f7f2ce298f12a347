"""Readers are registered, and one job can read several files."""

import json
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import pytest
from kit import write

from mmlabelcheck.core.reading import ReadAs
from mmlabelcheck.formats.common.base import Job, Reader
from mmlabelcheck.formats.registry import READERS
from mmlabelcheck.scan.scanner import Scanner

TOGETHER = ReadAs('together')


class Joined(NamedTuple):
    text: str
    error: None = None


@pytest.fixture
def reads(monkeypatch):
    jobs = []

    def read(job):
        jobs.append(job)
        return Joined(' '.join(Path(path).read_text() for path in job.paths))

    reader = Reader(
        'together',
        1,
        read,
        lambda result: json.dumps(result).encode(),
        lambda data: Joined(*json.loads(data)),
    )
    monkeypatch.setitem(READERS, reader.name, reader)
    return jobs


def texts(*pairs):
    scanner = Scanner(workers=1)
    scanner.scan(Job(TOGETHER, image, companions=(mask,)) for image, mask in pairs)
    return [scanner.snapshot().of(TOGETHER)[pair].text for pair in pairs]


def test_a_pair_is_read_again_when_either_file_changes(reads):
    for name in ('image', 'mask', 'other'):
        write(name, name)
    pairs = ('image', 'mask'), ('image', 'other')
    assert texts(*pairs) == texts(*pairs) == ['image mask', 'image other']
    assert len(reads) == 2
    write('mask', 'a new mask')
    assert texts(*pairs) == ['image a new mask', 'image other']
    assert len(reads) == 3


def test_a_new_version_of_a_reader_reads_again(reads, monkeypatch):
    write('image', 'a')
    write('mask', 'b')
    texts(('image', 'mask'))
    monkeypatch.setitem(READERS, 'together', replace(READERS['together'], version=2))
    texts(('image', 'mask'))
    assert len(reads) == 2


def test_an_unknown_format_is_not_read_as_another():
    write('a.txt', '0 0.5 0.5 0.1 0.1')
    with pytest.raises(LookupError, match="no reader named 'csv'"):
        Scanner().scan([Job(ReadAs('csv'), 'a.txt')])
