"""Read and write the record of an export, and compare the export with it."""

from __future__ import annotations

import json
import os
import zlib
from functools import partial
from typing import Collection

from mmlabelcheck.core.errors import CannotRun, describe
from mmlabelcheck.core.record import ExportChanges, Record, RecordedFile, RecordedImage
from mmlabelcheck.formats.common.folders import IMAGE_SUFFIXES, files_under
from mmlabelcheck.formats.common.text import read_json

_SCHEMA = 1
_LABEL_SUFFIXES = ('.json', '.xml', '.txt', '.csv', '.tsv', '.yaml', '.yml', '.names', '.zip')
_BLOCK = 2**20
# A copied export has new times on all its files. So much is read again, the newest first.
_MOST_BYTES, _MOST_FILES = 2**29, 5000


def spell_record(record: Record) -> bytes:
    return json.dumps({'schema': _SCHEMA, **vars(record)}).encode()


def read_record(path: str) -> Record:
    document = read_json(path)
    try:
        if document.pop('schema') != _SCHEMA:
            raise CannotRun(f'{path} was written by a newer mmlabelcheck')
        images = {name: RecordedImage(*one) for name, one in document.pop('images').items()}
        files = {name: RecordedFile(*one) for name, one in document.pop('files').items()}
        return Record(**document, images=images, files=files)
    except (AttributeError, KeyError, TypeError) as error:
        raise CannotRun(f'{path} is damaged: {describe(error)}') from None


def name_within(folder: str, path: str) -> str:
    return path[len(folder) :].lstrip(os.sep).replace(os.sep, '/')


def _list_files(export: str) -> dict[str, str]:
    """The path of each image and label file, by its name in the record."""
    if os.path.isfile(export):
        return {'': export}
    paths = files_under(export, (*IMAGE_SUFFIXES, *_LABEL_SUFFIXES))
    return {name_within(export, path): path for path in paths if os.path.isfile(path)}


def compute_checksum(path: str) -> int:
    checksum = 0
    with open(path, 'rb') as file:
        for block in iter(partial(file.read, _BLOCK), b''):
            checksum = zlib.crc32(block, checksum)
    return checksum


def record_files(export: str, masks: Collection[str]) -> dict[str, RecordedFile]:
    recorded = {}
    for name, path in _list_files(export).items():
        status = os.stat(path)
        is_label = path in masks or path.lower().endswith(_LABEL_SUFFIXES)
        checksum = compute_checksum(path) if is_label else None
        recorded[name] = RecordedFile(status.st_size, status.st_mtime_ns, checksum)
    return recorded


def compare_export(record: Record) -> ExportChanges:
    export = record.options['data']
    present = _list_files(export)
    changed, touched = [], []
    for name in present.keys() & record.files.keys():
        old, status = record.files[name], os.stat(present[name])
        if status.st_size != old.size:
            changed.append(present[name])
        elif status.st_mtime_ns != old.modified and old.checksum is not None:
            touched.append((-status.st_mtime_ns, name))
    budget = _MOST_BYTES
    for _, name in sorted(touched)[:_MOST_FILES]:
        budget -= record.files[name].size
        if budget >= 0 and compute_checksum(present[name]) != record.files[name].checksum:
            changed.append(present[name])
    return ExportChanges(
        export,
        added=sorted(path for name, path in present.items() if name not in record.files),
        removed=sorted(os.path.join(export, name) for name in record.files if name not in present),
        changed=sorted(changed),
    )
