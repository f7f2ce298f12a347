"""Small projects with the habits of research code. Each gives the lines of a config."""

from pathlib import Path

from kit import both, heads

OVERRIDES = """
    import torch
    from mmengine.registry import METRICS
    from mmseg.evaluation import IoUMetric
    from mmseg.models import EncoderDecoder, FCNHead, SegDataPreProcessor

    @MODELS.register_module(force=True)
    class Regularised(FCNHead):
        def loss_by_feat(self, logits, samples):
            return dict(super().loss_by_feat(logits, samples), loss_size=logits.abs().mean())

    @MODELS.register_module(force=True)
    class Wide(FCNHead):
        def __init__(self, out_channels, **arguments):
            super().__init__(**{**arguments, 'channels': out_channels})

    @MODELS.register_module(force=True)
    class Distilled(EncoderDecoder):
        def loss(self, inputs, samples):
            return dict(super().loss(inputs, samples), loss_extra=inputs.mean() * 0)

    @MODELS.register_module(force=True)
    class Brighter(SegDataPreProcessor):
        def forward(self, data, training=False):
            data = super().forward(data, training)
            return dict(data, inputs=data['inputs'] + 0.1)

    @MODELS.register_module(force=True)
    class OwnLoss(torch.nn.Module):
        loss_name = 'loss_own'

        def forward(self, logits, labels, weight=None, ignore_index=255):
            return torch.nn.functional.cross_entropy(logits, labels, ignore_index=ignore_index)

    @METRICS.register_module(force=True)
    class Logged(IoUMetric):
        def process(self, batch, samples):
            super().process(batch, samples)
"""
CHANGE_DETECTION = """
    import os.path as osp
    import mmcv
    from mmengine.dataset import BaseDataset

    @DATASETS.register_module(force=True)
    class Pairs(BaseDataset):
        METAINFO = dict(classes=('unchanged', 'changed'))

        def __init__(self, format_seg_map=None, reduce_zero_label=False, **arguments):
            self.format_seg_map, self.reduce_zero_label = format_seg_map, reduce_zero_label
            super().__init__(**arguments)

        def load_data_list(self):
            import os
            if not set(self._metainfo['classes']) <= set(self.METAINFO['classes']):
                raise ValueError(f'{self._metainfo["classes"]} is not a subset of the classes')
            images, masks = self.data_prefix['img_path'], self.data_prefix['seg_map_path']
            return [
                dict(
                    img_path=[osp.join(images, name), osp.join(images + '_later', name)],
                    seg_map_path=osp.join(masks, name.replace('.jpg', '.png')),
                    format_seg_map=self.format_seg_map,
                    reduce_zero_label=self.reduce_zero_label,
                )
                for name in sorted(os.listdir(images))
            ]

    @TRANSFORMS.register_module(force=True)
    class LoadPair:
        def __call__(self, results):
            image = np.mean([mmcv.imread(path) for path in results['img_path']], 0)
            mask = mmcv.imread(results['seg_map_path'], 'grayscale')
            if results['reduce_zero_label']:
                mask = np.where((mask == 0) | (mask == 255), 255, mask - 1).astype(np.uint8)
            if results['format_seg_map'] == 'to_binary':
                mask = (mask >= 128).astype(np.uint8)
            shape = mask.shape
            return dict(results, img=image, gt_seg_map=mask, img_shape=shape, ori_shape=shape)

    @TRANSFORMS.register_module(force=True)
    class FlipAndCrop:
        def __call__(self, results):
            left, way = np.random.randint(20), np.random.choice([1, -1])
            for key in ('img', 'gt_seg_map'):
                results[key] = results[key][:, ::way][:, left : left + 24].copy()
            return results
"""
TEXT_SLOTS = """
    @DATASETS.register_module(force=True)
    class WithTexts:
        def __init__(self, dataset, texts):
            self.dataset, self.texts = DATASETS.build(dataset), texts
            self.metainfo = self.dataset.metainfo

        def __len__(self):
            return len(self.dataset)

        def get_data_info(self, index):
            return dict(self.dataset.get_data_info(index), texts=self.texts)

        def __getitem__(self, index):
            return self.dataset[index]
"""


def module_name(line):
    return line.split("'")[-2]


def in_a_clone(project):
    """A transform under the host's own package name, which makes 255 the class 1."""
    source = """
        __name__ = 'mmseg.datasets.transforms.mine'

        @TRANSFORMS.register_module(force=True)
        class WhiteToOne:
            def __call__(self, results):
                results['gt_seg_map'][results['gt_seg_map'] == 255] = 1
                return results
    """
    return project.module(source)


def overriding(project, part):
    lines = {
        'head': heads("type='Regularised'"),
        'loss': heads("loss_decode=dict(type='OwnLoss')"),
        'model': "model = dict(type='Distilled')",
        'preprocessor': "model = dict(data_preprocessor=dict(type='Brighter'))",
        'metric': "val_evaluator = dict(type='Logged')",
        'width': "model = dict(decode_head=dict(type='Wide', out_channels=16))",
    }
    return project.module(OVERRIDES), lines[part]


def change_detection(project, arguments="format_seg_map='to_binary'", values=(0, 255), classes=2):
    import shutil

    pipelines = """
        _base_.train_dataloader.dataset.pipeline = [
            dict(type='LoadPair'), dict(type='FlipAndCrop'), dict(type='PackSegInputs')]
        _base_.val_dataloader.dataset.pipeline = [dict(type='LoadPair'), dict(type='PackSegInputs')]
    """
    names = '' if 'metainfo' in arguments else "metainfo=dict(classes=('unchanged', 'changed')), "
    lines = project.module(CHANGE_DETECTION), pipelines, both(f"type='Pairs', {names}{arguments}")
    project.seg(*lines, heads(f'num_classes={classes}'), values=values)
    for folder in list(Path('data/images').iterdir()):
        shutil.copytree(folder, f'{folder}_later')


def with_texts(project, *lines, **data):
    wrapper = (
        "dict(_delete_=True, type='WithTexts', texts=[], dataset=_base_.train_dataloader.dataset)"
    )
    no_val = 'val_cfg = val_dataloader = val_evaluator = None'
    imports = project.module(TEXT_SLOTS)
    project.coco(imports, f'train_dataloader = dict(dataset={wrapper})', no_val, *lines, **data)
