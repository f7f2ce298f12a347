"""The plugin registers itself whichever is imported first, and does not import MMEngine for it."""

import subprocess
import sys

import pytest

REGISTERED = """
from mmengine.registry import HOOKS, TRANSFORMS
assert HOOKS.get('LabelSanityHook') and TRANSFORMS.get('CheckLabelRange')
assert type(sys.modules['mmengine'].__loader__).__name__ == 'SourceFileLoader'
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    'start',
    [
        'import mmengine, mmlabelcheck',
        'import mmlabelcheck; assert "mmengine" not in sys.modules',
        'import mmlabelcheck, importlib.util; assert importlib.util.find_spec("mmengine").origin',
        'import mmlabelcheck, mmengine.fileio',
    ],
)
def test_in_either_order(start):
    code = f'import sys\n{start}\n{REGISTERED}'
    done = subprocess.run([sys.executable, '-c', code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
