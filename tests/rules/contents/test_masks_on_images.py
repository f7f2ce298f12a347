"""Masks that lie wrongly are named, and their repair gives back the true ones."""

import json
from pathlib import Path

import cv2
import numpy as np
import photos
import pytest
from kit import HOOK, alarms, classes, heads, rules, with_palette, write
from PIL import Image

from mmlabelcheck import LabelCheckError
from mmlabelcheck.demo.shapes import SHAPES, write_dataset

MOVES = {
    'mirrored': np.fliplr,
    'upside down': np.flipud,
    'turned by 180 degrees': lambda ids: np.rot90(ids, 2),
    'turned left by 90 degrees': np.rot90,
    'turned right by 90 degrees': lambda ids: np.rot90(ids, -1),
    'transposed': np.transpose,
}
TRUE = [photos.truth('train', number)[1] for number in range(photos.COUNTS['train'])]


def repaired(project):
    """The training masks, as the host loads them after `fix --convert`."""
    result = project.run(
        'fix config.py -o fixed.py --convert --choose ' + rules(project.check())[0]
    )
    assert result.status == 0, result.out + result.err
    dataset = project.runner('fixed.py').train_dataloader.dataset
    paths = [dataset.get_data_info(index)['seg_map_path'] for index in range(len(dataset))]
    return np.array([np.asarray(Image.open(path)) for path in paths])


@pytest.mark.mostly_slow
@pytest.mark.parametrize('whole', [True, False])
@pytest.mark.parametrize('name', MOVES)
def test_an_arrangement(project, name, whole):
    photos.segmentation(project, change=lambda n, ids: MOVES[name](ids) if whole or n == 7 else ids)
    (finding,) = alarms(project.check())
    assert finding['rule'] == 'masks-misplaced' and finding['message'].endswith(name)
    assert finding['count'] == (24 if whole else 1)
    has_another_size = MOVES[name](TRUE[0]).shape != TRUE[0].shape
    assert finding['severity'] == ('error' if whole or has_another_size else 'warning')
    assert np.array_equal(repaired(project), TRUE)


@pytest.mark.slow
@pytest.mark.parametrize('right, down', [(12, 0), (-7, 9), (0, -25)])
def test_a_shift_is_undone_to_the_pixel(project, right, down):
    photos.segmentation(project, change=lambda n, ids: np.roll(ids, (down, right), (0, 1)))
    assert rules(project.check()) == ['masks-misplaced']
    masks = repaired(project)
    known = masks != 255
    assert np.array_equal(masks[known], np.array(TRUE)[known])
    assert known.sum() == 24 * (192 - abs(right)) * (144 - abs(down))


@pytest.mark.slow
def test_masks_that_have_the_name_of_their_neighbour(project):
    photos.segmentation(project, change=lambda n, ids: TRUE[(n + 1) % 24])
    (finding,) = alarms(project.check())
    assert (finding['rule'], finding['severity'], finding['count']) == (
        'masks-mispaired',
        'error',
        24,
    )
    assert np.array_equal(repaired(project), TRUE)


def test_an_image_whose_mask_is_nowhere_gets_only_void(project):
    photos.segmentation(project, change=lambda n, ids: TRUE[9] if n == 2 else ids)
    masks = repaired(project)
    assert (masks[2] == 255).all() and np.array_equal(np.delete(masks, 2, 0), np.delete(TRUE, 2, 0))


def test_a_repair_keeps_the_palette(project):
    photos.segmentation(project)
    write('data/masks/train/03.png', with_palette(TRUE[3][::-1].copy()))
    assert np.array_equal(repaired(project), TRUE)
    new = Image.open(next(Path('fixed_labels').rglob('03.png')))
    assert new.getpalette()[:9] == with_palette(TRUE[3]).getpalette()[:9]


def test_labels_that_follow_no_edges_are_not_checked(project):
    photos.segmentation(project, change=lambda n, ids: photos.shapes([n, 1000])[1])
    report = project.check(deep=True)
    assert not alarms(report) and 'train: whether the masks fit' in ' '.join(report['not_checked'])


def test_a_symmetric_scene_fits_as_it_lies(project):
    def draw(split, number):
        return [np.hstack([one[:, :96], one[:, 95::-1]]) for one in photos.truth(split, number)]

    photos.segmentation(project, draw=draw)
    assert rules(project.check(deep=True)) == []


def test_an_image_that_its_exif_turns(project):
    photos.segmentation(project)
    exif = Image.Exif()
    exif[0x0112] = 3
    upside_down = Image.fromarray(np.rot90(photos.truth('train', 1)[0], 2).copy())
    upside_down.save('data/images/train/01.jpg', exif=exif)
    assert rules(project.check()) == []
    write('data/masks/train/01.png', np.rot90(TRUE[1], 2).copy())
    assert rules(project.check()) == ['masks-misplaced']


def test_the_hook_stops_a_run_and_shows_both_arrangements(project):
    photos.segmentation(project, HOOK.format(''), change=lambda n, ids: ids[:, ::-1])
    with pytest.raises(LabelCheckError, match='mirrored'):
        project.train()
    assert 'where it fits' in Path('work/mmlabelcheck.html').read_text()


def test_the_hook_decodes_every_image_in_the_end(project):
    project.seg(HOOK.format('time_budget=None'), train=300)
    assert 'the pixels of 47 images' in project.check()['not_checked'][0]
    project.train()
    assert json.loads(Path('work/mmlabelcheck.json').read_text())['not_checked'] == []


def test_deep_decodes_each_image_once(project, monkeypatch, no_worker):
    from mmlabelcheck.formats.images import pixels

    photos.segmentation(project)
    decoded, calls = pixels.decode_image, []
    monkeypatch.setattr(pixels, 'decode_image', lambda *given: calls.append(1) or decoded(*given))
    project.check(deep=True)
    project.check(deep=True)
    assert len(calls) == 34


@pytest.mark.slow
def test_masks_that_were_exchanged_between_train_and_val(project):
    of_val = photos.truth('val', 4)[1]
    photos.segmentation(project, change=lambda n, ids: of_val if n == 2 else ids)
    write('data/masks/val/04.png', TRUE[2])
    (finding,) = alarms(project.check())
    assert finding['count'] == 2 and 'images/val/04.jpg' in json.dumps(finding)
    assert np.array_equal(repaired(project), TRUE)
    assert np.array_equal(Image.open('fixed_labels/val/04.png'), of_val)


@pytest.mark.mostly_slow
@pytest.mark.parametrize('dark', [1, 5, 20])
def test_dark_images_of_a_fixed_camera_keep_their_masks(project, dark):
    def draw(split, number):
        rng, ids = np.random.default_rng([number, len(split)]), TRUE[0]
        shown = photos.COLOURS[ids] * (split == 'val' or number >= dark)
        return (shown + photos.texture(rng) + 20).clip(0, 255).astype(np.uint8), ids

    photos.segmentation(project, draw=draw)
    assert rules(project.check(ignore='near-duplicates')) == []


def with_a_band(ids):
    square = np.ones((9, 9), np.uint8)
    return np.where(cv2.dilate(ids, square) == cv2.erode(ids, square), ids, np.uint8(255))


@pytest.mark.mostly_slow
@pytest.mark.parametrize(
    'change',
    [
        with_a_band,
        lambda ids: cv2.dilate(ids, np.ones((9, 9), np.uint8)),
        lambda ids: cv2.erode(ids, np.ones((7, 7), np.uint8)),
    ],
    ids=['a band of void', 'loose', 'tight'],
)
def test_outlines_beside_the_edges_are_no_shift(project, change):
    photos.segmentation(project, change=lambda n, ids: change(ids))
    assert rules(project.check()) == []


def test_single_masks_are_moved_only_on_request(project):
    photos.segmentation(project, change=lambda n, ids: ids[::-1] if n == 7 else ids)
    assert 'with no change' in project.run('fix config.py -o fixed.py --convert').out


def test_a_faint_image_keeps_its_mask_where_others_are_right(project):
    def draw(split, number):
        image, ids = photos.truth(split, number)
        return (photos.shapes([number, 7])[0] // 40 if number == 23 else image), ids

    photos.segmentation(project, draw=draw, change=lambda n, ids: ids[::-1] if n < 19 else ids)
    assert np.array_equal(repaired(project), TRUE)


@pytest.mark.slow
def test_empty_masks_move_with_their_neighbours(project):
    def draw(split, number):
        image, ids = photos.truth(split, number)
        empty = (photos.COLOURS[0] + photos.texture(np.random.default_rng(number))).astype(np.uint8)
        return (empty, ids * 0) if number % 2 and split == 'train' else (image, ids)

    true = np.array([draw('train', number)[1] for number in range(24)])
    photos.segmentation(project, draw=draw, change=lambda n, ids: true[n - 1])
    assert np.array_equal(repaired(project)[:-1], true[:-1])


def test_masks_that_are_partly_symmetric_are_turned_too(project):
    write_dataset(Path('data'))
    project.config('segmentation', classes('none', *SHAPES), heads('num_classes=4'))
    paths = sorted(Path('data/masks/train').iterdir())
    true = [np.array(Image.open(path)) for path in paths]
    for path, mask in zip(paths, true):
        write(path, mask.T)
    assert np.array_equal(repaired(project), true)


@pytest.mark.parametrize('is_linked', [False, True])
def test_the_repaired_project_can_be_moved_unless_its_data_is_a_link(project, is_linked):
    photos.segmentation(project, change=lambda n, ids: np.flipud(ids))
    if is_linked:
        Path('disk').mkdir()
        Path('data').symlink_to(Path('data').rename('disk/data').absolute())
    assert np.array_equal(repaired(project), TRUE)
    assert (str(Path.cwd()) in Path('fixed.py').read_text()) == is_linked
