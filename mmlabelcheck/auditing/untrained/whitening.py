"""Reduce the features to their main components."""

from __future__ import annotations

import numpy as np

_COMPONENTS = 384


class Whitening:
    """A principal component analysis, after which each component has a variance of 1."""

    def __init__(self, cells: np.ndarray) -> None:
        """``cells`` has a row of features for each of some thousand cells."""
        self._mean, spread = cells.mean(0), cells.std(0) + 1e-6
        standard = (cells - self._mean) / spread
        variances, axes = np.linalg.eigh(standard.T @ standard / len(cells))
        self.variances = variances[::-1][:_COMPONENTS].clip(0) + 1e-3
        self._matrix = axes[:, ::-1][:, :_COMPONENTS] / np.sqrt(self.variances) / spread[:, None]

    def apply(self, features: np.ndarray) -> np.ndarray:
        flat = (features - self._mean).reshape(-1, len(self._mean)) @ self._matrix
        return np.asarray(flat.reshape(*features.shape[:-1], -1), np.float32)
