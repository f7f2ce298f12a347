"""Where the user's own code sees the labels, the pipeline's real output is judged."""

import numpy as np
import pytest
from kit import HOOK, both, classes, heads, rules, step, stripes, write

BINARY = classes('background', 'crack'), heads('num_classes=2')


def transform(project, body):
    source = f"""
        @TRANSFORMS.register_module(force=True)
        class Own:
            def __call__(self, results):
                {body}
                return results
    """
    return project.module(source), step(2, "type='Own'"), step(2, "type='Own'", 'val')


def test_remapping_transform(project):
    lines = transform(project, "results['gt_seg_map'] //= 255")
    project.seg(*lines, *BINARY, values=(0, 255))
    report = project.check()
    assert rules(report) == []
    assert report['not_checked'] == [] and report['coverage']['train']['checked'] == 6


def test_remapping_transform_under_the_hook(project):
    lines = transform(project, "results['gt_seg_map'] //= 100")
    project.seg(HOOK.format('').splitlines()[-1], *lines, values=(0, 100, 200))
    assert len(project.train()) == 6


def test_remapping_transform_that_makes_a_bad_label(project):
    project.seg(*transform(project, "results['gt_seg_map'] *= 4"))
    (finding,) = project.check()['findings']
    assert finding['severity'] == 'error'
    assert 'leaves the pipeline with 4' in finding['samples'][0]['detail']


@pytest.mark.parametrize('removes', [True, False])
def test_rare_value_is_tried(project, removes):
    body = "results['gt_seg_map'][results['gt_seg_map'] == 7] = 255" if removes else 'pass'
    project.seg(*transform(project, body), train=90)
    mask = stripes((0, 1, 2))
    mask[0, 0] = 7
    write('data/masks/train/41.png', mask)
    report = project.check()
    assert rules(report) == ([] if removes else ['label-out-of-range'])
    assert removes or report['coverage']['train']['checked'] == 90


def test_transform_that_decodes_colours(project):
    lines = transform(project, "results['gt_seg_map'] = results['gt_seg_map'][..., 0] // 100")
    project.seg(*lines, save=lambda mask: np.dstack([mask * 100] * 3))
    assert rules(project.check()) == []


def test_transform_that_needs_the_running_job(project):
    project.seg(*transform(project, "raise KeyError('epoch')"), values=(0, 100, 200))
    report = project.check()
    (finding,) = report['findings']
    assert (finding['rule'], finding['severity']) == ('grey-levels', 'warning')
    assert 'assumes that Own uses' in finding['notes'][-1]
    assert not any(one['automatic'] for one in finding['conversions'])
    assert 'only as stored' in report['gaps'][0]
    assert any('epoch' in note for note in report['not_checked'])


def test_loader_for_another_file_format(project):
    imports = project.module("""
        @TRANSFORMS.register_module(force=True)
        def LoadArray():
            def load(results):
                results['gt_seg_map'] = np.load(results['seg_map_path'])
                results['seg_fields'].append('gt_seg_map')
                return results
            return load
    """)
    loaders = [
        f"_base_.{s}_dataloader.dataset.pipeline[1].type = 'LoadArray'" for s in ('train', 'val')
    ]
    project.seg(imports, *loaders, both("seg_map_suffix='.npy'"))
    for split, count in (('train', 6), ('val', 3)):
        for number in range(count):
            np.save(f'data/masks/{split}/{number}.npy', stripes((0, 1, 2)))
    assert rules(project.check()) == []
    np.save('data/masks/train/3.npy', stripes((0, 1, 9)))
    assert rules(project.check()) == ['label-out-of-range']


DATASETS = {
    'label_map': """
        def load_data_list(self):
            return [dict(info, label_map={255: 1}) for info in super().load_data_list()]
    """,
    'attribute': """
        @classmethod
        def get_label_map(cls, new_classes=None):
            return {255: 1}
    """,
    'item': """
        def __getitem__(self, index):
            sample = super().__getitem__(index)
            sample['data_samples'].gt_sem_seg.data.clamp_(max=1)
            return sample
    """,
}


@pytest.mark.parametrize('way', DATASETS)
def test_dataset_that_maps_its_labels(project, way):
    start = 'from mmseg.datasets import BaseSegDataset\n@DATASETS.register_module(force=True)\n'
    imports = project.module(f'{start}class Own(BaseSegDataset):{DATASETS[way]}')
    project.seg(
        imports, both("type='Own', metainfo=dict(classes=('a', 'b'))"), BINARY[1], values=(0, 255)
    )
    assert rules(project.check()) == []


def test_dataset_that_hard_wires_its_arguments(project):
    imports = project.module("""
        from mmseg.datasets import BaseSegDataset

        @DATASETS.register_module(force=True)
        class Own(BaseSegDataset):
            def __init__(self, **arguments):
                super().__init__(img_suffix='.png', reduce_zero_label=True, **arguments)
    """)
    project.seg(imports, both("type='Own'"), photos='.png')
    (finding,) = project.check()['findings']
    assert finding['rule'] == 'reduce-zero-drops-class'
    assert finding['config'][0]['origin'] == 'hard-wired in the class Own; change it there'
    assert finding['fixes'] == []


def test_head_with_a_loss_of_its_own(project):
    imports = project.module("""
        from mmseg.models.decode_heads import FCNHead

        @MODELS.register_module(force=True)
        class EdgeHead(FCNHead):
            def loss_by_feat(self, logits, samples):
                return dict(loss_edge=logits.mean())
    """)
    project.seg(imports, "model = dict(auxiliary_head=dict(type='EdgeHead', num_classes=1))")
    report = project.check()
    assert rules(report) == []
    assert report['not_checked'] == [
        'model.auxiliary_head.num_classes = 1, since EdgeHead may make targets of its own'
    ]


@pytest.mark.parametrize('divisor, expected', [(3, []), (2, ['label-out-of-range'])])
def test_detection_transform_that_merges_classes(project, divisor, expected):
    lines = transform(project, f"results['gt_bboxes_labels'] //= {divisor}")
    project.coco(*lines, 'model = dict(bbox_head=dict(num_classes=1))')
    assert rules(project.check()) == expected


def test_detection_transform_that_leaves_labels_alone(project):
    project.coco(*transform(project, 'pass'), 'model = dict(bbox_head=dict(num_classes=1))')
    assert rules(project.check()) == ['head-too-small']


@pytest.mark.parametrize('loader', ['LoadDepthAnnotation', 'LoadBiomedicalAnnotation'])
def test_labels_that_are_no_class_masks(project, loader):
    lines = [
        f'_base_.{s}_dataloader.dataset.pipeline[1].type = {loader!r}' for s in ('train', 'val')
    ]
    project.seg(*lines, values=(0, 100, 200))
    report = project.check()
    assert report['findings'] == []
    assert len(report['not_checked']) == 2


def test_change_detection(project):
    switch = """
        for split in ('train', 'val'):
            dataset = _base_[f'{split}_dataloader'].dataset
            dataset.update(type='LEVIRCDDataset', img_suffix='.jpg', img_suffix2='.jpg')
            dataset.metainfo = None
            dataset.data_prefix.img_path2 = f'images/{split}'
    """
    project.seg(switch, heads('num_classes=2'), values=(0, 255))
    assert rules(project.check()) == ['binary-0-255']


def test_loss_of_its_own(project):
    imports = project.module("""
        import torch

        @MODELS.register_module(force=True)
        class OwnLoss(torch.nn.Module):
            loss_name = 'loss_own'

            def forward(self, scores, labels, **rest):
                return torch.nn.functional.cross_entropy(scores, labels, ignore_index=3)
    """)
    lines = imports, heads("loss_decode=dict(type='OwnLoss')")
    project.seg(*lines, values={'train': range(4), 'val': range(3)})
    (finding,) = project.check()['findings']
    assert finding['severity'] == 'warning' and 'assumes that OwnLoss' in finding['notes'][-1]
    assert not any(fix['automatic'] for fix in finding['fixes'])
    assert rules(project.check(deep=True)) == []  # a real step shows that it ignores 3
    project.seg(*lines, values=(1, 2, 3))  # the stock metric still needs val to fit
    assert project.check()['findings'][0]['severity'] == 'error'


def test_metric_of_its_own(project):
    imports = project.module("""
        from mmengine.registry import METRICS
        from mmseg.evaluation import IoUMetric

        @METRICS.register_module(force=True)
        class OwnMetric(IoUMetric):
            def process(self, batch, samples):
                pass
    """)
    values = {'train': (0, 1, 2), 'val': (0, 100, 200)}
    project.seg(imports, "val_evaluator = dict(type='OwnMetric')", values=values)
    (finding,) = project.check()['findings']
    assert finding['severity'] == 'warning' and 'assumes that OwnMetric' in finding['notes'][-1]


def test_padding_is_still_seen_past_a_harmless_transform(project):
    lines = (
        *transform(project, 'pass'),
        heads('ignore_index=0'),
        'val_evaluator = dict(ignore_index=0)',
    )
    project.seg(*lines, size=(48, 24))
    assert rules(project.check()) == ['ignore-mismatch']


def test_dataset_that_names_no_files(project):
    imports = project.module("""
        from mmseg.datasets import BaseSegDataset

        @DATASETS.register_module(force=True)
        class Plain:
            def __init__(self, **arguments):
                self.inner = BaseSegDataset(**arguments)
                self.metainfo = self.inner.metainfo

            def __len__(self):
                return len(self.inner)

            def __getitem__(self, index):
                return self.inner[index]
    """)
    project.seg(
        imports,
        HOOK.format('').splitlines()[-1],
        "train_dataloader = dict(dataset=dict(type='Plain'))",
    )
    report = project.check()
    assert (rules(report), report['coverage']['train']['total']) == ([], 6)
    assert len(project.train()) == 6


@pytest.mark.parametrize('task', ['seg', 'coco'])
def test_wrapper_that_completes_its_datasets_config(project, task):
    imports = project.module("""
        from mmengine.dataset import RepeatDataset

        @DATASETS.register_module(force=True)
        class Rooted(RepeatDataset):
            def __init__(self, dataset, root):
                super().__init__(dict(dataset, data_root=root), times=1)
    """)
    inner = 'dict(_base_.train_dataloader.dataset, data_root=None)'
    wrapper = f"dict(_delete_=True, type='Rooted', root='data', dataset={inner})"
    getattr(project, task)(
        imports,
        HOOK.format('').splitlines()[-1],
        f'train_dataloader = dict(dataset={wrapper})',
        'val_cfg = val_dataloader = val_evaluator = None',
    )
    report = project.check()
    assert (report['findings'], report['gaps']) == ([], [])
    assert report['coverage']['train'] == {'checked': 6, 'total': 6}
    assert project.train()


def test_placeholder_instances_of_an_unlabelled_test_split(project):
    imports = project.module("""
        from mmdet.datasets import CocoDataset

        @DATASETS.register_module(force=True)
        class Unlabelled(CocoDataset):
            def parse_data_info(self, raw):
                return dict(super().parse_data_info(raw), instances=[dict(bbox=[], bbox_label=[])])
    """)
    dataset = "dict(_base_.val_dataloader.dataset, type='Unlabelled')"
    project.coco(imports, f'test_dataloader = dict(dataset={dataset})')
    report = project.check()
    assert (rules(report), report['gaps']) == ([], [])
