"""A small network that predicts the classes of the 3 x 3 parts of each cell."""

from __future__ import annotations

from typing import Sequence

import numpy as np
import torch
from torch.nn import functional

from mmlabelcheck.auditing.predictions import UNLABELLED
from mmlabelcheck.auditing.untrained.folds import FOLDS

PARTS = 3
_ROWS = 50_000  # It learns from so many cells.
_HIDDEN, _STEPS, _BATCH, _RATE, _DECAY = 128, 400, 512, 3e-3, 0.05
_BALANCE = 0.3  # A class that is 10 times as rare in an image is drawn twice as often.
_EMPHASIS = 0.25  # The strong components get back this power of their variance.


class MaskHead:
    """It is given some images, is then fitted, and predicts each fold from the other folds."""

    def __init__(self, classes: int, variances: np.ndarray, images: int) -> None:
        self._classes, self._random = classes, np.random.default_rng(0)
        emphasis = variances**_EMPHASIS
        self._emphasis = (emphasis / np.sqrt(np.mean(emphasis**2))).astype(np.float32)
        self._per_image = _ROWS // images
        self._rows: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []
        self._networks: list[_Network] = []

    def add(self, features: np.ndarray, labels: np.ndarray, fold: int) -> None:
        """``labels`` is a mask with PARTS x PARTS pixels for each cell of the ``features``."""
        rows, columns, channels = features.shape
        parts = labels.reshape(rows, PARTS, columns, PARTS).swapaxes(1, 2).reshape(-1, PARTS**2)
        counts = np.bincount(parts[parts != UNLABELLED], minlength=self._classes)
        weights = (np.maximum(counts, 1)[parts] ** -_BALANCE * (parts != UNLABELLED)).sum(1)
        if weights.any():
            drawn = self._random.choice(len(parts), self._per_image, p=weights / weights.sum())
            cells = features.reshape(-1, channels)[drawn] * self._emphasis
            self._rows.append((cells.astype(np.float16), parts[drawn], np.full(len(drawn), fold)))

    def fit(self) -> None:
        cells, parts, folds = (torch.from_numpy(np.concatenate(one)) for one in zip(*self._rows))
        self._rows.clear()
        for fold in range(FOLDS):
            network = _Network(cells.shape[1], self._classes * PARTS**2)
            network.fit(cells, parts.long(), torch.nonzero(folds != fold)[:, 0])
            self._networks.append(network)

    @torch.no_grad()
    def predict(self, features: np.ndarray, fold: int, shape: Sequence[int]) -> np.ndarray:
        """Return the probabilities (classes x height x width) at this height and width."""
        rows, columns, _ = features.shape
        logits = self._networks[fold].run(torch.from_numpy(features * self._emphasis))
        logits = logits.view(rows, columns, PARTS, PARTS, -1).permute(4, 0, 2, 1, 3)
        logits = logits.reshape(1, -1, rows * PARTS, columns * PARTS)
        resized = functional.interpolate(logits, tuple(shape), mode='bilinear')
        return np.asarray(resized[0].softmax(0).numpy())


class _Network:
    """One hidden layer beside a linear path. It leaves PyTorch's own generator alone."""

    def __init__(self, inputs: int, outputs: int) -> None:
        self._generator, self._inputs = torch.Generator().manual_seed(0), inputs
        first = torch.randn(inputs, _HIDDEN, generator=self._generator) / inputs**0.5
        shapes = (_HIDDEN,), (_HIDDEN, outputs), (inputs, outputs), (outputs,)
        self._weights = [one.requires_grad_() for one in (first, *map(torch.zeros, shapes))]

    def run(self, cells: torch.Tensor) -> torch.Tensor:
        first, first_bias, second, direct, bias = self._weights
        # The factors make each path learn at a like pace under one learning rate.
        hidden = torch.relu(cells @ first + first_bias) @ second / 4
        return hidden + cells @ direct * (2 / self._inputs**0.5) + 5 * bias

    @torch.enable_grad()
    def fit(self, cells: torch.Tensor, parts: torch.Tensor, allowed: torch.Tensor) -> None:
        optimiser = torch.optim.AdamW(self._weights, _RATE, weight_decay=_DECAY)
        for step in range(_STEPS if len(allowed) else 0):
            optimiser.param_groups[0]['lr'] = _RATE * min((step + 1) / 20, 1, 2 - 2 * step / _STEPS)
            batch = allowed[torch.randint(len(allowed), (_BATCH,), generator=self._generator)]
            logits = self.run(cells[batch].float()).view(_BATCH * PARTS**2, -1)
            optimiser.zero_grad()
            functional.cross_entropy(
                logits, parts[batch].ravel(), ignore_index=UNLABELLED
            ).backward()
            optimiser.step()
