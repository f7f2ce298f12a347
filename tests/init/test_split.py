"""The split that `init` makes where an export has none."""

import photos
import pytest
from kit import alarms, write
from results import init, loaded_masks

from mmlabelcheck.labels.contents.copies import link_by_name
from mmlabelcheck.labels.contents.splitting import held_out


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
