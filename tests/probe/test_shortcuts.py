"""The shortcuts through a model keep its shapes, its gradients and its errors."""

import random

import pytest
import torch
from torch import nn

from mmlabelcheck.probe import shortcuts
from mmlabelcheck.probe.shortcuts import Shortcuts


@pytest.fixture(autouse=True)
def every_layer_is_heavy(monkeypatch):
    monkeypatch.setattr(shortcuts, 'HEAVY_PRODUCTS', 0)
    monkeypatch.setattr(shortcuts, 'CORNER', 16)
    torch.manual_seed(0)


def find_outcome(call):
    try:
        return call()
    except RuntimeError:
        return None


def test_any_convolution_keeps_its_shape_or_its_failure():
    dice, shortened = random.Random(0), 0
    for _ in range(300):
        kernel, stride, dilation, padding = (
            [dice.randint(1, n) for _ in 'xy'] for n in (5, 3, 3, 4)
        )
        layer = nn.Conv2d(2, 4, kernel, stride, padding, dilation, groups=dice.choice([1, 2]))
        maps = torch.randn(2, dice.choice([2, 2, 2, 3]), dice.randint(1, 70), dice.randint(1, 70))
        true = find_outcome(lambda: layer(maps))  # noqa: B023
        quick = find_outcome(lambda: Shortcuts(layer, False).run(layer, maps))  # noqa: B023
        assert layer.stride == tuple(stride) and not layer._forward_hooks
        assert (true is None) == (quick is None)
        if true is not None:
            assert quick.shape == true.shape
            assert torch.allclose(quick[..., 0, 0], true[..., 0, 0], atol=1e-5)
            shortened += not torch.allclose(quick, true)
    assert shortened > 150


@pytest.mark.parametrize('shape', [(5,), (3, 5), (65, 5), (3, 7, 11, 5)])
def test_a_linear_layer_keeps_its_shape(shape):
    layer, rows = nn.Linear(5, 2), torch.randn(shape)
    quick, true = (
        one.reshape(-1, 2) for one in (Shortcuts(layer, False).run(layer, rows), layer(rows))
    )
    assert Shortcuts(layer, False).run(layer, rows).shape == layer(rows).shape
    assert torch.allclose(quick[::16], true[::16], atol=1e-5)


class Model(nn.Module):
    def __init__(self, check=lambda features: None):
        from mmseg.models import ResNet

        super().__init__()
        self.backbone, self.check = ResNet(18, stem_channels=4, base_channels=4), check

    def forward(self, images):
        features = self.backbone(images)
        self.check(features)
        return features


def test_a_backbone_gets_a_corner_of_a_known_size_and_all_its_gradients():
    model, images, seen = Model(), torch.randn(2, 3, 75, 101), []
    model.backbone.maxpool.register_forward_hook(lambda *call: seen.append(call[2].shape[2:]))
    true, quick = [one.shape for one in model(images)], Shortcuts(model, True)
    quick.run(model, images)
    features = quick.run(model, images)
    assert [one.shape for one in features] == true and seen[-1] == (4, 4)
    sum(one.sum() for one in features).backward()
    assert all(weights.grad is not None for weights in model.parameters())
    quick.run(model, images[..., :99])
    assert (19, 25) in seen[-2:]


def test_a_backbone_of_one_size_is_never_cropped():
    from mmseg.models import BEiT

    model, images = Model(), torch.randn(1, 3, 64, 64)
    model.backbone = BEiT(img_size=64, embed_dims=8, num_layers=1, num_heads=1)
    quick = Shortcuts(model, False)
    assert [quick.run(model, images)[0].shape for _ in range(2)] == [(1, 8, 4, 4)] * 2


def test_one_pixel_that_is_nan_reaches_the_output():
    layer, images = nn.Conv2d(3, 2, 1), torch.zeros(1, 3, 64, 64)
    images[0, 0, 3, 3] = float('nan')
    assert Shortcuts(layer, False).run(layer, images).isnan().any()


def test_a_failure_that_only_the_shortcuts_cause_is_none():
    def require_distinct_values(features):
        assert len(features[0].unique()) > features[0].numel() / 4

    model, images = Model(require_distinct_values), torch.randn(2, 3, 256, 256)
    with pytest.raises(AssertionError):
        Shortcuts(model, False).run(model, images)
    assert len(Shortcuts(model, True).run(model, images)) == 4


def test_a_failure_of_only_the_first_call_stays():
    errors = [KeyError('first')]

    def fail_once(features):
        if errors:
            raise errors.pop()

    model = Model(fail_once)
    with pytest.raises(KeyError):
        Shortcuts(model, True).run(model, torch.randn(2, 3, 64, 64))
