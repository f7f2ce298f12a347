"""Read a COCO file, and keep the result in the cache."""

from __future__ import annotations

import io
import json
from functools import partial
from typing import Any

import numpy as np

from mmlabelcheck.core.annotations import UNKNOWN_ENCODING, Annotations, Category, Flaw, FlawKind
from mmlabelcheck.core.garbage import pausing_the_collector
from mmlabelcheck.core.reading import ReadFailure
from mmlabelcheck.formats.common.base import Job, Reader
from mmlabelcheck.formats.common.storage import read_failure
from mmlabelcheck.formats.common.text import NotUtf8


def read_coco(job: Job) -> Annotations:
    # A scan of masks starts faster without msgspec.
    from mmlabelcheck.formats.coco.columns import make_columns
    from mmlabelcheck.formats.coco.document import process_document

    try:
        with pausing_the_collector():
            return process_document(job.path, job.storage, partial(make_columns, job.path))
    except NotUtf8 as error:
        return Annotations(ReadFailure(str(error)), encoding=UNKNOWN_ENCODING)
    except ValueError as error:
        return Annotations(ReadFailure(str(error)))
    except Exception as error:
        return Annotations(read_failure(error, job.path))


def _dump(data: Annotations) -> bytes:
    arrays: dict[str, Any] = {k: v for k, v in vars(data).items() if isinstance(v, np.ndarray)}
    file = io.BytesIO()
    np.savez(file, **arrays)
    rest = {name: value for name, value in vars(data).items() if name not in arrays}
    return json.dumps(rest, default=list).encode() + b'\n' + file.getvalue()


def _load(data: bytes) -> Annotations:
    rest, _, arrays = data.partition(b'\n')
    fields = json.loads(rest)
    fields['categories'] = [Category(*entry) for entry in fields['categories']]
    fields['flaws'] = [Flaw(FlawKind(kind), *details) for kind, *details in fields['flaws']]
    return Annotations(**fields, **np.load(io.BytesIO(arrays)))


COCO_READER = Reader(
    'coco', version=3, read=read_coco, dump=_dump, load=_load, reads_documents=True
)
