"""Images of val that are nearly images of train."""

import shutil

import cv2
import numpy as np
import photos
import pytest
from kit import alarms, rules, write
from PIL import Image

COPIES = {
    'saved again': lambda image, ids: (image, ids),
    'mirrored': lambda image, ids: (image[:, ::-1], ids[:, ::-1]),
    'brightened': lambda image, ids: (cv2.convertScaleAbs(image, alpha=1.2, beta=25), ids),
    'enlarged': lambda image, ids: (cv2.resize(image, (384, 288)), ids.repeat(2, 0).repeat(2, 1)),
}


def put_into_val(name, image, ids):
    Image.fromarray(np.ascontiguousarray(image)).save(f'data/images/val/{name}.jpg', quality=50)
    write(f'data/masks/val/{name}.png', np.ascontiguousarray(ids))


def val_images(project):
    assert project.run('fix config.py -o fixed.py --convert').status == 0
    dataset = project.runner('fixed.py').val_dataloader.dataset
    return [dataset.get_data_info(at)['img_path'].split('/')[-1] for at in range(len(dataset))]


def fixed_camera(split, number):
    """One rich scene, in which only a small part differs."""
    rng = np.random.default_rng([number, photos.COUNTS[split]])
    image, ids = (
        photos.shapes(0)[0] + rng.normal(0, 3, (144, 192, 3)),
        np.zeros((144, 192), np.uint8),
    )
    for label in (1, 2):
        x, y = rng.integers(10, 120, 2)
        ids[y : y + 12, x : x + 12] = label
    image[ids > 0] = 230
    return image.clip(0, 255).astype(np.uint8), ids


@pytest.mark.mostly_slow
@pytest.mark.parametrize('kind', COPIES)
def test_copies_are_named_and_left_out(project, kind):
    photos.segmentation(project)
    for number in (2, 9):
        put_into_val(f'copy{number}', *COPIES[kind](*photos.truth('train', number)))
    (finding,) = alarms(project.check())
    assert '2 of 12 val images (16.7%)' in finding['message']
    details = {sample['path']: sample['detail'] for sample in finding['samples']}
    assert 'train/09.jpg' in details['data/images/val/copy9.jpg']
    assert val_images(project) == [f'{number:02}.jpg' for number in range(10)]


@pytest.mark.slow
def test_an_exact_copy_is_left_out_of_a_coco_file(project):
    photos.detection(project)
    shutil.copy('data/images/train3.jpg', 'data/images/val2.jpg')
    assert rules(project.check()) == ['train-val-overlap']
    assert val_images(project) == [f'val{number}.jpg' for number in range(1, 11) if number != 2]
    assert project.train_and_validate('fixed.py') is not None


def test_frames_of_a_video_that_were_split_at_random(project):
    image, ids = photos.shapes(5, (400, 144))
    for frame in range(40):
        split = 'val' if frame % 5 == 2 else 'train'
        write(f'data/images/{split}/f{frame}.jpg', image[:, frame : frame + 192].copy())
        write(f'data/masks/{split}/f{frame}.png', ids[:, frame : frame + 192].copy())
    project.config('segmentation')
    (finding,) = alarms(project.check())
    assert (finding['rule'], finding['count'], finding['conversions']) == ('near-duplicates', 8, [])


def test_a_fixed_camera_is_no_leak_but_a_copy_from_it_is(project):
    photos.segmentation(project, draw=fixed_camera)
    assert rules(project.check(deep=True)) == []
    put_into_val('copy', *fixed_camera('train', 6))
    (finding,) = alarms(project.check())
    assert [sample['path'] for sample in finding['samples']] == ['data/images/val/copy.jpg']


def test_blank_tiles_are_no_leak(project):
    photos.segmentation(project)
    for name, shade in (('train/a', 0), ('train/b', 1), ('val/c', 2)):
        write(f'data/images/{name}.jpg', np.full((144, 192, 3), shade, np.uint8))
        write(f'data/masks/{name}.png', np.zeros((144, 192), np.uint8))
    assert rules(project.check()) == []


def test_the_page_shows_both_images(project):
    photos.segmentation(project)
    put_into_val('copy', *photos.truth('train', 3))
    project.run('check config.py --html page.html')
    with open('page.html', encoding='utf-8') as page:
        assert page.read().count('<img') >= 2
