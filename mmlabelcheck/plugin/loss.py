"""A cross-entropy loss whose class weights survive ignored pixels."""

from __future__ import annotations

import torch
from mmseg.models.losses import CrossEntropyLoss


class WeightedCrossEntropyLoss(CrossEntropyLoss):
    """MMSegmentation's ``CrossEntropyLoss``, with PyTorch's weighted mean.

    The stock class looks up a weight for every label to find the mean's divisor, and so fails on
    the ignore value. A batch that is all ignored gives 0, where PyTorch gives NaN.
    """

    def forward(
        self,
        cls_score: torch.Tensor,
        label: torch.Tensor,
        weight: torch.Tensor | None = None,
        avg_factor: torch.Tensor | float | None = None,
        reduction_override: str | None = None,
        ignore_index: int = -100,
        **kwargs: object,
    ) -> torch.Tensor:
        softmax = not (self.use_sigmoid or self.use_mask)
        mean = (reduction_override or self.reduction) == 'mean'
        if softmax and mean and self.class_weight is not None and avg_factor is None:
            # In float32, because the sum over a batch overflows half precision.
            weights = label.new_tensor(self.class_weight, dtype=torch.float32)
            counted = label != ignore_index
            avg_factor = (weights[label * counted] * counted).sum()
        return super().forward(
            cls_score, label, weight, avg_factor, reduction_override, ignore_index, **kwargs
        )
