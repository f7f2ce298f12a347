"""Labels that the user's code maps somewhere else than in a step of the config's pipeline."""

import pytest
from kit import HOOK, alarms, both, classes, rules, step, stripes, write

LEVELS = (0, 60, 120)
SOURCE = """
    import cv2
    from mmdet.datasets import CocoDataset
    from mmengine.dataset import pseudo_collate
    from mmengine.hooks import Hook
    from mmengine.registry import FUNCTIONS, HOOKS
    from mmseg.datasets import BaseSegDataset
    from mmseg.models import EncoderDecoder, FCNHead, SegDataPreProcessor
    import torch

    def to_ids(samples):
        for sample in samples:
            sample.gt_sem_seg.data = sample.gt_sem_seg.data // 60

    @TRANSFORMS.register_module(force=True)
    class ToIds:
        def __call__(self, results):
            return dict(results, gt_seg_map=results['gt_seg_map'] // 60)

    @DATASETS.register_module(force=True)
    class AddsAStep(BaseSegDataset):
        def __init__(self, pipeline, **arguments):
            steps = [*pipeline[:2], dict(type='ToIds'), *pipeline[2:]]
            super().__init__(pipeline=steps, **arguments)

    @DATASETS.register_module(force=True)
    class RunsItsSteps(BaseSegDataset):
        def prepare_data(self, index):
            results = self.get_data_info(index)
            for transform in self.pipeline.transforms[:-1]:
                results = transform(results)
            results['gt_seg_map'] = results['gt_seg_map'] // 60
            return self.pipeline.transforms[-1](results)

    @MODELS.register_module(force=True)
    class MapsFirst(SegDataPreProcessor):
        def forward(self, data, training=False):
            to_ids(data['data_samples'])
            return super().forward(data, training)

    @MODELS.register_module(force=True)
    class MapsInForward(EncoderDecoder):
        def forward(self, inputs, data_samples=None, mode='tensor'):
            to_ids(data_samples)
            return super().forward(inputs, data_samples, mode)

    @HOOKS.register_module(force=True)
    class MapsBatches(Hook):
        def before_train_iter(self, runner, batch_idx, data_batch=None):
            to_ids(data_batch['data_samples'])

        before_val_iter = before_train_iter

    @HOOKS.register_module(force=True)
    class OnlyCounts(Hook):
        def before_train_iter(self, runner, batch_idx, data_batch=None):
            self.size = len(data_batch['inputs'])

    @FUNCTIONS.register_module(force=True)
    def collate_ids(samples):
        to_ids([sample['data_samples'] for sample in samples])
        return pseudo_collate(samples)

    @TRANSFORMS.register_module(force=True)
    class SkipsSome:
        def __call__(self, results):
            return None if np.random.rand() < 0.4 else results

    @TRANSFORMS.register_module(force=True)
    class FitsTheMask:
        def __call__(self, results):
            size = results['img'].shape[1::-1]
            mask = cv2.resize(results['gt_seg_map'], size, interpolation=cv2.INTER_NEAREST)
            return dict(results, gt_seg_map=mask)

    @TRANSFORMS.register_module(force=True)
    class VoidBorder:
        def __call__(self, results):
            results['gt_seg_map'][:2] = 255
            return results

    @TRANSFORMS.register_module(force=True)
    class PastesATop:
        def __call__(self, results):
            top = results['img'][:8]
            top[:] = np.random.randint(0, 256, top.shape)
            results['gt_seg_map'][:8] = 0
            return results

    @MODELS.register_module(force=True)
    class OneMoreOutput(FCNHead):
        def __init__(self, **arguments):
            super().__init__(**arguments)
            self.conv_seg = torch.nn.Conv2d(self.channels, self.num_classes + 1, 1)

    @DATASETS.register_module(force=True)
    class WithCaptions(CocoDataset):
        def parse_data_info(self, raw):
            return dict(super().parse_data_info(raw), caption='')
"""
COLLATE = '\n'.join(
    f"{split}_dataloader = dict(collate_fn=dict(type='collate_ids'))" for split in ('train', 'val')
)
IN_THE_MODEL = [
    "model = dict(data_preprocessor=dict(type='MapsFirst'))",
    "model = dict(type='MapsInForward')",
]


def with_hook(project, *lines):
    return project.module(SOURCE), HOOK.format('').splitlines()[-1], *lines


def steps(name):
    return [step(2, f'type={name!r}', split) for split in ('train', 'val')]


@pytest.mark.parametrize('name', ['AddsAStep', 'RunsItsSteps'])
def test_a_dataset_that_maps_them(project, name):
    project.seg(*with_hook(project, both(f'type={name!r}')), values=LEVELS)
    assert rules(project.check()) == []
    assert project.train_and_validate()
    write('data/masks/train/1.png', stripes((0, 60, 240)))
    (finding,) = alarms(project.check())
    assert finding['severity'] == 'error' and not finding['conversions']


@pytest.mark.slow
@pytest.mark.parametrize('line', IN_THE_MODEL)
def test_a_model_that_maps_them_is_observed(project, line):
    project.seg(*with_hook(project, line), values=LEVELS)
    assert [finding['severity'] for finding in alarms(project.check())] == ['warning']
    assert rules(project.check(deep=True)) == []
    assert project.train_and_validate()
    write('data/masks/val/1.png', stripes((0, 60, 240)))
    assert [finding['severity'] for finding in alarms(project.check(deep=True))] == ['error']


@pytest.mark.parametrize(
    'line, name',
    [("custom_hooks = [dict(type='MapsBatches')]", 'MapsBatches'), (COLLATE, 'collate_ids')],
)
def test_code_that_maps_whole_batches_makes_it_a_warning(project, line, name):
    project.seg(*with_hook(project, line), values=LEVELS)
    (finding,) = alarms(project.check(deep=True))
    assert finding['severity'] == 'warning' and name in finding['notes'][-1]
    assert 'with no change' in project.run('fix config.py -o new.py --convert').out
    assert project.train_and_validate()


def test_a_hook_that_leaves_the_labels_alone_excuses_nothing(project):
    project.seg(project.module(SOURCE), "custom_hooks = [dict(type='OnlyCounts')]", values=LEVELS)
    assert [finding['severity'] for finding in alarms(project.check())] == ['error']


@pytest.mark.parametrize('name', ['SkipsSome', 'PastesATop'])
def test_a_valid_training_step(project, name):
    project.seg(project.module(SOURCE), steps(name)[0])
    assert rules(project.check()) == []


def test_masks_that_a_step_brings_to_the_size_of_their_images(project):
    project.seg(project.module(SOURCE), *steps('FitsTheMask'), save=lambda mask: mask[::2, ::2])
    report = project.check()
    assert rules(report) == [] and report['best_scores'][0]['value'] == 100
    write('data/masks/val/1.png', stripes((0, 1, 2), 20, 20))
    assert rules(project.check()) == ['mask-size-differs']


def test_a_wrong_reduce_zero_label_behind_a_step_that_is_no_table(project):
    lines = project.module(SOURCE), *steps('VoidBorder'), both('reduce_zero_label=True')
    project.seg(*lines)
    assert rules(project.check()) == ['reduce-zero-drops-class']
    project.seg(*lines, values=(0, 1, 2, 3))
    assert rules(project.check()) == []


def test_a_head_that_widens_its_last_layer(project):
    widened = "dict(type='OneMoreOutput')"
    model = f'model = dict(decode_head={widened}, auxiliary_head={widened})'
    project.seg(project.module(SOURCE), model, values={'train': (0, 1, 2, 3), 'val': (0, 1, 2)})
    assert rules(project.check(deep=True)) == []
    assert project.train()


@pytest.mark.parametrize(
    'names, expected',
    [
        (('ant', 'bee', 'fly'), []),
        (('ant', 'Bee', 'fly'), ['class-name-mismatch']),
        (('ant', 'fly', 'bee'), ['class-order']),
    ],
)
def test_the_names_of_a_subclass_that_parses_its_own_entries(project, names, expected):
    types = [f"_base_.{s}_dataloader.dataset.type = 'WithCaptions'" for s in ('train', 'val')]
    project.coco(project.module(SOURCE), *types, classes(*names))
    found = [finding for finding in alarms(project.check()) if finding['rule'] != 'metric-fails']
    assert [finding['rule'] for finding in found] == expected
    for finding in found:
        assert list(finding['fixes'][0]['set'].values())[0] == ['ant', 'bee', 'fly']
