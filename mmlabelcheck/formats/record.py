"""Read and write the records that say what labels were made from."""

from __future__ import annotations

import json
import os
from contextlib import contextmanager
from typing import Any, Iterator

from mmlabelcheck.core.errors import CannotRun, describe
from mmlabelcheck.core.record import CopyRecord, Record, RecordedFile, RecordedImage
from mmlabelcheck.formats.common.folders import IMAGE_SUFFIXES, files_under
from mmlabelcheck.formats.common.text import read_json

# Schema 1 also has train_labels, and the date of each file between its size and its checksum.
_SCHEMA = 2
LABEL_SUFFIXES = tuple('.json .xml .txt .csv .tsv .yaml .yml .names .labels .lst .zip'.split())


def spell_record(record: Record | CopyRecord) -> str:
    fields = record._asdict() if isinstance(record, CopyRecord) else vars(record)
    return json.dumps({'schema': _SCHEMA, **fields})


@contextmanager
def _open_record(path: str) -> Iterator[dict[str, Any]]:
    document = read_json(path)
    try:
        if document.pop('schema') > _SCHEMA:
            raise CannotRun(f'{path} was written by a newer mmlabelcheck')
        files = {name: RecordedFile(one[0], one[-1]) for name, one in document['files'].items()}
        yield {**document, 'files': files}
    except (AttributeError, LookupError, TypeError) as error:
        raise CannotRun(f'{path} is damaged: {describe(error)}') from None


def read_record(path: str) -> Record:
    with _open_record(path) as fields:
        fields.pop('train_labels', None)
        images = {name: RecordedImage(*one) for name, one in fields.pop('images').items()}
        return Record(**fields, images=images)


def read_copy_record(path: str) -> CopyRecord:
    with _open_record(path) as fields:
        return CopyRecord(**fields)


def locate_copy_record(copy: str) -> str:
    """It is hidden, and lies outside a folder of masks, which a dataset may list whole."""
    folder, name = os.path.split(os.path.normpath(copy))
    return os.path.join(folder, f'.{name}.mmlabelcheck')


def locate_labels_folder(record_path: str, record: Record) -> str:
    """Return the folder that `init` wrote. Each update has a folder inside it."""
    folder = os.path.dirname(record_path)
    return os.path.dirname(folder) if record.version > 1 else folder


def name_within(folder: str, path: str) -> str:
    return path[len(folder) :].lstrip(os.sep).replace(os.sep, '/')


def list_source_files(source: str) -> dict[str, str]:
    """Return the path of each image and label file, by its name in a record."""
    if os.path.isfile(source):
        return {'': source}
    paths = files_under(source, (*IMAGE_SUFFIXES, *LABEL_SUFFIXES))
    return {name_within(source, path): path for path in paths if os.path.isfile(path)}
