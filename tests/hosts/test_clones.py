"""A real copy of MMSegmentation, to which the user has added, and which they have edited."""

import importlib.util
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from kit import ONEDL, both, heads, rules, write

EDGE_HEAD = """
from mmseg.registry import MODELS
from .fcn_head import FCNHead

@MODELS.register_module()
class EdgeHead(FCNHead):
    def _stack_batch_gt(self, samples):
        labels = super()._stack_batch_gt(samples)
        return (labels != labels.roll(1, -1)).long()
"""
SCRIPT = """
import importlib.util, json, sys, mmlabelcheck
reports = [mmlabelcheck.check(path).to_dict()['findings'] for path in sys.argv[1:]]
alarms = [[(f['rule'], f['severity']) for f in one if f['severity'] != 'info'] for one in reports]
print(json.dumps([importlib.util.find_spec('mmseg').origin, *alarms]))
"""


def edit(file, old, new):
    text = Path('clone/mmseg', file).read_text()
    assert old in text
    write(f'clone/mmseg/{file}', text.replace(old, new, 1))


@pytest.mark.slow
@pytest.mark.skipif(ONEDL, reason='a clone of that fork is not told from an edited one')
def test_additions_and_edits_are_the_users_own_and_the_rest_is_stock(project):
    installed = Path(importlib.util.find_spec('mmseg').origin).parent
    shutil.copytree(installed, 'clone/mmseg', ignore=shutil.ignore_patterns('.mim', 'configs'))
    write('clone/mmseg/models/decode_heads/edge.py', EDGE_HEAD)
    edit('models/decode_heads/__init__.py', '__all__', 'from .edge import EdgeHead\n__all__')
    edit('models/decode_heads/decode_head.py', 'loss = dict()', 'loss = dict()  # a remark')
    line = "results['gt_seg_map'] = gt_semantic_seg"
    edit('datasets/transforms/loading.py', line, f'{line} // 100')
    edit('evaluation/metrics/iou_metric.py', 'mask = (label !=', 'mask = (label % 255 !=')
    configs = {
        'valid': ["model = dict(auxiliary_head=dict(type='EdgeHead', num_classes=2))"],
        'small_head': [heads('num_classes=2')],
        'bad_val': [heads('num_classes=2'), both("metainfo=dict(classes=('a', 'b'))")],
    }
    for name, lines in configs.items():
        values = {'train': (0, 100), 'val': (0, 100, 200)} if name == 'bad_val' else (0, 100, 200)
        project.masks(values, root=name)
        roots = [f'_base_.{s}_dataloader.dataset.data_root = {name!r}' for s in ('train', 'val')]
        project.config('segmentation', *lines, *roots)
        shutil.move('config.py', f'{name}.py')
    paths = os.pathsep.join([os.path.abspath('clone'), os.environ.get('PYTHONPATH', '')])
    command = [sys.executable, '-c', SCRIPT, *(f'{name}.py' for name in configs)]
    done = subprocess.run(command, env={**os.environ, 'PYTHONPATH': paths}, capture_output=True)
    file, valid, small_head, bad_val = json.loads(done.stdout.splitlines()[-1])
    assert 'clone' in file and valid == []
    assert small_head == [['head-too-small', 'error']]  # a remark is no edit
    assert [severity for _, severity in bad_val] == ['warning']  # its metric was edited


def test_an_edit_of_the_loss_that_a_head_has_by_default(project, monkeypatch):
    from mmseg.models import CrossEntropyLoss

    forward = CrossEntropyLoss.forward

    def with_void(self, scores, labels, **arguments):
        return forward(self, scores, labels.masked_fill(labels == 7, 255), **arguments)

    monkeypatch.setattr(CrossEntropyLoss, 'forward', with_void)
    lines = [f"_base_.model.{key}_head.pop('loss_decode', None)" for key in ('decode', 'auxiliary')]
    project.seg(*lines, values={'train': (0, 1, 2, 7), 'val': (0, 1, 2)})
    assert rules(project.check(deep=True)) == []


def test_an_edited_class_is_called_edited_with_its_method(project, monkeypatch):
    from mmseg.evaluation import IoUMetric

    process = IoUMetric.process
    monkeypatch.setattr(IoUMetric, 'process', lambda *arguments: process(*arguments))
    project.seg(values={'train': (0, 1, 2), 'val': (0, 1, 2, 7)})
    assert 'your edited IoUMetric.process' in str(project.check()['findings'])


def test_the_mapping_in_the_entries_wins_over_an_edit_that_is_not_noticed(
    project, monkeypatch, no_worker
):
    from mmseg.datasets import BaseSegDataset

    from mmlabelcheck.hosts.openmmlab.data import datasets

    listed = BaseSegDataset.load_data_list

    def with_a_map(self):
        return [dict(entry, label_map={100: 1, 200: 2}) for entry in listed(self)]

    # The stock function is named as the wrapped one, so the edit looks like the released code.
    with_a_map.__wrapped__ = listed
    monkeypatch.setattr(BaseSegDataset, 'load_data_list', with_a_map)
    monkeypatch.setattr(datasets, '_seen_to_differ', set())
    project.seg(values=(0, 100, 200))
    assert rules(project.check()) == []
    assert project.train_and_validate()
