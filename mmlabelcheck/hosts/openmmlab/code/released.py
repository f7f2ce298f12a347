"""Whether code under a host's name is the host's. People add to a clone, and edit it."""

from __future__ import annotations

import ast
import base64
import csv
import hashlib
import inspect
import os
import sys
from functools import lru_cache
from pathlib import Path
from types import FunctionType

from mmlabelcheck.hosts.openmmlab.code.fingerprints import fingerprints, has_fingerprint

# tools/released_code.py writes a file for each into the folder releases/.
RELEASES = {
    'mmseg': 'mmsegmentation-1.2.2',
    'mmdet': 'mmdet-3.3.0',
    'mmyolo': 'mmyolo-0.6.0',
    'mmrotate': 'mmrotate-1.0.0rc1',
}


@lru_cache(maxsize=None)
def released_words(release: str) -> frozenset[str]:
    """The names of its classes, and the fingerprints of their methods."""
    file = Path(__file__).with_name('releases') / f'{release}.txt'
    return frozenset(file.read_text(encoding='utf-8').split())


def is_released_class(cls: object, package: str) -> bool:
    module, name = sys.modules.get(cls.__module__), getattr(cls, '__name__', '')
    if getattr(module, name, None) is not cls:
        return False
    return name in released_words(RELEASES[package]) or _is_as_installed(_file_of(cls), package)


def is_released_method(owner: type, name: str, package: str) -> bool:
    """``owner`` is a released class that has this attribute."""
    attribute = vars(owner)[name]
    function = inspect.unwrap(getattr(attribute, '__func__', attribute))
    if not inspect.isfunction(function):
        return True
    file = _file_of(owner)
    if not os.path.isfile(file):  # an installation without sources
        return True
    elsewhere = os.path.abspath(function.__code__.co_filename) != os.path.abspath(file)
    if elsewhere and not _is_a_decorator_of_the_hosts(function):
        return False  # it was replaced while the program ran
    if not has_fingerprint(owner.__name__, name) or _is_as_installed(file, package):
        return True
    return _fingerprints_of(file).get((owner.__name__, name)) in released_words(RELEASES[package])


def _is_a_decorator_of_the_hosts(function: FunctionType) -> bool:
    library = str(function.__module__).partition('.')[0] in (*RELEASES, 'mmcv', 'mmengine')
    is_inner = '<locals>' in function.__qualname__
    return library and is_inner and os.path.isfile(function.__code__.co_filename)


def _file_of(cls: object) -> str:
    return getattr(sys.modules.get(cls.__module__), '__file__', None) or ''


@lru_cache(maxsize=None)
def _fingerprints_of(file: str) -> dict[tuple[str, str], str]:
    return fingerprints(ast.parse(Path(file).read_bytes()))


@lru_cache(maxsize=None)
def _is_as_installed(file: str, package: str) -> bool:
    """This vouches for other versions and for forks, as long as they come from an index."""
    recorded = _recorded_hashes(package).get(file)
    if not recorded or not os.path.isfile(file):
        return False
    digest = base64.urlsafe_b64encode(hashlib.sha256(Path(file).read_bytes()).digest())
    return recorded == f'sha256={digest.decode().rstrip("=")}'


@lru_cache(maxsize=None)
def _recorded_hashes(package: str) -> dict[str, str]:
    site = Path(sys.modules[package].__file__ or '').parent.parent
    hashes = {}
    for record in site.glob(f'*{package}*.dist-info/RECORD'):
        if not record.with_name('direct_url.json').exists():  # that of somebody's own folder
            rows = csv.reader(record.read_text(encoding='utf-8').splitlines())
            for name, digest, *_ in filter(None, rows):
                hashes[os.path.normpath(os.path.join(site, name))] = digest
    return hashes
