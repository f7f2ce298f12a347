"""Write masks anew as 8-bit PNG files of class ids."""

from __future__ import annotations

import colorsys
import io
import os
import threading
from typing import TYPE_CHECKING, Mapping, NamedTuple, Sequence

import numpy as np

from mmlabelcheck.commands.convert.edges import restore_edges
from mmlabelcheck.commands.convert.mask_keys import keys_of
from mmlabelcheck.commands.convert.mask_survey import Survey, unmapped
from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.core.recipes import MaskRecipe, make_rgb
from mmlabelcheck.formats.common.limits import memory_for, own_pixel_limit
from mmlabelcheck.formats.common.output import write_draft_file
from mmlabelcheck.formats.masks.reader import histogram, pack_channels
from mmlabelcheck.formats.masks.regions import stored_value
from mmlabelcheck.formats.masks.stored import StoredMask, read_stored
from mmlabelcheck.scan.scanner import Progress
from mmlabelcheck.scan.workers import run_batches

if TYPE_CHECKING:
    from PIL.Image import Image

_STRIP = 2**20  # pixels looked up at once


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


def class_colour(label: int) -> Sequence[int]:
    """Black for 0. Neighbouring labels get hues that lie far apart."""
    colour = colorsys.hsv_to_rgb(label * 0.618 % 1, 0.75, 240 if label else 0)
    return [int(part) for part in colour]


def _palette(recipe: MaskRecipe) -> list[int]:
    colours: dict[int, Sequence[int]] = {label: class_colour(label) for label in range(256)}
    colours[recipe.ignore_index] = 255, 255, 255
    colours.update({new: old[:3] for old, new in recipe.known.items() if isinstance(old, tuple)})
    return [int(part) for label in range(256) for part in colours[label]]


class ConvertedMask(NamedTuple):
    """One mask before and after."""

    stored: StoredMask
    ids: np.ndarray
    guessed: np.ndarray  # the pixels whose own value did not give their id


def convert_mask(path: str, recipe: MaskRecipe) -> ConvertedMask:
    mask = read_stored(path)
    numbers, _ = histogram(mask.array)
    values = [stored_value(number, mask.array) for number in numbers.tolist()]
    keys = list(keys_of(mask, values, recipe).values())
    is_stray = np.array([key not in recipe.known for key in keys])
    if is_stray.any() and not recipe.stray:
        raise unmapped([keys[is_stray.argmax()]], dict.fromkeys(keys, path))
    codes = _positions(numbers, mask.array)
    table = np.array([recipe.known.get(key, recipe.ignore_index) for key in keys], np.uint8)
    ids = table[codes]
    if recipe.stray != 'nearest' or not is_stray.any():
        return ConvertedMask(mask, ids, np.zeros(ids.shape, bool))
    # A void value is no target for strays, but its own pixels stay as they are.
    kept = np.array([key in recipe.known and key not in recipe.targets for key in keys])[codes]
    points, levels = (np.array([make_rgb(k) for k in own], float) for own in (keys, recipe.targets))
    labels = np.array([recipe.known[key] for key in recipe.targets], np.uint8)
    guesses = np.where(kept, ids, labels[restore_edges(codes, points, levels, mask.lossy)])
    return ConvertedMask(mask, guesses, is_stray[codes] | (guesses != ids))


def _positions(numbers: np.ndarray, array: np.ndarray) -> np.ndarray:
    """Each pixel's place among the mask's sorted values."""
    codes = np.empty(array.shape[:2], np.min_scalar_type(len(numbers)))
    rows = max(1, _STRIP // array.shape[1])
    for top in range(0, len(codes), rows):
        codes[top : top + rows] = np.searchsorted(numbers, pack_channels(array[top : top + rows]))
    return codes


def make_mask_image(ids: np.ndarray, recipe: MaskRecipe) -> Image:
    from PIL.Image import fromarray

    image = fromarray(ids)
    if not recipe.grey:
        image.putpalette(_palette(recipe))
    return image


def encode_image(image: Image, file_format: str = 'PNG') -> bytes:
    file = io.BytesIO()
    image.save(file, file_format)
    return file.getvalue()


def write_masks(
    targets: Mapping[str, str],
    survey: Survey,
    recipe: MaskRecipe,
    workers: int,
    progress: Progress,
) -> dict[str, int]:
    """Returns how many pixels were guessed in each mask."""
    guessed: dict[str, int] = {}

    def work(path: str, stop: threading.Event) -> None:
        with memory_for(survey.areas[path]):
            mask, target = convert_mask(path, recipe), targets[path]
            data = encode_image(make_mask_image(mask.ids, recipe))
        write_draft_file(target, data)
        guessed[path] = int(np.count_nonzero(mask.guessed))

    with own_pixel_limit():
        run_batches(survey.paths, work, workers, lambda: progress(len(guessed), len(survey.paths)))
    return guessed
