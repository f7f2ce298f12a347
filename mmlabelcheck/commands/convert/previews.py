"""Pictures of restored masks: as stored, as written, and which pixels were guessed."""

from __future__ import annotations

import os
from dataclasses import replace
from typing import TYPE_CHECKING, Mapping

import numpy as np

from mmlabelcheck.commands.convert.masks import (
    ConvertedMask,
    convert_mask,
    encode_image,
    make_mask_image,
)
from mmlabelcheck.core.recipes import MaskRecipe
from mmlabelcheck.formats.common.limits import own_pixel_limit
from mmlabelcheck.formats.common.output import write_draft_file
from mmlabelcheck.formats.masks.reader import pack_channels
from mmlabelcheck.formats.masks.stored import StoredMask

if TYPE_CHECKING:
    from PIL.Image import Image

_PICTURES = 4
_WIDEST_VIEW = 640  # of a larger mask, only the part with the most guesses is shown
_GAP = 8
_GUESSED = (255, 0, 80)


def write_previews(guessed: Mapping[str, int], recipe: MaskRecipe, folder: str) -> None:
    """Write a picture for each of the masks with the most guessed pixels."""
    worst = sorted(guessed, key=lambda path: (-guessed[path], path))[:_PICTURES]
    for number, path in enumerate(filter(guessed.__getitem__, worst), 1):
        with own_pixel_limit():
            data = encode_image(_side_by_side(convert_mask(path, recipe), recipe))
        stem = os.path.splitext(os.path.basename(path))[0]
        write_draft_file(os.path.join(folder, f'{number}_{stem[:200]}.png'), data)


def _side_by_side(mask: ConvertedMask, recipe: MaskRecipe) -> Image:
    from PIL.Image import fromarray

    view = _busiest(mask.guessed.sum(1)), _busiest(mask.guessed.sum(0))
    after = np.asarray(make_mask_image(mask.ids[view], replace(recipe, grey=False)).convert('RGB'))
    marked = after // 3
    marked[mask.guessed[view]] = _GUESSED
    gap = np.full((len(after), _GAP, 3), 128, np.uint8)
    return fromarray(np.hstack([_visible(mask.stored, view, recipe), gap, after, gap, marked]))


def _busiest(counts: np.ndarray) -> slice:
    totals = np.r_[0, np.cumsum(counts)]
    length = min(_WIDEST_VIEW, len(counts))
    start = int(np.argmax(totals[length:] - totals[:-length]))
    return slice(start, start + length)


def _visible(mask: StoredMask, view: tuple[slice, slice], recipe: MaskRecipe) -> np.ndarray:
    """As red, green and blue. Grey levels are stretched, since ids would all look black."""
    part = mask.array[view]
    if mask.palette:
        return np.array(list(mask.palette.values()), np.uint8)[part.astype(np.uint8)]
    if part.ndim == 3 and part.shape[2] > 2 and not recipe.alpha:
        return part[..., :3]
    if part.ndim == 3:
        part = part[..., -1 if recipe.alpha else 0]
    grey = pack_channels(part).astype(float)
    grey = (grey - grey.min()) * 255 / (np.ptp(grey) or 1)
    return np.dstack([grey.astype(np.uint8)] * 3)
