"""Unpack an export that was downloaded as a zip file."""

from __future__ import annotations

import os
import shutil
import zipfile
import zlib
from contextlib import suppress
from typing import Sequence

from mmlabelcheck.core.errors import CannotRun, describe
from mmlabelcheck.formats.common.folders import IMAGE_SUFFIXES, files_under

MOST_MEMBERS = 2_000_000
MOST_GROWTH = 200  # An archive may unpack to so many times its size.
_UTF_8_FLAG = 0x800
_ALWAYS_ALLOWED = 2**30  # It may unpack to so many bytes in any case.


def is_packed(data: str) -> bool:
    """Whether this is a zip file, or a folder whose images all lie in zip files."""
    if not os.path.isdir(data):
        return data.lower().endswith('.zip') and os.path.isfile(data)
    has_archive = any(name.lower().endswith('.zip') for name in os.listdir(data))
    return has_archive and not files_under(data, IMAGE_SUFFIXES)


def unpack_export(data: str, folder: str) -> None:
    """The files beside the archives are copied, since they may name the classes."""
    if os.path.isfile(data):
        return _unpack(data, folder)
    paths = files_under(data)
    archives = [path for path in paths if path.lower().endswith('.zip')]
    for path in paths:
        target = os.path.join(folder, os.path.relpath(path, data))
        if path not in archives:
            os.makedirs(os.path.dirname(target), exist_ok=True)
            shutil.copyfile(path, target)
        elif len(archives) == 1:
            _unpack(path, os.path.dirname(target))
        else:  # The name of each, such as train.zip, may give its split.
            _unpack(path, os.path.splitext(target)[0])


def _unpack(path: str, folder: str) -> None:
    try:
        os.makedirs(folder, exist_ok=True)
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
            _require_within_limits(path, members, folder)
            for member in members:
                # Some tools on Windows write backslashes. `extract` makes no links, and takes
                # drives and '..' out of a name.
                member.filename = _read_name(member).replace('\\', '/')
                archive.extract(member, folder)
    except (zipfile.BadZipFile, zlib.error, OSError, EOFError, RuntimeError, UnicodeError) as error:
        raise CannotRun(f'cannot unpack {path}: {describe(error)}') from None


def _read_name(member: zipfile.ZipInfo) -> str:
    """Many programs write UTF-8 without its flag. Python then takes the name for DOS text."""
    if not member.flag_bits & _UTF_8_FLAG:
        with suppress(UnicodeError):
            return member.filename.encode('cp437').decode()
    return member.filename


def _require_within_limits(path: str, members: Sequence[zipfile.ZipInfo], folder: str) -> None:
    size = sum(member.file_size for member in members)
    if len(members) > MOST_MEMBERS:
        raise CannotRun(f'{path} holds more than {MOST_MEMBERS:,} files, which is the limit')
    if size > max(_ALWAYS_ALLOWED, MOST_GROWTH * os.path.getsize(path)):
        raise CannotRun(f'{path} unpacks to {size:,} bytes, over {MOST_GROWTH} times its size')
    if size > shutil.disk_usage(folder).free:
        raise CannotRun(f'{path} unpacks to {size:,} bytes, for which {folder} has no room')
    for member in members:
        parts = member.filename.replace('\\', '/').split('/')
        if '..' in parts:
            raise CannotRun(f'{path} has {member.filename}, which would lie outside its folder')
