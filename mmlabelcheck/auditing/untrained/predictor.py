"""Fit the heads on a sample of the training images, and predict any image with them."""

from __future__ import annotations

import math
from typing import Sequence

import numpy as np

from mmlabelcheck.auditing.predictions import Prediction
from mmlabelcheck.auditing.untrained.features import Features
from mmlabelcheck.auditing.untrained.images import LabelledData, LabelledImage
from mmlabelcheck.auditing.untrained.learners import MaskLearner, ObjectLearner
from mmlabelcheck.auditing.untrained.whitening import Whitening
from mmlabelcheck.core.sources import Split

_WHITENING_CELLS = 20_000


class FrozenPredictor:
    """A frozen backbone, with heads that are fitted on the ``sample``."""

    def __init__(
        self, data: LabelledData, sample: Sequence[LabelledImage], features: Features
    ) -> None:
        self._data, self._features = data, features
        self._whitening = Whitening(self._draw_cells(sample))
        classes, variances = len(self._data.names), self._whitening.variances
        self._learner: MaskLearner | ObjectLearner
        if sample[0].objects is None:
            self._learner = MaskLearner(classes, variances, len(sample))
        else:
            outlined = sum(any(image.outlines) for image in sample)
            self._learner = ObjectLearner(classes, variances, outlined)
        for image in sample:
            self._learner.add(image, self._load(image), self._features.get_grid(image))
        self._learner.fit()

    def _draw_cells(self, sample: Sequence[LabelledImage]) -> np.ndarray:
        generator, count = np.random.default_rng(0), math.ceil(_WHITENING_CELLS / len(sample))
        every = (self._features.load(image) for image in sample)
        return np.vstack([generator.choice(one.reshape(-1, one.shape[2]), count) for one in every])

    def _load(self, image: LabelledImage) -> np.ndarray:
        return self._whitening.apply(self._features.load(image))

    def get_names(self, split: Split) -> Sequence[str]:
        return self._data.names

    def predict(self, split: Split, position: int) -> Prediction:
        image = self._data.splits[split][position]
        return self._learner.predict(image, self._load(image), self._features.get_grid(image))
