"""How the labels of a new delivery differ from those in use."""

from __future__ import annotations

from collections import Counter, defaultdict
from typing import Literal, Mapping, NamedTuple, Sequence

from mmlabelcheck.core.classes import is_background
from mmlabelcheck.core.record import RecordedImage
from mmlabelcheck.core.report import Table
from mmlabelcheck.core.shell import shell
from mmlabelcheck.core.sources import Split
from mmlabelcheck.core.words import listed, plural, quoted
from mmlabelcheck.init.output_folder import match_names

_Images = Mapping[str, RecordedImage]
_NO_IMAGE = RecordedImage('train', {})
_KINDS = 'emptied', 'changed', 'removed', 'added'  # The gravest comes first.


class ChangedImage(NamedTuple):
    """``path`` starts at the export. An emptied image has lost all its labels."""

    path: str
    split: Split
    change: Literal['emptied', 'changed', 'removed', 'added']


class Delivery:
    """``renames`` has the new name of each class that has got one."""

    def __init__(self, old: _Images, new: _Images, renames: Mapping[str, str]) -> None:
        old = {
            name: image._replace(labels={renames.get(n, n): one for n, one in image.labels.items()})
            for name, image in old.items()
        }
        old_names = match_names(list(new), old)
        kept = set(old_names.values())
        # Each image stands here as it was before, and as it is now.
        self._pairs = {n: (old.get(old_names.get(n, ''), _NO_IMAGE), one) for n, one in new.items()}
        self._pairs.update({n: (one, _NO_IMAGE) for n, one in old.items() if n not in kept})
        changes = (_compare(name, *pair) for name, pair in sorted(self._pairs.items()))
        self.images = sorted(filter(None, changes), key=lambda one: _KINDS.index(one.change))

    def select(self, *kinds: str) -> list[ChangedImage]:
        return [image for image in self.images if image.change in kinds]

    def summarise(self) -> str:
        added = Counter(image.split for image in self.select('added'))
        places = listed(f'{size:,} to {split}' for split, size in sorted(added.items()))
        return (
            f'{plural(sum(added.values()), "image")} added{f" ({places})" if places else ""}, '
            f'{len(self.select("removed")):,} removed, '
            f'and {len(self.select("changed", "emptied")):,} with changed labels'
        )

    def describe_emptied_classes(self, names: Sequence[str]) -> list[str]:
        pairs = self._pairs.values()
        before, after = ({name for pair in pairs for name in pair[side].labels} for side in (0, 1))
        if not (emptied := [name for name in names if name in before - after]):
            return []
        option = shell(['--classes', ','.join(name for name in names if name not in emptied)])
        return [
            f'no label is left of {quoted(emptied)}, but all ids stay. To remove a class that the '
            f'export no longer has, run `update` again with {option}'
        ]

    def tabulate_classes(self, names: Sequence[str], unit: str) -> Table:
        """A label that goes while another of its class comes counts as changed."""
        totals: dict[str, Counter[str]] = defaultdict(Counter)
        for old, new in self._pairs.values():
            for name in {*old.labels, *new.labels}:
                before, after = (Counter(one.labels.get(name, ())) for one in (old, new))
                gone, come = sum((before - after).values()), sum((after - before).values())
                changed = min(gone, come)
                totals[name].update(added=come - changed, removed=gone - changed, changed=changed)
                totals[name].update(before=sum(before.values()), now=sum(after.values()))
        columns = 'before', 'added', 'removed', 'changed', 'now'
        rows = [(n, *(f'{totals[n][one]:,}' for one in columns)) for n in names if n in totals]
        return Table((unit, *columns), rows)


def _compare(name: str, old: RecordedImage, new: RecordedImage) -> ChangedImage | None:
    if old is _NO_IMAGE:
        return ChangedImage(name, new.split, 'added')
    if new is _NO_IMAGE:
        return ChangedImage(name, old.split, 'removed')
    if (old.mask, _count_labels(old)) == (new.mask, _count_labels(new)):
        return None
    is_emptied = _has_labels(old) and not _has_labels(new)
    return ChangedImage(name, new.split, 'emptied' if is_emptied else 'changed')


def _count_labels(image: RecordedImage) -> dict[str, Counter[int]]:
    return {name: Counter(checksums) for name, checksums in image.labels.items()}


def _has_labels(image: RecordedImage) -> bool:
    """Return False for no object, and for a mask of one class, whatever that is called."""
    if image.mask is not None:
        return len(image.labels) > 1
    return not all(map(is_background, image.labels))
