"""The split that `init` makes where an export has none."""

import numpy as np
import photos
import pytest
from kit import alarms, photo, write
from PIL import Image
from results import init, loaded_boxes, loaded_masks

from mmlabelcheck.labels.contents.copies import link_by_name
from mmlabelcheck.labels.contents.sequences import link_frames
from mmlabelcheck.labels.contents.splitting import held_out


@pytest.mark.slow
def test_copies_stay_on_one_side(project):
    for number in range(24):
        image, ids = photos.shapes(number // 3)
        copies = [(image, ids), (image[:, ::-1], ids[:, ::-1]), (image // 2, ids)]
        for kind, pixels in zip(('images', 'masks'), copies[number % 3]):
            write(f'x/{kind}/{number}.png', pixels.copy())
    init(project, 'segmentation', '--val-share 0.25')
    splits = loaded_masks()
    assert len(splits['val']) == 6 and len({number // 3 for number in splits['val']}) == 2
    assert not alarms(project.check('new.py'))


@pytest.mark.parametrize('place', range(0, 90, 9))
def test_a_rare_class_is_on_both_sides_and_a_single_one_in_train(place):
    classes = [{'common'} for _ in range(100)]
    for at, name in ((place, 'rare'), (place + 4, 'rare'), (place + 7, 'single')):
        classes[at].add(name)
    val = held_out(classes, [], 0.1)
    assert len(val) == 10 and len(val & {place, place + 4}) == 1 and place + 7 not in val
    assert val == held_out(classes, [], 0.1)


def test_one_video_is_cut_in_few_places():
    val = held_out([{'car'}] * 100, [(at, at + 1) for at in range(99)], 0.2)
    assert len(val) == 20 and sum((at in val) != (at + 1 in val) for at in range(99)) <= 2


@pytest.mark.parametrize(
    'names, groups',
    [
        (['3.png', 'aug/image_3_704.png', '4.png', 'aug/image_4_3.png'], [{0, 1}, {2, 3}]),
        (['a_flip.jpg', 'a_rot90.jpg', 'b_jpg.rf.1f.jpg', 'b_jpg.rf.e0.jpg'], [{0, 1}, {2, 3}]),
        (['img7.jpg', 'img7_2.jpg', 'img8.jpg', 'img.jpg', 'v1/0.jpg', 'v2/0.jpg'], [{0, 1}]),
    ],
)
def test_copies_are_linked_by_their_names(names, groups):
    assert [{one, other} for one, other in link_by_name(names) if one != other] == groups


def film(seed, frames):
    """The thumbnails of a camera that moves by one pixel of 32 in each frame."""
    noise = np.random.default_rng(seed).integers(0, 256, (4, 12), np.uint8)
    view = np.asarray(Image.fromarray(noise).resize((96, 32), Image.BICUBIC))
    return [view[:, frame : frame + 32].tobytes() for frame in range(frames)]


@pytest.mark.parametrize('pattern', ['take{}/{}.jpg', 'day{}_{:03}.png'])
def test_the_frames_of_one_video_are_linked_by_their_pixels(pattern):
    frames = {pattern.format(n, at): one for n in range(5) for at, one in enumerate(film(n, 12))}
    val = held_out([{'car'}] * 60, link_frames(list(frames), frames), 0.2)
    assert len(val) == 12 and len({place // 12 for place in val}) == 1


@pytest.mark.parametrize('folder, links', [('cats', 0), ('clip', 18)])
def test_unlike_images_are_linked_only_if_their_folder_speaks_of_video(folder, links):
    images = {f'{folder}{n % 2}/{n}.jpg': film(n, 1)[0] for n in range(20)}
    assert len(link_frames(list(images), images)) == links


@pytest.mark.slow
def test_later_frames_join_their_video(project):
    def deliver(frames):
        for clip in range(5):
            numbers = [100 * clip + frame for frame in frames]
            for number in numbers:
                photo(f'x/images/clip{clip}/{number}.jpg', 96, 64)
                write(f'x/labels/clip{clip}/{number}.txt', f'0 0.5 0.5 0.3 0.{number + 2000}')

    deliver(range(4))
    init(project, 'detection')
    deliver(range(4, 12))
    assert project.run('update new.py').status == 0
    val = loaded_boxes()['val']
    assert len(val) == 12 and len({number // 100 for number in val}) == 1


@pytest.mark.parametrize('pattern', ['video{}_frame{}_jpg', 'walk{}_mp4-{}_jpg'])
def test_frames_are_linked_under_the_names_that_roboflow_gives(pattern):
    names = [f'{pattern.format(n // 10, n % 10)}.rf.{n * 7919:x}.jpg' for n in range(30)]
    assert link_frames(names, {}) == [(n, n + 1) for n in range(30) if n % 10 < 9]
