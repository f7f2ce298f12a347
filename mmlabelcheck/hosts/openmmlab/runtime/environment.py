"""Import the OpenMMLab packages, or say what to install."""

from __future__ import annotations

import importlib
import importlib.machinery
import importlib.util
import random
import sys
import traceback
from contextlib import contextmanager
from typing import Any, Iterator

from mmlabelcheck.core.errors import CannotRun, describe

_STANDALONE = 'or, in an empty environment and from our source folder: pip install ".[standalone]"'
_PACKAGES = {
    'mmengine': 'mmengine',
    'torch': 'torch',
    'mmcv': "'mmcv-lite>=2.1,<2.2'",
    'mmseg': 'mmsegmentation ftfy regex',
    'mmdet': 'mmdet',
    'scipy': 'scipy',
    'pycocotools': 'pycocotools',
    'cv2': 'opencv-python-headless',
    'pkg_resources': "'setuptools<81'",
}
_OPENMMLAB = ('mmengine', 'mmcv', 'mmseg', 'mmdet')
_NO_LIBGL = (
    'OpenCV needs a system library that is missing ({}). Install it (apt-get install libgl1 '
    'libglib2.0-0), or: pip uninstall -y opencv-python && '
    'pip install --force-reinstall --no-deps opencv-python-headless'
)


def advise_on_import(error: BaseException) -> str | None:
    """What to install, if that is what the error asks for."""
    text = str(error)
    if isinstance(error, ImportError) and any(name in text for name in ('libGL', 'libg', 'libxcb')):
        return _NO_LIBGL.format(text)
    if isinstance(error, ModuleNotFoundError) and error.name:
        name = error.name.split('.')[0]
        if name != error.name and sys.modules.get(name):
            return _explain_missing_part(error.name) if name in _OPENMMLAB else None
        if name in _PACKAGES:
            return f'{name} is not installed. Run: pip install {_PACKAGES[name]} ({_STANDALONE})'
        if name in ('ftfy', 'regex'):
            return 'MMSegmentation needs two packages that it omits. Run: pip install ftfy regex'
    if isinstance(error, AssertionError) and 'incompatible' in text:
        return _version_refused(error)
    return None


def _explain_missing_part(module: str) -> str:
    package = module.partition('.')[0]
    if module == 'mmcv._ext':
        return 'This code needs an mmcv with compiled operators, and mmcv-lite has none.'
    release = getattr(sys.modules.get(package), '__version__', '')
    return (
        f'{package} {release} is installed, but has no {module}. '
        'The code that imports it was written for another version.'
    )


def _version_refused(error: AssertionError) -> str | None:
    """Each library asserts the versions of the others, and most do not say who is speaking."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    library = frames[-1].f_globals.get('__name__') if frames else None
    if library in ('mmseg', 'mmdet'):
        return f'{library} refuses to be imported: {error}'
    if library in ('mmyolo', 'mmrotate'):
        return (
            f'{library} refuses to be imported: {error} It is known to run with mmcv 2.1.0 and '
            f'mmdet 3.3.0, once the maximum versions in {frames[-1].f_code.co_filename} are raised.'
        )
    return None


def require(module: str) -> Any:
    try:
        return importlib.import_module(module)
    except Exception as error:
        message = advise_on_import(error) or f'cannot import {module}: {describe(error)}'
        raise CannotRun(message) from error


def is_installed(module: str) -> bool:
    return importlib.util.find_spec(module) is not None


def version(distribution: str) -> str | None:
    from importlib import metadata  # slow to import

    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:
        return None


@contextmanager
def keep_random_state(seed: int | None = None) -> Iterator[None]:
    import numpy as np
    import torch

    states = random.getstate(), np.random.get_state(), torch.get_rng_state()
    if seed is not None:
        random.seed(seed)
        np.random.seed(seed)
        torch.default_generator.manual_seed(seed)  # torch.manual_seed would seed the GPUs too
    try:
        yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])
        torch.set_rng_state(states[2])
