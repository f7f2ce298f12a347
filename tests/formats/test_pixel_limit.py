"""Pillow's limit on pixels is lifted for a scan, and comes back after it."""

import subprocess
import sys

import pytest

OPENING = """
import sys
{}
from mmlabelcheck.formats.common.limits import own_pixel_limit
from mmlabelcheck.formats.masks.reader import open_image
with own_pixel_limit():
    assert open_image(b'P5 20000 20000 255 ').size == (20000, 20000)
assert 0 < sys.modules['PIL.Image'].MAX_IMAGE_PIXELS < 20000**2 / 2
"""


@pytest.mark.parametrize('start', ['', 'import PIL.Image'])
def test_whether_or_not_pillow_is_loaded_by_then(start):
    done = subprocess.run([sys.executable, '-c', OPENING.format(start)], capture_output=True)
    assert done.returncode == 0, done.stderr
