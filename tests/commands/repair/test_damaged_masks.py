"""Masks that were compressed or blended come back as they were."""

import re
from pathlib import Path

import cv2
import numpy as np
import pytest
from advice import follow, least_iou, loaded, scanned, scene, scenes
from kit import alarms, both, write
from PIL import Image

from mmlabelcheck.commands.convert import edges

LEVELS = np.array([0, 76, 150], np.uint8)
COLOURS = np.array([[0, 0, 0], [128, 0, 0], [255, 0, 0]], np.uint8)  # the second is a blend too
PALETTE = both(f'metainfo=dict(palette={COLOURS.tolist()})')
JPEG = both("seg_map_suffix='.jpg'")
PRIMARIES = np.eye(3, dtype=np.uint8) * 255
JPEG_WITH_PALETTE = both(f"seg_map_suffix='.jpg', metainfo=dict(palette={PRIMARIES.tolist()})")


def blurred(image):
    return cv2.GaussianBlur(image, (3, 3), 0)


@pytest.mark.mostly_slow
@pytest.mark.parametrize(
    'save, suffix, lines',
    [
        (lambda ids: LEVELS[ids], '.jpg', [JPEG]),
        (lambda ids: blurred(LEVELS[ids]), '.png', []),
        (lambda ids: blurred(COLOURS[ids]), '.png', [PALETTE]),
        (lambda ids: PRIMARIES[ids], '.jpg', [JPEG_WITH_PALETTE]),
    ],
    ids=['grey-jpeg', 'grey-blended', 'colour-blended', 'colour-jpeg'],
)
def test_the_host_loads_the_true_ids_after_the_repair(project, save, suffix, lines):
    truth = scenes(save, suffix)
    project.config('segmentation', *lines)
    (finding,) = alarms(project.check())
    assert finding['fixes'] == []
    assert project.run(finding['conversions'][0]['fix_command']).status == 0
    assert least_iou(loaded(project)[1], truth) > 0.96


def test_an_edge_does_not_become_the_class_that_lies_between_its_sides(project):
    truth = np.zeros((60, 120), np.uint8)
    truth[10:50, 10:40], truth[10:50, 80:110] = 1, 2
    damaged = blurred(LEVELS[truth])
    assert (abs(damaged[:, 60:].astype(int) - 76) < 20).any()
    write('in/a.png', damaged)
    assert project.run('convert in out --map 0=0,76=1,150=2 --stray nearest').status == 0
    assert set(np.asarray(Image.open('out/a.png'))[:, 60:].ravel()) == {0, 2}


def test_guessed_pixels_are_counted_and_shown(project):
    truth = scene(0)
    damaged = LEVELS[truth]
    damaged[0, :7] = 5
    write('in/a.png', damaged)
    write('in/b.png', LEVELS[scene(1)])
    printed = project.run('convert in out --map 0=0,76=1,150=2 --stray nearest').out
    assert re.search(r'guessed the class of 7 pixels \(.*\) in 1 mask', printed)
    assert np.array_equal(Image.open('out/a.png'), truth)
    (preview,) = Path('out_preview').iterdir()
    picture = np.asarray(Image.open(preview))
    assert picture.shape[1] > 3 * truth.shape[1]
    assert np.all(picture[:, -truth.shape[1] :] == (255, 0, 80), axis=2).sum() == 7


def test_sound_masks_get_no_pictures(project):
    write('in/a.png', LEVELS[scene(0)])
    assert 'guessed' not in project.run('convert in out --dense --stray nearest').out
    assert not Path('out_preview').exists()


def test_a_large_mask_is_restored_in_strips_as_a_whole_one_is(project, monkeypatch):
    write('in/a.png', blurred(LEVELS[np.vstack([scene(seed) for seed in range(6)])]))
    project.run('convert in whole --dense --stray nearest')
    monkeypatch.setattr(edges, '_STRIP', 1)
    project.run('convert in strips --dense --stray nearest')
    assert Path('strips/a.png').read_bytes() == Path('whole/a.png').read_bytes()


def test_dense_does_not_make_classes_of_blended_edges(project):
    write('in/a.png', blurred(LEVELS[scene(0)]))
    assert 'Add --stray nearest' in project.run('convert in out --dense').err


@pytest.mark.mostly_slow
@pytest.mark.parametrize(
    'save, suffix',
    [
        (lambda ids: blurred(LEVELS[ids]), '.png'),
        (lambda ids: LEVELS[ids], '.jpg'),
        (lambda ids: LEVELS[ids], '.png'),
        (lambda ids: ids + 1, '.png'),
    ],
    ids=['blended', 'jpeg', 'grey-levels', 'from-one'],
)
def test_scan_and_check_agree(project, save, suffix):
    truth = scenes(save, suffix)
    project.config('segmentation', both(f'seg_map_suffix={suffix!r}'))
    (checked,), (found,) = alarms(project.check()), scanned(project, 'data/masks --num-classes 3')
    assert found['rule'] == checked['rule']
    assert [fix['name'] for fix in found['fixes']] == [fix['name'] for fix in checked['fixes']]
    if not found['fixes']:
        _, folder = follow(project, found)
        masks = [np.asarray(Image.open(path)) for path in sorted(Path(folder, 'val').iterdir())]
        assert least_iou(masks, truth) > 0.96
