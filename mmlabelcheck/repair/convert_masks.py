"""Write masks anew as 8-bit PNG files of class ids."""

from __future__ import annotations

import colorsys
import io
import os
import threading
from collections import Counter
from typing import Callable, Mapping, Sequence, cast

import numpy as np

from mmlabelcheck.model.census import MaskFile, rgba
from mmlabelcheck.model.errors import CannotRun
from mmlabelcheck.model.recipes import Colour, MaskRecipe, Stored, spelled, spelled_mapping
from mmlabelcheck.model.words import listed, plural
from mmlabelcheck.repair.output import PARTIAL, holds, write_atomically
from mmlabelcheck.scan.limits import MOST_IMAGE_BYTES, memory_for, own_pixel_limit
from mmlabelcheck.scan.readers.masks import MOST_VALUES, as_values, decode, histogram
from mmlabelcheck.scan.storage import read_bytes
from mmlabelcheck.scan.workers import run_batches


def stored_as(value: float, channels: int, recipe: MaskRecipe) -> Stored:
    """What the recipe takes a pixel to hold."""
    if channels == 1:
        return value
    *colour, alpha = rgba(value)
    return alpha if recipe.alpha else colour_key(colour)


def _known(recipe: MaskRecipe) -> Mapping[Stored, int]:
    if recipe.mapping is None:
        return {value: value for value in [*range(recipe.num_classes or 256), recipe.ignore_index]}
    return {
        colour_key(stored) if isinstance(stored, tuple) else stored: label
        for stored, label in recipe.mapping.items()
    }


def new_ids(keys: Sequence[Stored], recipe: MaskRecipe) -> list[int | None]:
    """The id that each value gets. None for a stray that the recipe has no place for."""
    known = _known(recipe)
    found = [known.get(key) for key in keys]
    strays = [index for index, label in enumerate(found) if label is None]
    if recipe.stray == 'ignore':
        return [recipe.ignore_index if label is None else label for label in found]
    if recipe.stray == 'nearest' and strays:
        # Void is no class to be near to, unless a mapping names it.
        classes = [k for k in known if recipe.mapping is not None or k != recipe.ignore_index]
        points, labels = np.array([_point(k) for k in classes]), [known[k] for k in classes]
        for index in strays:
            found[index] = labels[((points - _point(keys[index])) ** 2).sum(1).argmin()]
    return found


def _point(key: Stored) -> np.ndarray:
    return np.broadcast_to(np.array(key, float), 3)


def colour_key(colour: Sequence[int]) -> Stored:
    """A colour with equal channels counts as its grey level."""
    return colour[0] if len(set(colour)) == 1 else cast(Colour, tuple(colour))


def parse_mapping(text: str) -> dict[Stored, int]:
    """From OLD=NEW,OLD=NEW, where OLD is a number or #rrggbb."""
    mapping: dict[Stored, int] = {}
    for pair in text.replace(',', ' ').split():
        old, _, new = pair.partition('=')
        try:
            if old.startswith('#') and len(old) == 7:
                key = colour_key(tuple(bytes.fromhex(old[1:])))
            else:
                key = float(old) if '.' in old else int(old)
            label = int(new)
        except ValueError:
            raise CannotRun(
                f"--map takes pairs such as 255=1 or '#ff0000=2', not {pair!r}"
            ) from None
        if not 0 <= label <= 255 or mapping.setdefault(key, label) != label:
            raise CannotRun(f'--map {pair}: each value needs one id, within 0..255')
    return mapping


def key_counts(
    files: Mapping[str, MaskFile], recipe: MaskRecipe
) -> tuple[Counter[Stored], dict[Stored, str]]:
    """Pixels per stored value or colour, and the first file that holds each."""
    counts: Counter[Stored] = Counter()
    first: dict[Stored, str] = {}
    for path, file in files.items():
        for value, count in file.counts.items():
            key = stored_as(value, file.channels, recipe)
            counts[key] += count
            first.setdefault(key, path)
    return counts, first


def proposal(counts: Counter[Stored]) -> str:
    """A mapping to start from: the commonest colour as 0."""
    ranked = [key for key, _ in counts.most_common(32)]
    ranked[1:] = sorted(ranked[1:], key=lambda key: tuple(_point(key)), reverse=True)
    return spelled_mapping({key: label for label, key in enumerate(ranked)})


def unmapped(keys: Sequence[Stored], first: Mapping[Stored, str]) -> CannotRun:
    examples = listed((f'{spelled(key)} in {first[key]}' for key in keys), 5)
    noun = 'colour' if isinstance(keys[0], tuple) else 'value'
    return CannotRun(
        f'{plural(len(keys), noun)} without an id: {examples}. '
        'Extend --map, or say where strays go with --stray nearest or --stray ignore.'
    )


def destinations(paths: Sequence[str], source: str, destination: str) -> dict[str, str]:
    if os.path.isfile(source):
        return {source: destination}
    targets: dict[str, str] = {}
    for path in paths:
        name = os.path.splitext(os.path.relpath(path, source))[0] + '.png'
        other = targets.setdefault(os.path.join(destination, name), path)
        if other != path:
            raise CannotRun(
                f'{other} and {path} would both become {name}; choose one with --suffix'
            )
    return {path: target for target, path in targets.items()}


def _palette(recipe: MaskRecipe) -> list[int]:
    made = [colorsys.hsv_to_rgb(label * 0.618 % 1, 0.75, 240) for label in range(256)]
    colours = {**dict(enumerate(made)), 0: (0, 0, 0), recipe.ignore_index: (255, 255, 255)}
    colours.update({new: old for old, new in _known(recipe).items() if isinstance(old, tuple)})
    return [int(part) for label in range(256) for part in colours[label]]


def converted(path: str, recipe: MaskRecipe) -> bytes:
    from PIL import Image

    array = np.atleast_2d(decode(read_bytes(path, None, MOST_IMAGE_BYTES), 'pillow'))
    channels = array.shape[2] if array.ndim > 2 else 1
    values, _ = histogram(array)
    keys = [stored_as(value, channels, recipe) for value in values.tolist()]
    labels = new_ids(keys, recipe)
    if lost := [key for key, label in zip(keys, labels) if label is None]:
        raise unmapped(lost, dict.fromkeys(lost, path))
    table, ids = np.array(labels, np.uint8), np.empty(array.shape[:2], np.uint8)
    rows = max(1, MOST_VALUES**2 // array.shape[1])
    for top in range(0, len(ids), rows):
        places = np.searchsorted(values, as_values(array[top : top + rows]))
        ids[top : top + rows] = table[places.clip(max=len(table) - 1)]
    image, file = Image.fromarray(ids), io.BytesIO()
    if not recipe.grey:
        image.putpalette(_palette(recipe))
    image.save(file, 'PNG')
    return file.getvalue()


def write_masks(
    targets: Mapping[str, str],
    files: Mapping[str, MaskFile],
    recipe: MaskRecipe,
    workers: int,
    force: bool,
    progress: Callable[[int, int], None],
) -> None:
    """A file that an interrupted run has finished is recognised by its content, and kept."""
    done: list[str] = []

    def work(path: str, stop: threading.Event) -> None:
        with memory_for(files[path].width * files[path].height):
            data, target = converted(path, recipe), targets[path]
        if not os.path.exists(target) or (force and not holds(target, data)):
            write_atomically(target, data)
        elif not holds(target, data):
            raise CannotRun(f'{target} exists with other content; --force replaces it')
        done.append(path)

    for folder in {os.path.dirname(target) or '.' for target in targets.values()}:
        for name in os.listdir(folder) if os.path.isdir(folder) else ():
            if name.endswith(PARTIAL):
                os.remove(os.path.join(folder, name))
    with own_pixel_limit():
        run_batches(list(targets), work, workers, lambda: progress(len(done), len(targets)))
