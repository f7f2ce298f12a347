"""Whether the files from which a config's labels were made have changed since."""

from __future__ import annotations

import os
from contextlib import contextmanager
from dataclasses import replace
from pathlib import PurePath
from typing import Iterable, Iterator, Mapping, Sequence

from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.core.observations import NotChecked
from mmlabelcheck.core.record import RECORD_KEY, CopyRecord, RecordedFile, SourceChanges
from mmlabelcheck.core.setup import Setup
from mmlabelcheck.core.sources import BoxSource, MaskSource, Source
from mmlabelcheck.core.words import listed, plural
from mmlabelcheck.engine.records import compare_files
from mmlabelcheck.formats.checksum import compute_checksum
from mmlabelcheck.formats.common.folders import IMAGE_SUFFIXES
from mmlabelcheck.formats.record import (
    locate_copy_record,
    locate_labels_folder,
    read_copy_record,
    read_record,
)
from mmlabelcheck.scan.scanner import Scanner

_FOLDERS_UP = 4  # A conversion of a whole folder lies at most so far above a dataset's labels.
_MOST_COPIES = 8  # of each other


def add_source_changes(setup: Setup, scanner: Scanner, seconds: float | None) -> Setup:
    """``seconds`` limit the comparison with each record."""
    search = _Search(scanner, seconds)
    sources = [source for source in setup.sources if source.listing]
    origins = {source: list(map(search.find_origin, _locate_labels(source))) for source in sources}
    path = setup.config.get(RECORD_KEY) if setup.config else None
    if isinstance(path, str) and sources:
        with search.noting_faults('the export'):
            search.compare_export(path, origins)
    return replace(
        setup,
        source_changes=tuple(search.changes),
        not_checked=(*setup.not_checked, *search.not_checked),
    )


class _Search:
    """Follows labels back through their records."""

    def __init__(self, scanner: Scanner, seconds: float | None) -> None:
        self._scanner, self._seconds = scanner, seconds
        self._compared: set[str] = set()
        self.changes: list[SourceChanges] = []
        self.not_checked: list[NotChecked] = []

    @contextmanager
    def noting_faults(self, what: str) -> Iterator[None]:
        try:
            yield
        except (CannotRun, OSError) as error:
            self.not_checked.append(NotChecked(f'whether {what} has changed: {error}'))

    def find_origin(self, labels: str) -> tuple[str, str]:
        """Return these labels, and the place that they go back to. Compare each copy on the way."""
        origin = labels
        with self.noting_faults(f'the source of {labels}'):
            for _ in range(_MOST_COPIES):
                if not (found := _find_copy(origin)):
                    break
                copy, record = found
                origin = os.path.normpath(os.path.join(os.path.dirname(copy), record.source))
                if copy not in self._compared:
                    self._compared.add(copy)
                    self.changes.append(self._compare(origin, record.files)._replace(copy=copy))
        return labels, origin

    def compare_export(self, path: str, origins: Mapping[Source, list[tuple[str, str]]]) -> None:
        record, latest = read_record(path), os.path.dirname(path)
        export, folder = record.options['data'], locate_labels_folder(path, record)
        # A child config may train on other data.
        own = [one for one in origins if _lies_in(_locate_images(one), [export, folder])]
        pairs = [pair for source in own if source.split == 'train' for pair in origins[source]]
        if not pairs:
            return
        # An update makes the copies in its own folder anew.
        self.changes = [one for one in self.changes if not _lies_in(one.copy, [latest])]
        for labels, origin in pairs:
            if _lies_in(origin, [folder]) and not _lies_in(origin, [latest]):
                self.changes.append(SourceChanges(origin, labels, is_superseded=True))
            elif record.version > 1 and not _lies_in(origin, [export, folder]):
                what = f'whether {labels} is older than the last update'
                self.not_checked.append(NotChecked(what, 'it has no record'))
        changes = self._compare(export, record.files)
        # What a dataset reads in the export itself is never out of date.
        read = [labels for source in own for labels, _ in origins[source]]
        changed = [one for one in changes.changed if not _lies_in(one, read)]
        changes = changes._replace(changed=changed)
        if not record.is_converted:  # Then it lists the images itself, too.
            kinds = changes.added, changes.removed, changed
            added, removed, changed = ([p for p in one if not _is_image(p)] for one in kinds)
            changes = SourceChanges(export, '', added, removed, changed)
        self.changes.insert(0, changes)

    def _compare(self, source: str, recorded: Mapping[str, RecordedFile]) -> SourceChanges:
        if not os.path.exists(source):
            raise CannotRun(f'{source} is gone')
        changes, unread = compare_files(source, recorded, self._scanner, self._seconds)
        if unread:
            what = (
                f'whether {plural(len(unread), "file")} of {source} changed ({listed(unread, 2)})'
            )
            why = 'there was no time to read them' if self._seconds else 'they cannot be read'
            self.not_checked.append(NotChecked(what, why))
        return changes


def _find_copy(labels: str) -> tuple[str, CopyRecord] | None:
    """Return the result of a conversion that these labels are or lie in, with its record."""
    for copy in map(str, [PurePath(labels), *PurePath(labels).parents][:_FOLDERS_UP]):
        if os.path.isfile(locate_copy_record(copy)):
            record = read_copy_record(locate_copy_record(copy))
            name, checksum = record.witness
            witness = os.path.join(copy, name) if name else copy
            # Other labels may have taken its place, and have left the record behind.
            if os.path.isfile(witness) and compute_checksum(witness) == checksum:
                return copy, record
            raise CannotRun(f'{witness} is no longer as it was converted')
    return None


def _is_image(path: str) -> bool:
    return path.lower().endswith(IMAGE_SUFFIXES)


def _lies_in(path: str, places: Iterable[str]) -> bool:
    start = os.path.join(os.path.realpath(path), '')
    return bool(path) and any(
        start.startswith(os.path.join(os.path.realpath(p), '')) for p in places
    )


def _locate_images(source: Source) -> str:
    if isinstance(source, BoxSource):
        return source.annotations.image_folder
    return (source.images.folder or '') if isinstance(source, MaskSource) else ''


def _locate_labels(source: Source) -> Sequence[str]:
    """Return the files and the folders from which a dataset takes its samples and its labels."""
    assert source.listing
    folder = source.masks.folder if isinstance(source, MaskSource) else None
    first = next(iter(source.listing.labels), '')
    paths = [source.listing.list_file, folder or os.path.dirname(first)]
    if isinstance(source, BoxSource):
        paths.append(source.annotations.file)
    return [os.path.normpath(path) for path in dict.fromkeys(paths) if path and '://' not in path]
