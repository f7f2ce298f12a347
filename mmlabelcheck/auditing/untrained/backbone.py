"""DINOv2 in plain PyTorch, so that no library of models has to be installed."""

from __future__ import annotations

import re
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from mmlabelcheck.auditing.device import spell_refusal
from mmlabelcheck.auditing.untrained.grids import CELL
from mmlabelcheck.auditing.untrained.weights import Weights, spell_source
from mmlabelcheck.core.errors import CannotRun, describe

_HEAD_WIDTH = 64
_MEAN, _STD = np.array([(123.675, 116.28, 103.53), (58.395, 57.12, 57.375)], np.float32)


class Backbone:
    """The frozen network, on one device."""

    def __init__(self, weights: Weights, device: str) -> None:
        self.checksum, self._device = weights.checksum, device
        self._tensors = {n: torch.tensor(one).float() for n, one in weights.tensors.items()}
        self._depth = sum(bool(re.fullmatch(r'blocks\.\d+\.norm1\.bias', n)) for n in self._tensors)
        try:
            self._run(torch.zeros(1, 3, 2 * CELL, 2 * CELL))
        except (KeyError, RuntimeError) as error:
            raise CannotRun(
                f'{weights.path} holds no weights of DINOv2: {describe(error)}. {spell_source()}'
            ) from error
        try:
            self._tensors = {name: tensor.to(device) for name, tensor in self._tensors.items()}
        except RuntimeError as error:
            raise CannotRun(spell_refusal(device, error)) from error

    def describe(self, pixels: np.ndarray) -> np.ndarray:
        """Return the features (rows x columns x channels) of RGB pixels (height x width x 3)."""
        normalised = torch.tensor((pixels - _MEAN) / _STD)
        features = self._run(normalised.permute(2, 0, 1)[None].to(self._device))
        return np.asarray(features.cpu().numpy())

    @torch.no_grad()
    def _run(self, image: torch.Tensor) -> torch.Tensor:
        """Join the outputs after a quarter of the blocks, after half of them, and after all."""
        cells = functional.conv2d(image, *self._get_layer('patch_embed.proj'), stride=CELL)
        rows, columns = cells.shape[2:]
        tokens = torch.cat([self._tensors['cls_token'][0], cells[0].flatten(1).T])
        tokens = tokens + self._make_positions(rows, columns)
        outputs = [tokens]
        for block in range(self._depth):
            outputs.append(self._run_block(outputs[-1], f'blocks.{block}'))
        kept = [outputs[self._depth // part][1:] for part in (4, 2, 1)]
        joined = torch.cat([functional.layer_norm(one, one.shape[1:]) for one in kept], 1)
        return joined.view(rows, columns, -1)

    def _get_layer(self, name: str) -> Any:
        return self._tensors[f'{name}.weight'], self._tensors[f'{name}.bias']

    def _make_positions(self, rows: int, columns: int) -> torch.Tensor:
        stored = self._tensors['pos_embed'][0]
        side = round((len(stored) - 1) ** 0.5)
        square = stored[1:].T.reshape(1, -1, side, side)
        resized = functional.interpolate(square, (rows, columns), mode='bicubic')
        return torch.cat([stored[:1], resized[0].flatten(1).T])

    def _run_block(self, tokens: torch.Tensor, block: str) -> torch.Tensor:
        def normalise(values: torch.Tensor, name: str) -> torch.Tensor:
            weight, bias = self._get_layer(f'{block}.{name}')
            return functional.layer_norm(values, weight.shape, weight, bias, 1e-6)

        def project(values: torch.Tensor, name: str) -> torch.Tensor:
            return functional.linear(values, *self._get_layer(f'{block}.{name}'))

        joined = project(normalise(tokens, 'norm1'), 'attn.qkv')
        query, key, value = joined.view(len(tokens), 3, -1, _HEAD_WIDTH).permute(1, 2, 0, 3)
        attention = (query / _HEAD_WIDTH**0.5 @ key.transpose(1, 2)).softmax(-1)
        attended = (attention @ value).transpose(0, 1).flatten(1)
        tokens = tokens + self._tensors[f'{block}.ls1.gamma'] * project(attended, 'attn.proj')
        hidden = functional.gelu(project(normalise(tokens, 'norm2'), 'mlp.fc1'))
        return tokens + self._tensors[f'{block}.ls2.gamma'] * project(hidden, 'mlp.fc2')
