"""What the formats with the labels of many images in one file have in common."""

from __future__ import annotations

from collections import Counter
from contextlib import contextmanager
from typing import Callable, Iterable, Iterator, NamedTuple, Sequence, Tuple

from mmlabelcheck.core.errors import CannotRun, describe
from mmlabelcheck.core.exports import Export, Item, NamedClasses, Shape
from mmlabelcheck.core.sources import Split
from mmlabelcheck.core.words import plural
from mmlabelcheck.formats.common.export_folder import ExportFolder, left_out, size_of
from mmlabelcheck.formats.common.limits import memory_for
from mmlabelcheck.formats.common.per_image import list_unlabelled, order_names, refuse_twins

Size = Tuple[int, int]  # width and height


class Entry(NamedTuple):
    """What a file says about one image."""

    file: str
    names: Sequence[str]  # The image may have any of these. The likeliest comes first.
    # It is given the image's size. For a label that has no area, it yields the kind of that label.
    read_shapes: Callable[[Size], Iterable[Shape | str]]
    split: Split | None = None


@contextmanager
def naming_faults(place: str) -> Iterator[None]:
    """Any value can stand anywhere in a user's file, and decoders raise all kinds of errors."""
    try:
        yield
    except CannotRun:
        raise
    except Exception as error:
        raise CannotRun(f'cannot read {place}: {describe(error)}') from None


def collect_entries(
    folder: ExportFolder, name: str, entries: Iterable[Entry], listed: Sequence[str] = ()
) -> Export | None:
    """``listed`` are the class names in the order that the tool has them."""
    labelled: dict[str, tuple[str, Item]] = {}
    lost: dict[str, None] = {}
    skipped: Counter[str] = Counter()
    for entry in entries:
        image = next(filter(None, (folder.image_for(n, entry.file) for n in entry.names)), None)
        if image is None:
            lost[entry.names[0]] = None
            continue
        size = size_of(image)
        place = f'the labels of {entry.names[0]} in {entry.file}'
        with naming_faults(place), memory_for(size[0] * size[1]):
            found = list(entry.read_shapes(size))
        split = entry.split or folder.split_of(entry.file, True) or folder.split_of(image)
        item = Item(image, split, shapes=[s for s in found if isinstance(s, Shape)], size=size)
        if image not in labelled:
            labelled[image] = entry.file, item
            skipped.update(kind for kind in found if isinstance(kind, str))
        elif labelled[image][1].shapes != item.shapes:  # A tool may save the same labels twice.
            refuse_twins([labelled[image], (entry.file, item)])
            raise CannotRun(f'{entry.file} has {entry.names[0]} twice, with different labels')
    if not labelled and not lost:
        return None
    items = [item for _, item in labelled.values()]
    notes = [
        *left_out('image', 'that the folder lacks', list(lost)),
        *left_out('image', 'without labels', list_unlabelled(folder, items)),
        *(f'left out {plural(count, kind)} without an area' for kind, count in skipped.items()),
    ]
    return Export(name, items, order_names(items, NamedClasses(listed)), notes=notes)
