"""What an earlier review says about the suspects of this audit."""

from __future__ import annotations

from collections import defaultdict
from typing import Mapping, Sequence

from mmlabelcheck.auditing.passes import SplitPass
from mmlabelcheck.auditing.results import Suspect
from mmlabelcheck.core.review import ImageIndex, ReviewRow
from mmlabelcheck.core.sources import Split
from mmlabelcheck.core.words import printable


class Reviewed:
    """A row belongs to its image and its place, so it also fits the suspects of another model."""

    def __init__(self, rows: Sequence[ReviewRow], passes: Mapping[Split, SplitPass]) -> None:
        self._places = {
            path: (split, position)
            for split, one in reversed(list(passes.items()))
            for position, path in enumerate(one.selection.paths)
        }
        index = ImageIndex(self._places if rows else ())
        self._by_image: dict[str | None, list[ReviewRow]] = defaultdict(list)
        for row in rows:
            path = index.find(row.image)
            self._by_image[path].append(row._replace(image=printable(path or row.image)))

    @property
    def strangers(self) -> Sequence[ReviewRow]:
        """The rows whose image is not in this audit."""
        return self._by_image.get(None, ())

    def _find_row(self, suspect: Suspect) -> ReviewRow | None:
        rows = self._by_image.get(suspect.image, ())
        return next(filter(suspect.to_row().is_at, rows), None)

    def is_fine(self, suspect: Suspect) -> bool:
        """Return True if it was marked fine, or if its label is what the reviewer has asked for."""
        if row := self._find_row(suspect):
            return row.verdict == 'fine'
        corrected = (row.describe_result() for row in self._by_image.get(suspect.image, ()))
        return any(map(suspect.to_row().is_at, filter(None, corrected)))

    def list_rows(self, suspects: Sequence[Suspect]) -> list[ReviewRow]:
        """Return a row for each suspect, and then the other reviewed ones, so that none is lost."""
        earlier = [self._find_row(suspect) for suspect in suspects]
        rows = [row or suspect.to_row() for suspect, row in zip(suspects, earlier)]
        used = set(earlier)
        return rows + [row for own in self._by_image.values() for row in own if row not in used]

    def list_confirmed(self) -> list[Suspect]:
        """Return the faults that the reviewer has confirmed, each with the class of that choice."""
        return [
            Suspect(
                path,
                *self._places[path],
                kind=row.kind,
                score=1,
                box=row.box,
                given=row.given or None,
                suggested=row.correct_class or row.suggested or None,
                reason=row.reason,
                suggested_box=row.new_box,
            )
            for path, rows in self._by_image.items()
            for row in rows
            if path and row.verdict == 'wrong'
        ]
