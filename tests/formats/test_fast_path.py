import numpy as np
import pytest
from kit import write
from pngs import chunk, damaged, filtered, png, random_mask

from mmlabelcheck.formats.masks import png as fast
from mmlabelcheck.formats.masks.reader import read_mask

needs_extension = pytest.mark.skipif(not fast.AVAILABLE, reason='built without a compiler')


def without_the_extension(path, decoder='pillow'):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fast, 'AVAILABLE', False)
        return read_mask(path, decoder)


@needs_extension
@pytest.mark.parametrize('kind', [0, 1, 2, 3, 4, 'mixed'])
def test_equals_pillow(kind):
    dice = np.random.default_rng(7)
    for number in range(120):
        pixels = random_mask(dice)
        filters = dice.integers(0, 5, len(pixels)) if kind == 'mixed' else [kind] * len(pixels)
        data = png(
            *pixels.shape[::-1], filtered(pixels, filters), number % 2, int(dice.integers(1, 99))
        )
        ours = fast.read_png(data, True)
        assert ours.counts == dict(zip(*np.unique(pixels, return_counts=True)))
        assert np.array_equal(fast.decode_png(data, True), pixels)
        assert ours == without_the_extension(str(write('mask.png', data)))


@needs_extension
@pytest.mark.parametrize('decoder', ['pillow', 'cv2'])
def test_verdict_on_a_damaged_file_is_that_of_the_decoder(decoder):
    dice, refused = np.random.default_rng(8), 0
    for number in range(600):
        pixels = random_mask(dice)
        rows = filtered(pixels, dice.integers(0, 5, len(pixels)))
        size = pixels.shape[::-1]
        # Damage before compression passes every checksum.
        data = png(*size, damaged(rows, dice)) if number % 2 else damaged(png(*size, rows), dice)
        verdict = read_mask(str(write('mask.png', data)), decoder)
        assert verdict == without_the_extension('mask.png', decoder)
        refused += bool(verdict.error)
    assert 100 < refused < 600


@needs_extension
@pytest.mark.parametrize('keyword', [b'Software', b'date:create', b'bbox', b'interlace'])
def test_text_that_pillow_takes_for_a_setting(keyword):
    plain = png(2, 1, b'\0\1\2')
    data = plain[:33] + chunk(b'tEXt', keyword + b'\0text') + plain[33:]
    assert read_mask(str(write('mask.png', data)), 'pillow') == without_the_extension('mask.png')
    assert bool(fast.read_png(data, True)) == (keyword in (b'Software', b'date:create'))


@pytest.mark.parametrize('extension', [True, False])
@pytest.mark.parametrize('dtype', [np.uint8, np.int64, np.int16])
def test_range_check(dtype, extension, monkeypatch):
    monkeypatch.setattr(fast, 'AVAILABLE', fast.AVAILABLE and extension)
    dice, verdicts = np.random.default_rng(9), set()
    for _ in range(400):
        labels = dice.integers(0, 3, (5, int(dice.integers(1, 70)))).astype(dtype)[:, ::-1]
        labels[dice.integers(5), 0] = dice.choice([2, 3, 156, 255, -1, -100]).astype(dtype)
        ignores = dice.choice([0, 3, 255, -100], dice.integers(3), replace=False).tolist()
        expected = all(0 <= label < 3 or label in ignores for label in labels.ravel().tolist())
        assert fast.are_all_valid(labels, 3, ignores) == expected
        verdicts.add(expected)
    assert verdicts == {True, False}
