"""Boxes that lie wrongly, judged for a whole dataset."""

import photos
import pytest
from kit import alarms, rules

WIDTH, HEIGHT = photos.SIZE


@pytest.mark.mostly_slow
@pytest.mark.parametrize(
    'change, words',
    [
        (lambda box: [number / 2 for number in box], 'about 2'),
        (lambda box: [number * 1.25 for number in box], 'about 0.8'),
        (lambda b: (WIDTH - b[2], b[1], WIDTH - b[0], b[3]), 'mirrored'),
        (lambda b: (b[0], HEIGHT - b[3], b[2], HEIGHT - b[1]), 'upside down'),
        (lambda b: [n * 640 / side for n, side in zip(b, (WIDTH, HEIGHT) * 2)], '640 x 640'),
    ],
)
def test_a_change_of_all_boxes(project, change, words):
    photos.detection(project, change=change)
    (finding,) = alarms(project.check())
    assert finding['rule'] == 'boxes-misplaced' and words in finding['message']
    assert finding['splits'] == ['train']


@pytest.mark.mostly_slow
@pytest.mark.parametrize('margin', [-3, 0, 4])
def test_boxes_that_are_drawn_loosely_or_tightly(project, margin):
    photos.detection(
        project, change=lambda b: (b[0] - margin, b[1] - margin, b[2] + margin, b[3] + margin)
    )
    assert rules(project.check()) == []
