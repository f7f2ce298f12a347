"""Read many files once each: from memory, else from the cache, else from storage."""

from __future__ import annotations

import locale
import os
import threading
import time
from collections import defaultdict, deque
from typing import Any, Callable, Dict, Iterable, NamedTuple, Tuple

from mmlabelcheck.model.census import Census
from mmlabelcheck.scan import cache
from mmlabelcheck.scan.limits import own_pixel_limit
from mmlabelcheck.scan.readers.coco import read_coco
from mmlabelcheck.scan.readers.images import read_image
from mmlabelcheck.scan.readers.masks import read_mask
from mmlabelcheck.scan.readers.voc import read_voc
from mmlabelcheck.scan.readers.yolo import read_yolo
from mmlabelcheck.scan.storage import Storage, is_local
from mmlabelcheck.scan.workers import default_workers, run_batches

Progress = Callable[[int, int], None]  # done, total
Results = Dict[Tuple[str, str], Dict[str, Any]]  # kind and variant, then path
_BATCH = 32
_SAVE_SECONDS = 1.0


class Job(NamedTuple):
    kind: str  # 'mask', 'image', 'box' or 'coco'
    variant: str  # the decoder, or the dialect
    path: str
    storage: Storage = None


def read(job: Job) -> Any:
    if job.kind == 'mask':
        return read_mask(job.path, job.variant, job.storage)
    if job.kind == 'image':
        return read_image(job.path, job.storage)
    if job.kind == 'coco':
        return read_coco(job.path, job.storage)
    if job.variant == 'voc':
        return read_voc(job.path, job.storage)
    return read_yolo(job.path, job.variant, job.storage)


class Scanner:
    def __init__(
        self, workers: int | None = None, use_cache: bool = True, progress: Progress | None = None
    ) -> None:
        self.workers = workers or default_workers()
        self.use_cache = use_cache
        self.progress = progress
        self.results: Results = defaultdict(dict)

    def census(self) -> Census:
        def of(kind: str) -> dict[str, Any]:
            tables = [table for key, table in self.results.items() if key[0] == kind]
            return tables[0] if len(tables) == 1 else {k: v for t in tables for k, v in t.items()}

        masks = {key[1]: table for key, table in self.results.items() if key[0] == 'mask'}
        return Census(masks, of('image'), of('box'), of('coco'))

    def absorb(self, results: Results) -> None:
        """Take over what another rank has read."""
        for key, table in results.items():
            self.results[key].update(table)

    def scan(self, jobs: Iterable[Job], deadline: float | None = None) -> None:
        """Read the files in this order, as far as the deadline allows."""
        todo: list[Job] = []
        queued: dict[tuple[str, str], set[str]] = defaultdict(set)
        for job in jobs:
            if job.path not in self.results[job[:2]] and job.path not in queued[job[:2]]:
                queued[job[:2]].add(job.path)
                todo.append(job)
        del queued
        if not todo:
            return
        store = cache.Cache(self.use_cache)
        context = _context()
        finished: deque[tuple[Job, Any, tuple[bytes, str, bytes] | None]] = deque()
        unsaved: list[tuple[bytes, str, bytes]] = []
        done, saved_at = 0, time.monotonic()

        def work(batch: list[Job], stop: threading.Event) -> None:
            keys = [_key(job, context) for job in batch] if store.enabled else []
            known = store.get(keys) if keys else {}
            for index, job in enumerate(batch):
                if stop.is_set():
                    return
                stamp = _stamp(job) if keys else None
                if stamp and known.get(keys[index], ('',))[0] == stamp:
                    finished.append((job, cache.load(job.kind, known[keys[index]][1]), None))
                    continue
                result = read(job)
                # An error may pass, as when storage was briefly away.
                row = (
                    (keys[index], stamp, cache.dump(result)) if stamp and not result.error else None
                )
                finished.append((job, result, row))

        def tick() -> None:
            nonlocal done, saved_at
            for _ in range(len(finished)):
                job, result, row = finished.popleft()
                self.results[job[:2]][job.path] = result
                unsaved.extend([row] if row else [])
                done += 1
            if time.monotonic() - saved_at > _SAVE_SECONDS:
                store.put(unsaved)
                unsaved.clear()
                saved_at = time.monotonic()
            if self.progress:
                self.progress(done, len(todo))

        # JSON parsing holds the GIL, so more threads would only multiply its memory.
        workers = 1 if todo[0].kind == 'coco' else self.workers
        size = max(1, min(_BATCH, len(todo) // (4 * workers)))
        batches = [todo[start : start + size] for start in range(0, len(todo), size)]
        try:
            with own_pixel_limit():
                run_batches(batches, work, workers, tick, deadline)
        finally:
            store.put(unsaved)
            store.close()


def _context() -> tuple[str, str]:
    """The working folder, and the process-wide settings that change how a file is read."""
    from PIL import ImageFile

    return os.getcwd(), f'{locale.getpreferredencoding(False)} {ImageFile.LOAD_TRUNCATED_IMAGES:d}'


def _key(job: Job, context: tuple[str, str]) -> bytes:
    folder, settings = context
    text = f'{job.kind} {job.variant} {settings} {os.path.join(folder, job.path)}'
    return text.encode('utf-8', 'surrogatepass')


def _stamp(job: Job) -> str | None:
    """What changes when the file does. Remote backends offer nothing of the kind."""
    if not is_local(job.path, job.storage):
        return None
    try:
        status = os.stat(job.path)
    except (OSError, ValueError):
        return None
    # The change time catches a replacement that kept the size and the modification time.
    return f'{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}'
