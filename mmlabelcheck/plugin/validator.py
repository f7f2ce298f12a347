"""The checks on one sample of a running job, for the transform and the hook alike."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Callable, Iterator, Literal, NamedTuple

import numpy as np

from mmlabelcheck.core.report import ERROR, Finding, Sample
from mmlabelcheck.core.scan_results import value_counts
from mmlabelcheck.core.words import label_range, listed, plural, spans
from mmlabelcheck.formats.masks.png import are_all_valid
from mmlabelcheck.formats.masks.reader import read_mask
from mmlabelcheck.hosts.openmmlab.runtime.sample_labels import SampleLabels
from mmlabelcheck.labels.allowed_labels import AllowedLabels
from mmlabelcheck.labels.box_faults import FAULT_WORDS, box_faults
from mmlabelcheck.labels.expected import Expected
from mmlabelcheck.labels.values import likely_cause, trained_value
from mmlabelcheck.rules.boxes.geometry import BOXES_INVALID
from mmlabelcheck.rules.masks.channels import COLOUR_MASKS
from mmlabelcheck.rules.masks.out_of_range import LABEL_OUT_OF_RANGE
from mmlabelcheck.rules.rule import Rule

_SHOWN = 6


class SampleFault(NamedTuple):
    """A fault of one sample. Its finding is made on request, since that reads the mask again."""

    path: str
    part: Literal['channels', 'pixels', 'boxes']
    finding: Callable[[], Finding]
    boxes: np.ndarray | None = None  # true for each faulty one


def validate(sample: SampleLabels, expected: Expected) -> Iterator[SampleFault]:
    if sample.mask is not None:
        yield from _validate_mask(sample.mask_path, sample.mask, expected)
    if sample.labels is not None:
        yield from _validate_boxes(sample, sample.labels, expected)


def has_channels(mask: np.ndarray) -> bool:
    return mask.ndim == 3 and mask.shape[2] in (2, 3, 4) and mask.dtype.kind != 'f'


def _validate_mask(path: str, mask: np.ndarray, expected: Expected) -> Iterator[SampleFault]:
    allowed = expected.pixels
    if expected.one_channel and has_channels(mask):
        yield SampleFault(path, 'channels', partial(_channels, path, mask.shape[2]))
    elif allowed and not are_all_valid(mask, allowed.classes, allowed.ignores):
        yield SampleFault(path, 'pixels', partial(_pixels, path, mask, allowed, expected))


def _validate_boxes(
    sample: SampleLabels, labels: np.ndarray, expected: Expected
) -> Iterator[SampleFault]:
    path, boxes, allowed = sample.path, sample.boxes, expected.labels
    in_use = np.ones(len(labels), bool) if sample.ignored is None else ~sample.ignored.astype(bool)
    if allowed and not sample.from_text and (bad := in_use & allowed.faulty(labels)).any():
        yield SampleFault(path, 'boxes', partial(_labels, path, labels[bad], allowed), bad)
    if expected.refused_boxes and boxes is not None and len(boxes) == len(labels):
        faults = box_faults(boxes, expected.image_size)
        if faults.any() and (bad := in_use & np.isin(faults, list(expected.refused_boxes))).any():
            finding = partial(_boxes, path, boxes[bad], faults[bad], expected.augmented)
            yield SampleFault(path, 'boxes', finding, bad)


def _found(rule: Rule, path: str, detail: str, *notes: str) -> Finding:
    path = path or 'a sample'
    finding = rule.found(ERROR, f'{path}: {detail}', samples=[Sample(path, detail)])
    return replace(finding, notes=notes)


def _allowed_text(allowed: AllowedLabels) -> str:
    count = allowed.classes
    text = f'allowed: {label_range(count)} ({plural(count, "class")}, {allowed.origin})'
    return f'{text}, and the ignore value {listed(allowed.ignores)}' if allowed.ignores else text


def _channels(path: str, channels: int) -> Finding:
    return _found(
        COLOUR_MASKS,
        path,
        f'the mask has {channels} channels, where the loss needs one class id per pixel',
        "likely cause: a colour (RGB) mask, or a palette mask read with imdecode_backend='cv2'",
    )


def _pixels(path: str, mask: np.ndarray, allowed: AllowedLabels, expected: Expected) -> Finding:
    counts, mapping = value_counts(mask), expected.mapping
    bad = [label for label in counts if label not in allowed]
    # The loader has cast and mapped the values, so only the file can say what it holds.
    file = read_mask(path, 'pillow', expected.storage)
    stored = file.counts if file.channels == 1 else {}
    notes = []
    for label in bad[:_SHOWN]:
        if origins := [value for value in stored if trained_value(value, mapping) == label]:
            origin = f'stored as {spans(origins)}'
        else:
            origin = 'made by the pipeline' if stored else 'found'
        notes.append(f'{origin}, trained as {label}: {plural(counts[label], "pixel")}')
    if len(bad) > _SHOWN:
        notes.append(f'and {plural(len(bad) - _SHOWN, "other value")}')
    notes.append(_allowed_text(allowed))
    if mapping.reduce_zero:
        notes[-1] += ', after reduce_zero_label=True'
    cause = likely_cause(counts, allowed.classes, allowed.ignores, mapping.reduce_zero)
    if file.lossy:
        cause = 'the mask is a JPEG file, and lossy compression invents values'
    elif any(not 0 <= value <= 255 and trained_value(value, mapping) in bad for value in stored):
        cause = "values beyond 0..255 wrap around in the loader's cast to uint8"
    elif mapping.reduce_zero and bad == [mapping.void]:
        cause = f'reduce_zero_label=True turns 0 into {mapping.void}, which the heads do not ignore'
    elif bad == [allowed.classes] and 0 not in counts and not mapping.reduce_zero:
        cause += '; set reduce_zero_label=True on the dataset'
    detail = f'the label {spans(bad, _SHOWN)} is out of range'
    return _found(LABEL_OUT_OF_RANGE, path, detail, *notes, f'likely cause: {cause}')


def _labels(path: str, labels: np.ndarray, allowed: AllowedLabels) -> Finding:
    counts = value_counts(labels)
    found = listed(f'{label} ({plural(count, "box")})' for label, count in counts.items())
    cause = 'the class list or num_classes is too short, or a category is listed twice'
    if list(counts) == [allowed.classes]:
        cause = f'the ids start at 1, or {cause}'
    detail = f'the label {found} is out of range'
    return _found(
        LABEL_OUT_OF_RANGE, path, detail, _allowed_text(allowed), f'likely cause: {cause}'
    )


def _boxes(path: str, boxes: np.ndarray, faults: np.ndarray, augmented: bool) -> Finding:
    notes = [
        f'[{", ".join(f"{number:g}" for number in box)}] (x1, y1, x2, y2) is {FAULT_WORDS[fault]}'
        for box, fault in zip(boxes[:_SHOWN], faults)
    ]
    cause = 'the annotation is wrong'
    if augmented:
        cause = (
            'an augmentation clipped or emptied it, so add FilterAnnotations before this check; '
            f'or {cause}'
        )
    detail = f'{plural(len(boxes), "box")} cannot be trained on'
    return _found(BOXES_INVALID, path, detail, *notes, f'likely cause: {cause}')
