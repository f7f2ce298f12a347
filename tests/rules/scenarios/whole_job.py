"""Faults of the sampler, the hooks and the weights, and labels that are lost quietly."""

import json
import shutil
from pathlib import Path

import numpy as np
from kit import both, stripes, write

from . import fault

BY_EPOCH = "train_cfg = dict(_delete_=True, type='EpochBasedTrainLoop', max_epochs=1)"


@fault('epoch-broken', 'error', 'InfiniteSampler', 'never ends', repair='fix')
def epochs_with_an_endless_sampler(p, bad):
    sampler = 'InfiniteSampler' if bad else 'DefaultSampler'
    p.seg(BY_EPOCH, f'train_dataloader = dict(sampler=dict(type={sampler!r}))')


@fault('epoch-broken', 'error', 'drop_last', '6 samples')
def batch_larger_than_the_dataset(p, bad):
    p.coco(f'train_dataloader = dict(drop_last=True, batch_size={7 if bad else 6})')


@fault('unknown-argument', 'error', 'optim_wrapper.optimizer.momentum', repair='offered')
def argument_of_another_optimiser(p, bad):
    kind = 'AdamW' if bad else 'SGD'
    p.seg(f'optim_wrapper = dict(optimizer=dict(type={kind!r}, momentum=0.9))')


@fault('job-fails', 'error', 'persistent_workers option needs num_workers', repair='offered')
def workers_that_persist_without_workers(p, bad):
    p.seg(f'train_dataloader = dict(num_workers=0, persistent_workers={bad})')


@fault('weights-unused', 'warning', 'whole.pth', '"backbone."', deep=True, repair='offered')
def checkpoint_of_a_whole_model_for_the_backbone(p, bad):
    import torch
    from mmseg.models import ResNet

    weights = ResNet(depth=18, stem_channels=4, base_channels=4).state_dict()
    torch.save(dict(state_dict={f'backbone.{k}': v for k, v in weights.items()}), 'whole.pth')
    given = dict(type='Pretrained', checkpoint='whole.pth', prefix=None if bad else 'backbone.')
    p.seg(f'model = dict(backbone=dict(init_cfg={given}))')


@fault('random-weights-frozen', 'warning', 'frozen_stages=1', repair='offered')
def frozen_without_weights(p, bad):
    p.coco(f'model = dict(backbone=dict(frozen_stages={1 if bad else -1}))')


@fault('scale-differs', 'warning', '4 times smaller in val', 'val_dataloader.dataset.pipeline.1')
def val_is_shrunk(p, bad):
    resize = dict(type='Resize', scale_factor=0.25 if bad else 1.0)
    p.seg(
        "model = dict(test_cfg=dict(mode='slide', crop_size=(32, 48), stride=(32, 48)))",
        f'_base_.val_dataloader.dataset.pipeline.insert(1, {resize})',
        size=(192, 128),
    )


@fault('class-not-scored', 'warning', "val has no example of 'stem'")
def class_absent_from_val(p, bad):
    p.seg()
    for number in range(3 if bad else 2):
        write(f'data/masks/val/{number}.png', stripes((0, 1)))


@fault('class-not-scored', 'warning', "'background' is trained", 'ignore_index=0')
def only_the_metric_ignores_a_class(p, bad):
    p.seg(f'val_evaluator = dict(ignore_index={0 if bad else 255})')


@fault('much-ignored', 'warning', '75.0% of the training pixels')
def background_stored_as_void(p, bad):
    p.seg(
        save=lambda mask: np.where(
            np.arange(32)[:, None] % 4 > (0 if bad else 2), 255, mask
        ).astype(np.uint8)
    )


@fault('much-ignored', 'warning', '7 of 18 boxes', 'iscrowd')
def objects_marked_as_crowds(p, bad):
    p.coco()
    p.change(count=7 if bad else 2, iscrowd=1)


@fault('evaluator-file-differs', 'warning', 'indices leaves out 2 val images', '6 objects')
def val_is_shortened(p, bad):
    split = 'val' if bad else 'train'
    p.coco(f'{split}_dataloader = dict(dataset=dict(indices=1))')


@fault('labels-not-masks', 'error', 'labels.json holds COCO labels')
def coco_file_in_the_place_of_masks(p, bad):
    p.seg()
    if bad:
        shutil.rmtree('data/masks/train')
    document = dict(images=[dict(id=1, file_name='0.jpg')], annotations=[], categories=[])
    write('data/masks/train/labels.json', json.dumps(document))


@fault('masks-mispaired', 'warning', 'named after another image')
def two_lists_in_different_orders(p, bad):
    imports = p.module(f"""
        from mmseg.datasets import BaseSegDataset

        @DATASETS.register_module(force=True)
        class Zipped(BaseSegDataset):
            def load_data_list(self):
                entries = super().load_data_list()
                masks = [one['seg_map_path'] for one in entries][::{-1 if bad else 1}]
                return [dict(one, seg_map_path=mask) for one, mask in zip(entries, masks)]
    """)
    p.seg(imports, "train_dataloader = dict(dataset=dict(type='Zipped'))")


@fault('label-out-of-range', 'warning', 'seg_map_path_from holds 9', 'before/train/4.png')
def second_mask_of_a_sample(p, bad):
    imports = p.module("""
        from mmseg.datasets import BaseSegDataset

        @DATASETS.register_module(force=True)
        class TwoMasks(BaseSegDataset):
            def load_data_list(self):
                return [dict(one, seg_map_path_from=one['seg_map_path'].replace('masks', 'before'))
                        for one in super().load_data_list()]
    """)
    p.seg(imports, "train_dataloader = dict(dataset=dict(type='TwoMasks'))")
    shutil.copytree('data/masks', 'data/before')
    write('data/before/train/4.png', stripes((0, 1, 9 if bad else 2)))


@fault('best-score-low', 'warning', "limits 'stem' to an IoU")
def thin_class_is_resized_away(p, bad):
    def with_lines(mask):
        mask = np.minimum(mask, 1)
        mask[::16] = 2
        return mask

    resize = dict(type='Resize', scale_factor=0.25 if bad else 1.0)
    p.seg(
        f'_base_.val_dataloader.dataset.pipeline.insert(1, {resize})',
        size=(192, 128),
        save=with_lines,
    )


@fault('much-ignored', 'warning', 'are 0, which reduce_zero_label ignores')
def background_that_is_reduced(p, bad):
    values = (0, 0, 0, 0, 0, 0, 1, 2, 3) if bad else (0, 1, 2, 3)
    p.seg(both("reduce_zero_label=True, metainfo=dict(classes=('a', 'b', 'c'))"), values=values)


@fault('unreadable-files', 'warning', 'train/2.jpg', 'Corrupt JPEG data')
def photo_that_ends_early(p, bad):
    p.seg()
    data = Path('data/images/train/2.jpg').read_bytes()
    write('data/images/train/2.jpg', data[:-300] + b'\xff\xd9' if bad else data)
