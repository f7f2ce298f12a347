import json
import math
import shlex

import pytest
import torch
from kit import HOOK, both, classes, heads, stripes, write

import mmlabelcheck
from mmlabelcheck.hosts.openmmlab.config.loading import parse_options


def stats(project, options=''):
    return json.loads(project.run(f'stats config.py --format json {options}').out)


@pytest.fixture
def uneven(project):
    project.seg(both('reduce_zero_label=True'), values=(1, 2, 0), train=2)
    write('data/masks/train/1.png', stripes((1,)))


def test_counts_follow_the_mapping(project, uneven):
    train = stats(project)['splits']['train']
    assert (train['counts'], train['images'], train['ignored']) == ([2304, 384, 0], [2, 1, 0], 384)
    assert '#' * 24 in project.run('stats config.py').out


@pytest.mark.parametrize(
    'method, expected',
    [
        ('median-frequency', [0.5 / 0.75, 0.5 / 0.25, 1]),
        ('inverse-log', [1 / math.log(1.02 + 6 / 7), 1 / math.log(1.02 + 1 / 7), 1]),
        ('inverse-sqrt', [2 / (1 + 6**0.5), 2 / (1 + 6**-0.5), 1]),
    ],
)
def test_weights(project, uneven, method, expected):
    assert stats(project, f'--weights {method}')['class_weight'] == pytest.approx(
        expected, abs=1e-4
    )


@pytest.mark.mostly_slow
@pytest.mark.parametrize(
    'lines, values, length',
    [
        ([], (0, 1, 2, 255), 3),
        ([heads('num_classes=5')], (0, 1, 2, 255), 5),
        (
            [
                classes('a', 'b'),
                heads(
                    'num_classes=2, out_channels=1, '
                    "loss_decode=dict(type='CrossEntropyLoss', use_sigmoid=True)"
                ),
            ],
            (0, 1),
            1,
        ),
    ],
)
def test_what_it_prints_trains(project, lines, values, length):
    project.seg(HOOK.format(''), *lines, values=values, size=(48, 24))
    found = stats(project)
    assert len(found['class_weight']) == length
    losses = project.train(**parse_options(shlex.split(found['cfg_options'])[1:]))
    assert all(map(math.isfinite, losses))
    assert losses != project.train()


def test_a_query_head_is_weighted_by_its_masks_and_not_by_their_size(project):
    head = """
        _base_.model.auxiliary_head = None
        _base_.model.decode_head = dict(
            type='Mask2FormerHead', num_classes=3,
            loss_cls=dict(type='mmdet.CrossEntropyLoss', class_weight=[1.0] * 3 + [0.1]))
    """
    project.seg(head, values=(0, 0, 0, 1, 2), train=2)
    write('data/masks/train/1.png', stripes((0, 0, 0, 1)))
    found = stats(project)
    assert (found['targets'], found['class_weight']) == ('masks', [1, 1, 2, 0.1])


def test_a_repeated_dataset_counts_as_often_as_it_trains(project):
    project.masks(values=(2,), root='more')
    project.seg(
        """
        inner = _base_.train_dataloader.dataset
        repeated = dict(type='RepeatDataset', times=4, dataset=dict(inner, data_root='more'))
        _base_.train_dataloader.dataset = dict(type='ConcatDataset', datasets=[inner, repeated])
        """,
        values=(0, 1),
    )
    dataset = project.runner().train_dataloader.dataset
    labels = torch.cat([dataset[i]['data_samples'].gt_sem_seg.data for i in range(len(dataset))])
    shares = labels.flatten().bincount() / labels.numel()
    expected = (1 / torch.log(1.02 + shares)).tolist()
    weights = stats(project, '--weights inverse-log')['class_weight']
    assert weights == pytest.approx(expected, abs=1e-3)


def test_boxes_are_accounted_for(project):
    project.coco(classes('ant', 'bee'))
    project.change(count=1, iscrowd=1)
    train = stats(project)['splits']['train']
    assert train['counts'] == [5, 6]
    assert train['reasons'] == {'crowd': {'ant': 1}, 'class-not-listed': {'fly': 6}}


@pytest.mark.parametrize('void', [255, 0, -100])
@pytest.mark.parametrize('avg_non_ignore', [False, True])
def test_weighted_loss_equals_pytorchs(void, avg_non_ignore):
    torch.manual_seed(0)
    scores, labels = torch.randn(2, 3, 5, 7, requires_grad=True), torch.randint(3, (2, 5, 7))
    labels[0, :2] = void
    weights = [0.2, 1.0, 5.0]
    loss = mmlabelcheck.WeightedCrossEntropyLoss(
        class_weight=weights, avg_non_ignore=avg_non_ignore
    )
    ours = loss(scores, labels, ignore_index=void)
    theirs = torch.nn.functional.cross_entropy(
        scores, labels, torch.tensor(weights), ignore_index=void
    )
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(*(torch.autograd.grad(value, scores) for value in (ours, theirs)))
    assert loss(scores, torch.full_like(labels, void), ignore_index=void) == 0
