"""Warnings that are given once, however many workers meet their cause."""

from __future__ import annotations

import hashlib
import logging
import os
import shutil
import tempfile
import uuid
import warnings
import weakref


def _remove(folder: str, owner: int) -> None:
    if os.getpid() == owner:  # not when a forked worker ends
        shutil.rmtree(folder, ignore_errors=True)


class WarnOnce:
    """Remembers which subjects were warned about, across processes."""

    def __init__(self) -> None:
        self.seen: set[str] = set()
        # Workers are separate processes, and start afresh each epoch; marker files outlive them.
        self.folder = os.path.join(tempfile.gettempdir(), f'mmlabelcheck-{uuid.uuid4().hex}')
        weakref.finalize(self, _remove, self.folder, os.getpid())

    def _is_first(self, subject: str) -> bool:
        if subject in self.seen:
            return False
        self.seen.add(subject)
        name = hashlib.sha256(subject.encode('utf-8', 'surrogatepass')).hexdigest()
        try:
            os.makedirs(self.folder, mode=0o700, exist_ok=True)
            os.close(os.open(os.path.join(self.folder, name), os.O_CREAT | os.O_EXCL))
        except FileExistsError:
            return False
        except OSError:
            pass
        return True

    def once(self, subject: str, text: str, in_job: bool) -> None:
        from mmengine.logging import MMLogger

        if not self._is_first(subject):
            return
        logger = MMLogger.get_current_instance() if in_job else None
        # Ranks other than the first log only errors.
        if logger and any(handler.level <= logging.WARNING for handler in logger.handlers):
            logger.warning(text)
        else:
            warnings.warn(text, stacklevel=2)
