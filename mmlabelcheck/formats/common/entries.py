"""From what label files say about each image to an export.

A reader only makes entries. This module finds their images, compares the sizes, and counts all that
is not used.
"""

from __future__ import annotations

from collections import defaultdict
from contextlib import contextmanager, suppress
from typing import Callable, Iterable, Iterator, NamedTuple, Optional, Sequence, Tuple

from mmlabelcheck.core.errors import CannotRun, OpenChoice, describe
from mmlabelcheck.core.exports import Export, Item, NamedClasses, Painting, Shape
from mmlabelcheck.core.sources import Split
from mmlabelcheck.core.words import brief, plural
from mmlabelcheck.formats.common.export_folder import ExportFolder, left_out, size_of, stem_of
from mmlabelcheck.formats.common.items import drop_rivals, list_unlabelled, order_names
from mmlabelcheck.formats.common.limits import memory_for
from mmlabelcheck.formats.common.shapes import scale_shape

Size = Tuple[int, int]  # width and height


class Skipped(NamedTuple):
    """A label that becomes no shape."""

    kind: str
    is_understood: bool = True  # Such a label has no area, as a point has none.
    why: str = ''  # It replaces the usual reason.


class Entry(NamedTuple):
    """What a file says about one image."""

    file: str
    names: Sequence[str]  # The image may have any of these. The likeliest comes first.
    # It is given the size of the image, and yields the labels in the order of the tool.
    read_shapes: Callable[[Size], Iterable[Shape | Skipped]]
    split: Split | None = None
    drawn_on: Size = (0, 0)  # It is 0 where the file does not say.
    is_relative: bool = False  # Its positions are shares of the image, so they suit any scale.


ReadEntry = Callable[[str], Optional[Entry]]  # It returns None for a file of another format.


@contextmanager
def naming_faults(place: str) -> Iterator[None]:
    """Any value can stand anywhere in a user's file, and decoders raise all kinds of errors."""
    try:
        yield
    except CannotRun:
        raise
    except Exception as error:
        raise CannotRun(f'cannot read {place}: {describe(error)}') from None


def require_name(value: object) -> str:
    """Return the name of a class. Anything else that stands in its place is refused."""
    if type(value) not in (str, int) or not str(value).strip():
        raise ValueError(f'an object has {brief(value)} where the name of its class belongs')
    return str(value)


def read_named_region(
    names: Sequence[str], read: Callable[[str], Shape | Skipped]
) -> Iterator[Shape | Skipped]:
    """Yield a region under the first of its classes, and count what is not used."""
    yield read(names[0]) if names else Skipped('unnamed region', is_understood=False)
    for _ in names[1:]:
        yield Skipped('class name', False, 'after the first that a region has')


def read_size(width: object, height: object) -> Size:
    """Return the size that a file records, or (0, 0) if it has none."""
    with suppress(ValueError, OverflowError):
        sides = round(float(str(width))), round(float(str(height)))
        if all(0 < side < 2**31 for side in sides):
            return sides
    return 0, 0


def list_own_entries(
    folder: ExportFolder, paths: Iterable[str], read: ReadEntry
) -> Iterator[Entry]:
    """Read a format with a file for each image. A file without an image may be something else."""
    for path in paths:
        try:
            with naming_faults(path):
                entry = read(path)
        except CannotRun:
            if folder.image_of(path):
                raise
            continue
        if entry:
            yield entry


def collect_entries(
    folder: ExportFolder,
    name: str,
    entries: Iterable[Entry],
    listed: Callable[[], Sequence[str]] = tuple,
    painting: Painting | None = None,
) -> Export | None:
    """``listed`` gives the class names in the order that the tool has them."""
    collector = _Collector(folder)
    for entry in entries:
        collector.add(entry)
    if collector.resized and not folder.answers.other_size:
        raise _ask_about_sizes(collector.resized)
    if not (collector.items or collector.lost or collector.resized):
        return None
    items, rivals = drop_rivals(collector.items)
    classes = order_names(items, NamedClasses(listed()))
    notes = [*collector.describe(), *rivals]
    return Export(name, items, classes, notes=notes, painting=painting or Painting())


class _Collector:
    """Turns entries into items, and keeps an account of the rest."""

    def __init__(self, folder: ExportFolder) -> None:
        self.folder = folder
        self.items: list[Item] = []
        self.lost: dict[str, None] = {}  # the names of the images that the folder lacks
        self.resized: dict[str, str] = {}  # Each image has a sentence on its two sizes.
        self._skipped: dict[Skipped, list[str]] = defaultdict(list)  # Each has its images.

    def add(self, entry: Entry) -> None:
        folder = self.folder
        image = folder.find_image(entry.names, entry.file)
        if image is None:
            self.lost[entry.names[0]] = None
            return
        size = size_of(image)
        canvas = self._choose_canvas(entry, size)
        if canvas is None:
            sizes = '{} x {} pixels, but its image has {} x {}'.format(*entry.drawn_on, *size)
            self.resized[image] = f'{entry.names[0]} in {entry.file} was drawn on {sizes}'
            return
        place = f'the labels of {entry.names[0]} in {entry.file}'
        shapes = []
        with naming_faults(place), memory_for(max(size[0] * size[1], canvas[0] * canvas[1])):
            for found in entry.read_shapes(canvas):
                if isinstance(found, Skipped):
                    self._skipped[found].append(image)
                else:
                    shapes.append(found if canvas == size else scale_shape(found, canvas, size))
        # A file such as train.json names a split, and one that is named after its image does not.
        is_for_all = not stem_of(entry.file).startswith(stem_of(image))
        split = entry.split or folder.split_of(entry.file, is_for_all) or folder.split_of(image)
        self.items.append(Item(image, split, '', shapes, size, entry.file))

    def _choose_canvas(self, entry: Entry, size: Size) -> Size | None:
        """Return the size to which the positions refer, or None if that is not known."""
        answer, (width, height) = self.folder.answers.other_size, entry.drawn_on
        if not width or entry.drawn_on == size or answer == 'keep':
            return size
        is_turned = (width - height) * (size[0] - size[1]) < 0
        return (
            entry.drawn_on if (entry.is_relative or answer == 'scale') and not is_turned else None
        )

    def describe(self) -> list[str]:
        unlabelled = set(list_unlabelled(self.folder, self.items)) - set(self.resized)
        notes = [
            *left_out('image', 'that the folder lacks', list(self.lost)),
            *left_out('image', 'without labels', sorted(unlabelled)),
            *left_out('image', 'whose labels were drawn on another size', list(self.resized)),
        ]
        for (kind, is_understood, reason), images in self._skipped.items():
            why = reason or ('without an area' if is_understood else 'that cannot be read')
            notes += left_out(kind, why, images, asks=not is_understood)
        return notes


def _ask_about_sizes(resized: dict[str, str]) -> OpenChoice:
    question = next(iter(resized.values()))
    if len(resized) > 1:
        question += f'. The sizes differ for {plural(len(resized), "image")}'
    answers = [
        ('scale', 'the labels were drawn on a resized copy; those on a turned copy are left out'),
        ('keep', 'the labels fit the images, and only the recorded size is wrong'),
        ('skip', 'leave out these images'),
    ]
    return OpenChoice(question, [(['--other-size', word], text) for word, text in answers])
