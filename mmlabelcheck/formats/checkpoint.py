"""Read the class names and the shapes in a PyTorch checkpoint. None of its code is run."""

from __future__ import annotations

import io
import pickle
import pickletools
import zipfile
from typing import Any, BinaryIO, NamedTuple

from mmlabelcheck.core.heads import CLASS_LAYERS
from mmlabelcheck.core.keys import lookup
from mmlabelcheck.core.reading import ReadFailure
from mmlabelcheck.core.scan_results import DAMAGED, CheckpointFile
from mmlabelcheck.formats.common.base import Format, Job, make_tuple_reader
from mmlabelcheck.formats.common.limits import MOST_PICKLE_BYTES, OverLimit
from mmlabelcheck.formats.common.storage import open_file, read_failure

_OLD_FORMAT = 0x1950A86A20F9469CFC6C  # its first pickle
_STORING = ('PUT', 'BINPUT', 'LONG_BINPUT')  # their argument is a place in a table that grows


class _Tensor(NamedTuple):
    """All that is kept of one."""

    shape: Any


class _Anything(dict):
    """Stands in for every class and function that the file names, and does nothing."""

    def __init__(self, *arguments: object, **keywords: object) -> None:
        super().__init__()
        if len(arguments) == 1 and isinstance(arguments[0], dict):
            self.update(arguments[0])

    def __call__(self, *arguments: object) -> _Anything:
        return _Anything()

    def __hash__(self) -> int:  # type: ignore[override]
        return id(self)

    def __setstate__(self, state: object) -> None:
        """Also takes what a list or a set would be given."""

    append = extend = add = __setstate__


def make_stand_in() -> type:
    """A new class each time, since a pickle can change a class."""
    return type('Anything', (_Anything,), {})


class _Unpickler(pickle.Unpickler):
    """It imports nothing, and gives a tensor's shape in its place."""

    def find_class(self, module: str, name: str) -> Any:
        if name.startswith('_rebuild_tensor'):
            return lambda storage, offset, shape, *rest: _Tensor(shape)
        if name.startswith('_rebuild_parameter'):
            return lambda tensor, *rest: tensor
        return make_stand_in()

    def persistent_load(self, identity: object) -> None:
        return None


def _next_pickle(file: BinaryIO) -> object:
    """Python's loader trusts the numbers in a pickle, and one damaged byte can cost gigabytes."""
    start = file.tell()
    try:
        for count, (code, argument, _) in enumerate(pickletools.genops(file)):
            if code.name in _STORING and (argument or 0) > count + 1:
                raise pickle.UnpicklingError
    except (ValueError, OverflowError, MemoryError):  # a length beyond the end of the file
        raise pickle.UnpicklingError from None
    size = file.tell() - start
    _refuse_if_large(size)
    file.seek(start)
    return _Unpickler(io.BytesIO(file.read(size))).load()


def _refuse_if_large(size: int) -> None:
    if size > MOST_PICKLE_BYTES:
        raise OverLimit(f'it has {size:,} bytes beside its tensors')


def _content(file: BinaryIO) -> object:
    if file.read(2) == b'PK':
        with zipfile.ZipFile(file) as archive:
            entry = next(
                (one for one in archive.infolist() if one.filename.endswith('/data.pkl')), None
            )
            if entry is None:
                raise OSError('an archive, but no PyTorch checkpoint')
            _refuse_if_large(entry.file_size)
            return _next_pickle(io.BytesIO(archive.read(entry)))
    file.seek(0)
    if file.read(1) != pickle.PROTO or file.seek(0) or _next_pickle(file) != _OLD_FORMAT:
        raise OSError('no PyTorch checkpoint')
    return [_next_pickle(file) for _ in ('version', 'system', 'content')][-1]


def read_checkpoint(job: Job) -> CheckpointFile:
    try:
        file, _ = open_file(job.path, job.storage)
        with file:
            content = _content(file)
    except (pickle.UnpicklingError, zipfile.BadZipFile, EOFError):
        return CheckpointFile(ReadFailure(DAMAGED))
    except Exception as error:
        return CheckpointFile(read_failure(error, job.path))
    places = 'meta.dataset_meta.classes', 'meta.dataset_meta.CLASSES', 'meta.CLASSES'
    lists = [lookup(content, place) for place in places]
    names = next((one for one in lists if isinstance(one, (list, tuple)) and one), ())
    weights = (content.get('state_dict') or content) if isinstance(content, dict) else {}
    outputs = {}
    for key, tensor in weights.items() if isinstance(weights, dict) else ():
        layer, _, kind = str(key).rpartition('.')
        counts = kind == 'weight' and layer.rpartition('.')[2] in CLASS_LAYERS
        shape = tensor.shape if isinstance(tensor, _Tensor) else None
        if counts and isinstance(shape, tuple) and shape and type(shape[0]) is int:
            outputs[layer] = shape[0]
    is_text = bool(names) and all(isinstance(name, str) for name in names)
    return CheckpointFile(None, list(names) if is_text else None, outputs)


_READER = make_tuple_reader('checkpoint', 1, read_checkpoint, CheckpointFile, reads_documents=True)
CHECKPOINT = Format('checkpoint', readers=[_READER])
