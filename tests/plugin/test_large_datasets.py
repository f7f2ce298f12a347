"""The work follows the sample, and not the dataset."""

import gc
import os
import pty
import random
import string
import subprocess
import sys

import numpy as np
import pytest
from kit import HOOK, classes, stripes, write
from mmengine import Config

from mmlabelcheck import LabelCheckError
from mmlabelcheck.hosts.openmmlab.data.sampling import Sampling
from mmlabelcheck.hosts.openmmlab.runtime.job import list_samples, open_job
from mmlabelcheck.labels.contents.mask_fit import DecodedPairs


@pytest.mark.parametrize('length', [5000, 40_001, 65_536])
def test_the_first_sample_is_spread_over_the_dataset(length):
    positions = Sampling(0.1, 10).positions(length)
    assert length / 11 < len(set(positions)) == len(positions) < length / 9
    assert positions[0] < length / 10 and length * 0.9 < positions[-1] < length


def test_the_worker_reads_the_labels_that_the_job_has_not_listed(project, monkeypatch):
    monkeypatch.setattr('mmlabelcheck.hosts.openmmlab.runtime.job._MOST_SAMPLES', 32)
    monkeypatch.setattr('mmlabelcheck.hosts.openmmlab.data.sampling._FEWEST', 16)
    project.seg(HOOK.format('time_budget=None, check_batches=False'), train=125)
    runner = project.runner()
    assert runner.train_loop
    (source,) = list_samples(runner, open_job(runner, ['train'], 1)).sources
    assert (
        len(source.listing.labels) == 32 and 'data/masks/train/99.png' not in source.listing.labels
    )
    write('data/masks/train/99.png', stripes((0, 1, 9)))
    with pytest.raises(LabelCheckError, match='99.png'):
        project.train()


def test_no_dataset_of_many_goes_through_all_the_others(project, monkeypatch, no_worker):
    walks = []
    monkeypatch.setattr(gc, 'collect', lambda: walks.append('garbage'))
    monkeypatch.setattr(
        'mmlabelcheck.engine.contents.DecodedPairs',
        lambda *given: walks.append('images') or DecodedPairs(*given),
    )

    def walks_with(count):
        for number in range(count):
            project.masks(root=f'data{number}', train=2, val=0)
        parts = ', '.join(f"dict(one, data_root='data{number}')" for number in range(count))
        project.seg(
            'one = _base_.train_dataloader.dataset',
            f"joined = dict(_delete_=True, type='ConcatDataset', datasets=[{parts}])",
            'train_dataloader = dict(dataset=joined)',
        )
        walks.clear()
        assert project.check()['coverage']['train']['checked'] == 2 * count
        return list(walks)

    few = walks_with(2)
    assert 'images' in few and walks_with(6) == few


def test_a_misspelt_name_among_thousands_takes_one_screen(project):
    names = [f'{number * 7919:x}_kind' for number in range(3000)]
    project.coco(classes('0_knid', *names[1:]), 'model = dict(bbox_head=dict(num_classes=3000))')
    for split in ('train', 'val'):
        with project.edit(split) as document:
            document['categories'] = [dict(id=n, name=name) for n, name in enumerate(names, 1)]
    printed = project.run('check config.py').out
    assert "'0_knid'" in printed and len(printed) < 3000


def test_a_terminal_hears_what_is_going_on(project):
    project.seg()
    ours, theirs = pty.openpty()
    command = [sys.executable, '-m', 'mmlabelcheck', 'check', 'config.py']
    with subprocess.Popen(command, stderr=theirs, env={**os.environ, 'TERM': 'xterm'}) as process:
        os.close(theirs)
        seen = b''
        while b'loading the config' not in seen:
            seen += os.read(ours, 4096)  # it raises once the process has ended
        process.kill()
    os.close(ours)


def many_names(project, in_the_config, in_the_files):
    project.coco(
        classes(*in_the_config), f'model = dict(bbox_head=dict(num_classes={len(in_the_config)}))'
    )
    for split in ('train', 'val'):
        with project.edit(split) as document:
            document['categories'] = [dict(id=n, name=one) for n, one in enumerate(in_the_files, 1)]
            first = document['annotations'][0]
            document['annotations'] = [
                dict(first, id=n, category_id=n) for n in range(1, len(in_the_files) + 1)
            ]
    report = project.check(ignore=['boxes-repeated'])
    return next(one for one in report['findings'] if one['rule'] == 'class-name-mismatch')


def words(count):
    dice = random.Random(0)
    return [''.join(dice.choices(string.ascii_lowercase, k=9)) for _ in range(count)]


@pytest.mark.slow
@pytest.mark.parametrize('slip', ['{}s'.format, 'x{}'.format, str.upper])
def test_hundreds_of_misspelt_names_are_all_repaired(project, slip):
    names = words(300)
    finding = many_names(project, [*names[:50], *map(slip, names[50:])], names)
    assert '(and 249 more names), so 500 boxes' in finding['message']
    project.run('fix config.py -o fixed.py')
    assert list(Config.fromfile('fixed.py').train_dataloader.dataset.metainfo.classes) == names


def test_a_name_that_resembles_none_is_not_dropped_beside_a_misspelt_one(project):
    finding = many_names(project, ['ants', 'wasp', 'fly'], ['ant', 'bee', 'fly', 'moth'])
    assert not finding['fixes'] and "No file has 'wasp' either." in finding['notes']
    many_names(project, ['ants', 'wasp', 'fly'], ['ant', 'bee', 'fly'])
    project.run('fix config.py -o fixed.py')
    kept = Config.fromfile('fixed.py').train_dataloader.dataset.metainfo.classes
    assert list(kept) == ['ant', 'bee', 'fly']


def test_masks_with_hundreds_of_flat_regions_are_no_photos(project):
    write(
        'masks/a.png', np.kron(np.arange(256, 512).reshape(16, 16), np.ones((32, 32))).astype('u2')
    )
    result = project.run('scan masks')
    assert result.status == 0 and 'photo' not in result.out


def test_one_likeness_among_many_other_names_is_not_the_cause(project):
    names = words(60)
    finding = many_names(project, [f'{names[0]}s', *names[31:]], names[:30])
    assert 'has no category' in finding['message']
