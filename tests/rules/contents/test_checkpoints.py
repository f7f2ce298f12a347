"""The classes of a checkpoint against the config's."""

import os
import pickle
import random
import tracemalloc
import zipfile
from pathlib import Path

import photos
import pytest
import torch
from kit import HOOK, alarms, rules, write
from mangling import mangled

from mmlabelcheck import LabelCheckError
from mmlabelcheck.core.reading import AS_CHECKPOINT
from mmlabelcheck.formats.checkpoint import CHECKPOINT, read_checkpoint
from mmlabelcheck.formats.common.base import Job

NAMES = ('background', 'leaf', 'stem')
EXCHANGED = ('background', 'stem', 'leaf')
TEST = """
    test_dataloader, test_evaluator = _base_.val_dataloader, _base_.val_evaluator
    test_cfg = dict()
"""


class Trap:
    def __reduce__(self):
        return os.mkdir, ('sprung',)


@pytest.mark.mostly_slow
@pytest.mark.parametrize('zipped', [True, False])
@pytest.mark.parametrize(
    'trained_on, expected',
    [
        (NAMES, []),
        (('Background', 'LEAF', 'stem'), []),
        (EXCHANGED, ['error']),
        ((*NAMES, 'root'), ['error']),
        (NAMES[:2], ['error']),
        (('Hintergrund', 'Blatt', 'Stiel'), ['warning']),
    ],
)
def test_a_tested_checkpoint(project, trained_on, expected, zipped):
    project.seg()
    photos.checkpoint(trained_on, _use_new_zipfile_serialization=zipped)
    assert [one['severity'] for one in alarms(project.check(checkpoint='old.pth'))] == expected
    assert project.run('check config.py --checkpoint old.pth').status == (expected == ['error'])


@pytest.mark.slow
def test_one_that_the_host_wrote(project, monkeypatch):
    # Since torch 2.6, MMEngine cannot load its own checkpoints without this.
    monkeypatch.setenv('TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD', '1')
    saves = dict(_delete_=True, type='CheckpointHook', by_epoch=False, interval=6)
    project.seg(TEST)
    project.train(**{'default_hooks.checkpoint': saves})
    project.config('segmentation', TEST, HOOK.format(''))
    assert project.runner(load_from='work/iter_6.pth').test()
    reordered = [
        f'_base_.{s}_dataloader.dataset.metainfo.classes = {EXCHANGED}' for s in ('train', 'val')
    ]
    project.config('segmentation', *reordered, TEST, HOOK.format(''))
    with pytest.raises(LabelCheckError, match='scored as other classes'):
        project.runner(load_from='work/iter_6.pth').test()
    with pytest.raises(LabelCheckError, match='meanings exchanged'):
        project.train(resume=True)
    assert project.train(load_from='work/iter_6.pth')


@pytest.mark.parametrize('zipped', [True, False])
def test_none_of_its_code_is_run(project, zipped):
    project.seg()
    content = dict(meta=dict(CLASSES=EXCHANGED, trap=Trap()), state_dict={})
    torch.save(content, 'old.pth', _use_new_zipfile_serialization=zipped)
    assert rules(project.check(checkpoint='old.pth')) == ['checkpoint-differs']
    assert not Path('sprung').exists()


def test_its_tensors_are_not_read(project):
    project.seg()
    photos.checkpoint(NAMES, outputs=5, path='whole.pth')
    with zipfile.ZipFile('whole.pth') as whole, zipfile.ZipFile('old.pth', 'w') as hollow:
        hollow.writestr('whole/data.pkl', whole.read('whole/data.pkl'))
    assert rules(project.check(checkpoint='old.pth')) == ['checkpoint-differs']


@pytest.mark.mostly_slow
@pytest.mark.parametrize('content', [b'', b'text', b'PK\x03\x04 cut', pickle.dumps([1])])
def test_one_that_cannot_be_read_is_not_checked(project, content):
    project.seg("load_from = 'old.pth'")
    write('old.pth', content)
    report = project.check()
    assert not alarms(report) and 'the classes of old.pth' in ' '.join(report['not_checked'])


def test_a_url_is_not_fetched_and_a_missing_file_is_refused(project):
    project.seg("load_from = 'https://example.invalid/old.pth'", 'resume = True')
    report = project.check()
    assert 'a URL is not fetched' in ' '.join(report['not_checked'])
    result = project.run('check config.py --checkpoint nowhere.pth')
    assert result.status == 2 and 'nowhere.pth' in result.err


def test_a_tested_one_that_is_cut_short(project):
    project.seg()
    photos.checkpoint(NAMES)
    write('old.pth', Path('old.pth').read_bytes()[:300])
    assert rules(project.check(checkpoint='old.pth')) == ['unreadable-files']


@pytest.mark.parametrize('zipped', [True, False])
def test_mangled_checkpoints_are_read_or_refused(zipped):
    photos.checkpoint(NAMES, _use_new_zipfile_serialization=zipped)
    sound, dice, refused = Path('old.pth').read_bytes(), random.Random(5), 0
    for _ in range(int(os.environ.get('FUZZ_ROUNDS', 200))):
        result = read_checkpoint(Job(AS_CHECKPOINT, str(write('old.pth', mangled(sound, dice)))))
        assert CHECKPOINT.readers[0].dump(result) if not result.error else result.error.text
        refused += bool(result.error)
    assert refused


@pytest.mark.parametrize('damage', [b'Nr\0\0\0\x04', b'\x96' + bytes([0, 0, 0, 64, 0, 0, 0, 0])])
def test_a_damaged_number_takes_no_memory(damage):
    """The first is a place far off in the loader's table, and the second a length."""
    with zipfile.ZipFile('old.pth', 'w') as archive:
        archive.writestr('old/data.pkl', b'\x80\x02' + damage + b'.')
    tracemalloc.start()
    try:
        result = read_checkpoint(Job(AS_CHECKPOINT, 'old.pth'))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert result.error and peak < 2**24
