"""Read many files once each: from memory, else from the cache, else from storage."""

from __future__ import annotations

import os
import sys
import threading
import time
from collections import defaultdict, deque
from contextlib import closing
from typing import Callable, Dict, Iterable, NamedTuple, Sequence

from mmlabelcheck.core.reading import FileKey, FileResult, ReadAs, ReadError
from mmlabelcheck.core.scan_results import ScanResults
from mmlabelcheck.formats.common.base import Job
from mmlabelcheck.formats.common.limits import own_pixel_limit
from mmlabelcheck.formats.common.storage import is_local, uses_own_backend
from mmlabelcheck.formats.common.text import get_system_encoding
from mmlabelcheck.formats.registry import reader_for
from mmlabelcheck.scan import cache
from mmlabelcheck.scan.machine import default_workers
from mmlabelcheck.scan.stamps import stamp_path
from mmlabelcheck.scan.workers import run_batches

Progress = Callable[[int, int], None]  # done, total
Results = Dict[ReadAs, Dict[FileKey, FileResult]]
_BATCH = 32
_SAVE_SECONDS = 1.0


def read(job: Job) -> FileResult:
    return reader_for(job.read_as).read(job)


class Share(NamedTuple):
    """What one rank has read, for the rank that judges it and writes the cache."""

    results: Results
    rows: Sequence[cache.Row] = ()


class Scanner:
    """Holds what was read during one check."""

    def __init__(
        self, workers: int | None = None, use_cache: bool = True, progress: Progress | None = None
    ) -> None:
        self.workers = workers or default_workers()
        self.use_cache = use_cache
        self.progress = progress
        self.results: Results = defaultdict(dict)
        self.why_abandoned = ''  # It is set if the user's storage backend cannot run here.
        # Where this is a list, new rows for the cache go here, and another process writes them.
        self.withheld_rows: list[cache.Row] | None = None

    def snapshot(self) -> ScanResults:
        return ScanResults(self.results)

    def share(self) -> Share:
        """Without the documents, which every rank reads."""
        results = {
            read_as: table
            for read_as, table in self.results.items()
            if not reader_for(read_as).reads_documents
        }
        return Share(results, self.withheld_rows or ())

    def absorb(self, share: Share) -> None:
        """Take over what another scanner has read."""
        for read_as, table in share.results.items():
            self.results[read_as].update(table)
        with closing(cache.Cache(self.use_cache)) as own_cache:
            own_cache.put(share.rows)

    def scan(self, jobs: Iterable[Job], seconds: float | None = None) -> bool:
        """Read the files in this order, for so many seconds at most. Returns whether all were."""
        todo = self._unread(jobs)
        if not todo:
            return True
        deadline = None if seconds is None else time.monotonic() + seconds
        workers = 1 if reader_for(todo[0].read_as).reads_documents else self.workers
        size = max(1, min(_BATCH, len(todo) // (4 * workers)))
        with closing(_Scan(self, len(todo))) as scan, own_pixel_limit():
            if any(map(_needs_this_thread, todo)):
                scan.work_in_this_thread(todo, deadline)
            else:
                batches = [todo[start : start + size] for start in range(0, len(todo), size)]
                run_batches(batches, scan.work, workers, scan.collect, deadline, lambda: scan.done)
        return scan.done == len(todo)

    def _unread(self, jobs: Iterable[Job]) -> list[Job]:
        todo = []
        queued: dict[ReadAs, set[FileKey]] = defaultdict(set)
        for job in jobs:
            key = job.key
            if key not in self.results[job.read_as] and key not in queued[job.read_as]:
                queued[job.read_as].add(key)
                todo.append(job)
        return todo


class _Scan:
    """One pass over some jobs. Workers call ``work``, and the main thread ``collect``."""

    def __init__(self, scanner: Scanner, total: int) -> None:
        self.scanner, self.total, self.done = scanner, total, 0
        self.cache = cache.Cache(scanner.use_cache)
        self.finished: deque[tuple[Job, FileResult, cache.Row | None]] = deque()
        self.unsaved: list[cache.Row] = []
        self.saved_at = time.monotonic()
        self.real_folders: dict[str, str] = {}
        # These hold for the whole process, and change how a file is read.
        truncated = getattr(sys.modules.get('PIL.ImageFile'), 'LOAD_TRUNCATED_IMAGES', False)
        self.settings = f'{get_system_encoding()} {truncated:d}'

    def work(self, batch: list[Job], stop: threading.Event) -> None:
        keys = [self._cache_key(job) for job in batch] if self.cache.enabled else []
        cached = self.cache.get(keys) if keys else {}
        for index, job in enumerate(batch):
            if stop.is_set():
                return
            stamp = _stamp(job) if keys else None
            if stamp is None:
                self.finished.append((job, read(job), None))
                continue
            reader, key = reader_for(job.read_as), keys[index]
            if key in cached and cached[key].stamp == stamp:
                self.finished.append((job, reader.load(cached[key].data), None))
                continue
            result = read(job)
            # An error may pass, as when storage was briefly away.
            row = None if result.error else cache.Row(key, stamp, reader.dump(result))
            self.finished.append((job, result, row))

    def work_in_this_thread(self, jobs: list[Job], deadline: float | None) -> None:
        never = threading.Event()
        for job in jobs:
            self.work([job], never)
            self.collect()
            if deadline is not None and time.monotonic() >= deadline:
                return

    def collect(self) -> None:
        for _ in range(len(self.finished)):
            job, result, row = self.finished.popleft()
            self.scanner.results[job.read_as][job.key] = result
            self.done += 1
            if result.error and result.error.kind is ReadError.ABANDONED:
                self.scanner.why_abandoned = str(result.error)
            if row:
                self.unsaved.append(row)
        if time.monotonic() - self.saved_at > _SAVE_SECONDS:
            self._save()
        if self.scanner.progress:
            self.scanner.progress(self.done, self.total)

    def close(self) -> None:
        self._save()
        self.cache.close()

    def _save(self) -> None:
        if self.scanner.withheld_rows is None:
            self.cache.put(self.unsaved)
        else:
            self.scanner.withheld_rows += self.unsaved
        self.unsaved.clear()
        self.saved_at = time.monotonic()

    def _cache_key(self, job: Job) -> bytes:
        reader = reader_for(job.read_as)
        paths = '\0'.join(map(self._real_path, job.paths))
        version = f'{reader.version}{reader.describe_state()}'
        text = f'{reader.name} {version} {job.read_as.option} {self.settings} {paths}'
        return text.encode('utf-8', 'surrogatepass')

    def _real_path(self, path: str) -> str:
        """Of its folder, since not every file system has inodes."""
        folder, name = os.path.split(path)
        if folder not in self.real_folders:
            self.real_folders[folder] = folder if '\0' in folder else os.path.realpath(folder)
        return f'{self.real_folders[folder]}{os.sep}{name}'


def _needs_this_thread(job: Job) -> bool:
    return uses_own_backend(job.path, job.storage) or any(
        uses_own_backend(path, job.companion_storage) for path in job.companions
    )


def _stamp(job: Job) -> str | None:
    """What changes when one of the files does. Remote backends offer nothing of the kind."""
    storage = job.storage or job.companion_storage
    stamps = [stamp_path(path) if is_local(path, storage) else None for path in job.paths]
    return ' '.join(map(str, stamps)) if all(stamps) else None
