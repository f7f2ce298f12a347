"""Both ways into libdeflate agree with zlib."""

import zlib

import pytest

from mmlabelcheck.formats.masks import inflate

DATA = bytes(range(256)) * 40
STREAM = zlib.compress(DATA)


@pytest.fixture(params=['as installed', 'through the package'], autouse=True)
def way(request, monkeypatch):
    if request.param == 'through the package':
        monkeypatch.setattr(inflate, '_FUNCTIONS', None)


def test_a_sound_stream():
    assert bytes(inflate.inflate(STREAM, len(DATA))) == DATA


@pytest.mark.parametrize('more', [-1, 1])
def test_another_size(more):
    assert inflate.inflate(STREAM, len(DATA) + more) is None


@pytest.mark.parametrize('stream', [STREAM[:-9], STREAM[:-1] + b'\1', b'\0' + STREAM[1:]])
def test_a_damaged_stream(stream):
    assert inflate.inflate(stream, len(DATA)) is None


def test_the_release_that_keeps_the_gil_is_called_directly():
    keeps_it = inflate.deflate.__file__.endswith('.so')
    assert bool(inflate._functions()) == keeps_it
