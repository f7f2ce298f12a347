"""The weights of the frozen backbone, the cache of its features, and what it refuses."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import trained
from kit import write
from safetensors.numpy import load_file, save_file
from scenes import write_backbone, write_config, write_scenes

import mmlabelcheck
from mmlabelcheck.auditing.untrained.backbone import Backbone
from mmlabelcheck.auditing.untrained.folds import assign_folds
from mmlabelcheck.auditing.untrained.images import LabelledData, LabelledImage
from mmlabelcheck.auditing.untrained.weights import read_weights
from mmlabelcheck.core.report import Sample

AUDIT = 'audit config.py --backbone tiny.safetensors'


@pytest.fixture
def scenes(project):
    write_scenes({'train': 12, 'val': 3})
    write_config('boxes')
    write_backbone()
    return project


@pytest.fixture
def described(monkeypatch):
    """A list that gains an entry whenever the backbone runs."""
    calls, describe = [], Backbone.describe
    monkeypatch.setattr(Backbone, 'describe', lambda *given: calls.append(1) or describe(*given))
    return calls


def audit(**options):
    return mmlabelcheck.audit('config.py', backbone='tiny.safetensors', **options).to_dict()


@pytest.mark.slow
def test_only_new_and_changed_images_cost_time(scenes, described):
    first = audit()
    assert len(described) == 15 and audit() == first and len(described) == 15
    write('data/images/train/003.jpg', Path('data/images/val/001.jpg').read_bytes())
    changed = audit()
    assert len(described) == 16 and changed != first
    assert audit(no_cache=True) == changed and len(described) >= 31


@pytest.mark.slow
def test_the_cache_stays_within_its_limit(scenes, monkeypatch):
    monkeypatch.setenv('MMLABELCHECK_CACHE_MB', '1')
    assert audit() == audit(no_cache=True)
    files = Path(os.environ['MMLABELCHECK_CACHE_DIR']).rglob('*')
    assert 2**19 < sum(file.stat().st_size for file in files) <= 2**20


@pytest.mark.slow
def test_without_a_network_it_says_which_file_to_fetch(scenes):
    variables = dict(os.environ, HF_HUB_OFFLINE='1', HF_HOME='hub', HF_HUB_CACHE='hub')
    command = [sys.executable, '-m', 'mmlabelcheck', 'audit', 'config.py']
    done = subprocess.run(command, env=variables, capture_output=True, text=True)
    words = ' '.join(done.stderr.split())
    assert done.returncode == 2 and 'Traceback' not in words
    assert (
        words.index('downloading') < words.index('/model.safetensors') < words.index('--backbone')
    )


@pytest.mark.mostly_slow
@pytest.mark.parametrize(
    'words, message',
    [
        ('--backbone config.py', 'is no safetensors file'),
        ('--backbone nothing', 'is not a file'),
        ('--backbone other.safetensors', 'holds no weights of DINOv2'),
        ('--device toaster', "'toaster' cannot be used"),
        ('--only july', 'no image of train or val matches'),
        ('--split test', 'no labelled images in test'),
        ('--max-samples 5', 'needs 10 training images'),
        ('config.py', 'give only one of them'),
    ],
)
def test_bad_arguments_are_refused(scenes, words, message):
    tensors = load_file('tiny.safetensors')
    del tensors['blocks.2.mlp.fc1.bias']
    save_file(tensors, 'other.safetensors')
    result = scenes.run(f'{AUDIT} {words}')
    assert result.status == 2 and message in ' '.join(result.err.split())


@pytest.mark.slow
def test_specks_in_huge_images_are_refused(scenes):
    write_scenes({'train': 10, 'val': 1}, size=(2400, 1800), sides=(6, 8))
    result = scenes.run(AUDIT)
    assert result.status == 2 and 'too small for images of 2400 x 1800' in result.err


def test_an_unreadable_image_is_a_gap_and_the_rest_is_audited(scenes):
    write('data/images/train/003.jpg', b'nothing')
    report = audit()
    assert report['gaps'] and '003.jpg' in str(report['not_checked'])
    assert report['coverage']['train'] == dict(checked=11, total=12)
    assert 'cannot be read' in scenes.run(f'{AUDIT} --only 003.jpg').err


def test_the_frames_of_a_sequence_share_a_fold():
    random = np.random.default_rng(0)
    thumbnails = {}
    for clip in range(10):
        scene = random.integers(20, 230, 256)
        for frame in range(8):
            moved = scene + random.integers(-3, 4, 256)
            thumbnails[f'videos/clip{clip}/frame_{frame:04}.jpg'] = moved.astype('u1').tobytes()
    images = [LabelledImage(Sample(p, image=p), (9, 9), True, frozenset()) for p in thumbnails]
    dealt = assign_folds(LabelledData((), {'train': images}, {}), thumbnails).splits['train']
    assert len({(Path(image.path).parent, image.fold) for image in dealt}) == 10
    assert np.bincount([image.fold for image in dealt]).tolist() == [16] * 5


@pytest.mark.slow
def test_two_ranks_under_torchrun_give_the_result_of_one_process(scenes):
    done = trained.run_two_ranks(*AUDIT.split(), '--format', 'json')
    shared, alone = json.loads(done.stdout), audit()
    assert shared['coverage'] == alone['coverage'] and shared['suspects'] == alone['suspects']


@pytest.mark.weights
def test_the_real_weights_give_the_features_of_transformers():
    """The numbers come from Dinov2Model of Transformers, for the same pixels."""
    pixels = (np.indices((28, 42, 3)).prod(0) % 256).astype(np.uint8)
    features = Backbone(read_weights(None), 'cpu').describe(pixels)
    assert features.shape == (2, 3, 3 * 384)
    expected = [-1.0766, -0.1608, -0.1376, -0.64, 0.1046, -0.6181]
    assert features[1, 2, ::192] == pytest.approx(expected, abs=2e-3)
