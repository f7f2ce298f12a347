"""Messages from a worker to its parent, through a file.

A full pipe would block the worker, and a job reads only once in each step. A file that is
only appended to needs no thread and no open handle, on any system.
"""

from __future__ import annotations

import io
import pickle
import threading
from pathlib import Path
from types import BuiltinFunctionType, FunctionType
from typing import Any

_HEADER_BYTES = 8
_PLAIN_PACKAGES = ('builtins', 'collections', 'copyreg', 'mmlabelcheck', 'numpy', 'pathlib')


class Mailbox:
    """One process puts messages in, and another takes them out in the same order."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._taken_bytes = 0
        self._lock = threading.Lock()

    def put(self, message: object) -> None:
        data = dump_plain(message)
        with self._lock, self.path.open('ab') as file:
            file.write(len(data).to_bytes(_HEADER_BYTES, 'big'))
            file.write(data)

    def take(self) -> Any:
        """The next message, or None if none has arrived whole."""
        try:
            waiting = self.path.stat().st_size - self._taken_bytes - _HEADER_BYTES
        except FileNotFoundError:
            return None
        if waiting < 0:
            return None
        with self.path.open('rb') as file:
            file.seek(self._taken_bytes)
            size = int.from_bytes(file.read(_HEADER_BYTES), 'big')
            if waiting < size:
                return None
            self._taken_bytes += _HEADER_BYTES + size
            return pickle.loads(file.read(size))


class Shown:
    """Stands for a config value, such as a class, that is only printed from now on."""

    def __init__(self, text: str) -> None:
        self.text = text

    def __repr__(self) -> str:
        return self.text


class _PlainPickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        is_code = isinstance(value, (type, FunctionType, BuiltinFunctionType))
        module = (value if is_code else type(value)).__module__ or 'builtins'
        if module.partition('.')[0] in _PLAIN_PACKAGES:
            return NotImplemented
        if isinstance(value, dict):
            return dict, (list(value.items()),)
        return Shown, (repr(value),)


def dump_plain(value: object) -> bytes:
    """A pickle that loads without torch, and without running any code of the user's."""
    data = io.BytesIO()
    _PlainPickler(data, protocol=4).dump(value)
    return data.getvalue()
