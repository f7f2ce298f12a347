"""Cityscapes' label ids, which several trainers hard-wire."""

from __future__ import annotations

_TRAINED = (7, 8, 11, 12, 13, 17, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 31, 32, 33)


def train_ids(void: int = 255) -> dict[int, int]:
    """Label id -> train id, for the ids 0..33."""
    return {label: _TRAINED.index(label) if label in _TRAINED else void for label in range(34)}
