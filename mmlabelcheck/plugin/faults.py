"""Range checks on one sample, and the words for what they find."""

from __future__ import annotations

from typing import Any, Collection, NamedTuple

import numpy as np

from mmlabelcheck.effects.values import likely_cause, trained_value
from mmlabelcheck.model.census import whole
from mmlabelcheck.model.sources import ValueMap
from mmlabelcheck.model.words import label_range, listed, plural, printable, spans
from mmlabelcheck.scan.readers.masks import read_mask

_SHOWN = 6


class Allowed(NamedTuple):
    classes: int
    ignores: Collection[int] = ()
    origin: str = ''

    def __str__(self) -> str:
        ignored = f', and the ignore value {listed(self.ignores)}' if self.ignores else ''
        return (
            f'{label_range(self.classes)} ({plural(self.classes, "class")}, {self.origin}){ignored}'
        )

    def faulty(self, labels: np.ndarray) -> np.ndarray:
        valid = (labels >= 0) & (labels < self.classes)
        return ~(valid | np.isin(labels, list(self.ignores)))


def _message(path: str, headline: str, *details: str) -> str:
    return '\n  '.join(map(printable, [f'{path or "a sample"}: {headline}', *details]))


def mask_fault(
    path: str, mask: np.ndarray, allowed: Allowed, mapping: ValueMap, storage: Any = None
) -> str:
    values, counts = np.unique(mask, return_counts=True)
    labels = {whole(float(value)): int(count) for value, count in zip(values, counts)}
    bad = [label for label, wrong in zip(labels, allowed.faulty(values)) if wrong]
    # The loader has cast and mapped the values, so only the file can say what it holds.
    file = read_mask(path, 'pillow', storage)
    stored = file.counts if file.channels == 1 else {}
    rows = []
    for label in bad[:_SHOWN]:
        origins = [value for value in stored if trained_value(value, mapping) == label]
        origin = f'stored as {spans(origins)}' if origins else 'made by the pipeline'
        origin = origin if stored else 'found'
        rows.append(f'{origin}, trained as {label}: {plural(labels[label], "pixel")}')
    if len(bad) > _SHOWN:
        rows.append(f'and {plural(len(bad) - _SHOWN, "other value")}')
    cause = likely_cause(labels, allowed.classes, allowed.ignores, mapping.reduce_zero)
    if file.lossy:
        cause = 'the mask is a JPEG file, and lossy compression invents values'
    elif any(not 0 <= value <= 255 and trained_value(value, mapping) in bad for value in stored):
        cause = "values beyond 0..255 wrap around in the loader's cast to uint8"
    elif mapping.reduce_zero and bad == [mapping.void]:
        cause = f'reduce_zero_label=True turns 0 into {mapping.void}, which the heads do not ignore'
    elif bad == [allowed.classes] and 0 not in labels and not mapping.reduce_zero:
        cause += '; set reduce_zero_label=True on the dataset'
    return _message(
        path,
        f'the label {spans(bad, _SHOWN)} is out of range',
        *rows,
        f'allowed: {allowed}' + ', after reduce_zero_label=True' * mapping.reduce_zero,
        f'likely cause: {cause}',
    )


def colour_fault(path: str, channels: int) -> str:
    return _message(
        path,
        f'the mask has {channels} channels, where the loss needs one class id per pixel',
        "likely cause: a colour (RGB) mask, or a palette mask read with imdecode_backend='cv2'",
    )


def label_fault(path: str, labels: np.ndarray, allowed: Allowed) -> str:
    values, counts = np.unique(labels, return_counts=True)
    found = listed(f'{value} ({plural(int(n), "box")})' for value, n in zip(values, counts))
    cause = 'the class list or num_classes is too short, or a category is listed twice'
    if values.tolist() == [allowed.classes]:
        cause = f'the ids start at 1, or {cause}'
    return _message(
        path, f'the label {found} is out of range', f'allowed: {allowed}', f'likely cause: {cause}'
    )


def box_faults(boxes: np.ndarray, shape: tuple[int, ...] | None, sized: bool) -> np.ndarray:
    """Each box's fault, or ''. Without ``sized``, a later step removes the empty ones."""
    faults = np.full(len(boxes), '', object)
    with np.errstate(invalid='ignore'):
        sides = boxes[:, 2:] - boxes[:, :2]
    if shape and sized:
        beyond = (boxes[:, :2] >= (shape[1], shape[0])) | (boxes[:, 2:] <= 0)
        faults[beyond.any(1)] = 'outside the image'
    if sized:
        faults[(sides == 0).any(1)] = 'empty'
        faults[(sides < 0).any(1)] = 'inverted'
    faults[~np.isfinite(boxes).all(1)] = 'not finite'
    return faults


def box_fault(path: str, boxes: np.ndarray, faults: np.ndarray, augmented: bool) -> str:
    rows = [
        f'[{", ".join(f"{number:g}" for number in box)}] (x1, y1, x2, y2) is {fault}'
        for box, fault in zip(boxes[:_SHOWN], faults)
    ]
    cause = 'the annotation is wrong'
    if augmented:
        cause = (
            'an augmentation clipped or emptied it, so add FilterAnnotations before this check; '
            f'or {cause}'
        )
    headline = f'{plural(len(boxes), "box")} cannot be trained on'
    return _message(path, headline, *rows, f'likely cause: {cause}')
