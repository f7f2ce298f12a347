"""The hosts' own configs raise no false alarm, and the faults that we excuse are real."""

import pytest
import torch
from kit import ONEDL
from sweep import family, shipped_configs, verdict

from mmlabelcheck.core.keys import lookup
from mmlabelcheck.engine.check import Checker
from mmlabelcheck.engine.workplace import open_workplace

ONE_PER_FAMILY = {
    (path.parts[path.parts.index('.mim') - 1], family(path)): path for path in shipped_configs()
}


def shipped(name):
    from mmengine import Config

    return Config.fromfile(next(path for path in shipped_configs() if path.name.startswith(name)))


def build(loss):
    import mmseg.models  # noqa: F401
    from mmseg.registry import MODELS

    return MODELS.build({**loss, '_scope_': 'mmseg'})


@pytest.fixture
def checker():
    with open_workplace() as workplace:
        yield Checker(workplace)


@pytest.mark.mostly_slow
@pytest.mark.parametrize('key', ONE_PER_FAMILY, ids='/'.join)
def test_no_false_alarm(checker, key):
    kind, details = verdict(checker, ONE_PER_FAMILY[key])
    assert kind != 'FALSE ALARM', details
    assert kind != 'does not load' or 'mmpretrain' in details or 'No such file' in details


@pytest.mark.parametrize('name', ['cgnet_fcn_4xb4-60k_cityscapes-680', 'pidnet-s'])
def test_weighted_losses_fail_where_we_say_so(checker, name):
    config = shipped(name)
    losses = config.model.decode_head.loss_decode
    loss = build(losses[0] if isinstance(losses, list) else losses)
    arguments = torch.zeros(1, 19, 2, 2), torch.full((1, 2, 2), 255)
    path = next(p for p in shipped_configs() if p.name.startswith(name))
    assert bool(verdict(checker, path)[1]) != ONEDL
    if ONEDL:
        assert loss(*arguments, ignore_index=255) == 0
    else:
        with pytest.raises(IndexError, match='255'):
            loss(*arguments, ignore_index=255)


@pytest.mark.parametrize('name', ['san-vit-b16_voc12aug', 'san-vit-b16_pascal_context'])
def test_san_cannot_train_with_its_inherited_weights(name):
    head = shipped(name).model.decode_head
    with pytest.raises(RuntimeError, match='weight'):
        build(head.loss_decode[0])(torch.zeros(2, head.num_classes + 1), torch.zeros(2, dtype=int))


@pytest.mark.skipif(ONEDL, reason='a fault of MMSegmentation 1.2.2')
def test_upernet_r18_cannot_form_a_batch():
    preprocessor = build(shipped('upernet_r18_4xb4-80k_ade20k').model.data_preprocessor)
    with pytest.raises(AssertionError, match='size_divisor'):
        preprocessor(dict(inputs=[torch.zeros(3, 8, 8)], data_samples=[None]), True)


@pytest.mark.skipif(ONEDL, reason='a fault of MMDetection 3.3.0')
def test_cascade_rpn_cannot_be_built():
    import mmdet.models  # noqa: F401
    from mmdet.registry import MODELS

    with pytest.raises(TypeError, match='num_classes'):
        MODELS.build(dict(shipped('cascade-rpn_r50-caffe').model.rpn_head, _scope_='mmdet'))


@pytest.mark.skipif(not torch.__version__.startswith('2.1.'), reason='PyTorch 2.13 accepts it')
def test_dnlnet_has_no_backward_pass():
    import mmseg.models  # noqa: F401
    from mmseg.registry import MODELS

    head = shipped('dnl_r50-d8_4xb4-80k_ade20k-512x512').model.decode_head
    head = MODELS.build(dict(head, in_channels=8, channels=8, norm_cfg=dict(type='BN')))
    with pytest.raises(RuntimeError, match='modified by an inplace operation'):
        head([torch.rand(2, 8, 4, 4)] * 4).sum().backward()


@pytest.mark.skipif(ONEDL, reason='a fault of MMDetection 3.3.0')
def test_ssd_cannot_predict():
    import mmdet.models  # noqa: F401
    from mmdet.registry import MODELS
    from mmengine.registry import DefaultScope

    model = shipped('ssd300_coco').model
    with DefaultScope.overwrite_default_scope('mmdet'):
        head = MODELS.build(dict(model.bbox_head, test_cfg=model.test_cfg))
    scores = head([torch.zeros(1, width, 1, 1) for width in model.bbox_head.in_channels])
    with pytest.raises(AttributeError, match='loss_cls'):
        head.predict_by_feat(*scores, batch_img_metas=[dict(img_shape=(300, 300))])


@pytest.mark.skipif(ONEDL, reason='a fault of MMDetection 3.3.0')
def test_guided_anchoring_never_reads_the_proposals_of_its_data_section():
    config = shipped('ga-fast-rcnn_r50-caffe')
    assert 'ga_rpn' in config.data.train.proposal_file
    assert 'ga_rpn' not in config.train_dataloader.dataset.proposal_file


@pytest.mark.skipif(ONEDL, reason='faults of MMDetection 3.3.0')
@pytest.mark.parametrize(
    'name, key, registry, word',
    [
        ('bytetrack_yolox_x_8xb4-80e_crowdhuman-mot20', 'test_evaluator', 'METRICS', 'Metrics'),
        ('faster-rcnn_r50_fpn_1x_voc0712-cocofmt', 'val_evaluator', 'METRICS', 'eval_mode'),
        ('solov2-light_r18', 'train_cfg', 'LOOPS', 'by_epoch'),
        ('fcos_swinb_fpn_8x4_sample1e-3', 'model.neck', 'MODELS', 'force_grad_on_level'),
    ],
)
def test_a_dict_that_we_call_unfit_cannot_be_built(name, key, registry, word):
    import mmdet.registry

    part = dict(lookup(shipped(name).to_dict(), key), _scope_='mmdet')
    given = dict(runner=None, dataloader=None) if registry == 'LOOPS' else None
    with pytest.raises((KeyError, TypeError), match=word):
        getattr(mmdet.registry, registry).build(part, default_args=given)


@pytest.mark.parametrize('name', ['openimagesv6.py', 'voc07.py', 'voc0712.py'])
def test_a_loader_without_a_sampler_cannot_be_built(name):
    from mmengine import Config
    from mmengine.runner import Runner

    (path,) = [one for one in shipped_configs() if one.parts[-2:] == ('dsdl', name)]
    loader = dict(Config.fromfile(path).val_dataloader, dataset=dict(type=list))
    with pytest.raises(KeyError, match=r"^'sampler'$"):
        Runner.build_dataloader(loader)
