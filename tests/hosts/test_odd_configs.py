"""Config values of any kind give a report or a refusal, never a traceback."""

import ast
import os
import random
import re

import pytest
from kit import both, rules, write
from mmengine import Config

import mmlabelcheck

VALUES = [None, 0, -1, 2, 2.5, 10**12, True, 'x', '3', '', [], (), {}, [1, 2], ['a'], [[1]]]
OPTIONAL_KEYS = {
    'dataset': 'indices filter_cfg ignore_index reduce_zero_label ann_file backend_args test_mode',
    'decode_head': 'ignore_index out_channels loss_decode',
    'metainfo': 'palette',
    'val_evaluator': 'ignore_index',
    'data_preprocessor': 'seg_pad_val size_divisor',
    'filter_cfg': 'min_size bbox_min_size',
    'loss_decode': 'class_weight use_sigmoid',
}
COMMANDS = ['check odd.py --html r.html', 'fix odd.py -o new.py --force', 'stats odd.py']


def places(tree, name=''):
    """Each container with one of its keys, and the keys that it might have."""
    if isinstance(tree, dict):
        keys = [key for key in tree if not re.search('backbone|neck|optim', key)]
        yield from ((tree, key) for key in OPTIONAL_KEYS.get(name, '').split())
    else:
        keys = range(len(tree)) if isinstance(tree, list) else ()
    for key in keys:
        yield tree, key
        yield from places(tree[key], key)


@pytest.mark.slow
@pytest.mark.parametrize('build', ['seg', 'coco', 'voc'])
def test_mangled_values_give_no_traceback(project, build):
    getattr(project, build)()
    original, dice = repr(Config.fromfile('config.py').to_dict()), random.Random(7)
    for _ in range(int(os.environ.get('FUZZ_ROUNDS', 60)) // 3):
        tree = ast.literal_eval(original)
        container, key = dice.choice(list(places(tree)))
        container[key] = dice.choice(VALUES)
        write('odd.py', '\n'.join(f'{name} = {value!r}' for name, value in tree.items()))
        result = project.run(dice.choice(COMMANDS))
        # Not "Traceback": MMEngine's logger prints one once an earlier test's stream is closed.
        assert 'bug in mmlabelcheck' not in result.err, f'{key} = {container[key]!r}: {result.err}'


@pytest.mark.parametrize(
    'line',
    [
        "train_dataloader = dict(batch_size=['a'])",
        'val_dataloader = dict(dataset=dict(metainfo=dict(classes=2.5)))',
    ],
)
def test_a_value_that_only_the_real_pipeline_meets(project, line):
    project.coco(line)
    assert 'bug in mmlabelcheck' not in ''.join(project.run('check config.py --html r.html')[1:])


def test_own_dataset_may_take_a_list_of_files(project):
    line = project.module("""
        from mmdet.datasets import CocoDataset

        @DATASETS.register_module(force=True)
        class SeveralFiles(CocoDataset):
            def _join_prefix(self):
                self.data_prefix = dict(img='data/images')

            def load_data_list(self):
                files, found = self.ann_file, []
                for self.ann_file in files:
                    found += super().load_data_list()
                self.ann_file = files
                return found
    """)
    files = ['data/train.json', 'data/train.json']
    project.coco(
        line, f"train_dataloader = dict(dataset=dict(type='SeveralFiles', ann_file={files}))"
    )
    report = project.check()
    assert rules(report) == [] and report['coverage']['train']['checked'] == 12


def test_hook_explains_the_crash(project):
    project.seg(
        both("data_prefix='images'"),
        "default_hooks = dict(label_sanity=dict(type='mmlabelcheck.LabelSanityHook'))",
    )
    with pytest.raises(mmlabelcheck.LabelCheckError, match='has to be a dict of paths'):
        project.train()
