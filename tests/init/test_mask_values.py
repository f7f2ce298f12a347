"""`init` asks exactly where the stored values have two meanings, and each answer is carried out."""

import re

import exports
import numpy as np
import pytest
from kit import with_palette, write
from PIL import Image
from results import init, loaded_masks

THREE = '--classes soil,cat,dog'
VOC = np.array([(0, 0, 0), (128, 0, 0), (0, 128, 0)], np.uint8)


def stored_as(*values, dtype=np.uint8):
    return lambda mask: np.array(values, dtype)[mask]


def with_its_own_palette(mask):
    order = np.array([0, 2, 1] if mask[10, 70] else [0, 1, 2], np.uint8)
    order = order if mask[10, 5] else order[::-1]
    image = Image.fromarray(np.argsort(order).astype(np.uint8)[mask])
    image.putpalette(VOC[order].ravel().tolist())
    return image


def in_alpha(mask):
    return np.dstack([mask * 0] * 3 + [mask * 100])


def trains_as(*names, least=1):
    splits = loaded_masks()
    masks = {**splits['train'], **splits['val']}
    equal = [mask == np.array(names, object)[exports.ids(n)] for n, mask in masks.items()]
    return len(masks) == 10 and np.mean(equal) >= least


@pytest.mark.mostly_slow
@pytest.mark.parametrize(
    'save, options, names',
    [
        (stored_as(0, 1, 2), THREE, 'soil cat dog'),
        (stored_as(1, 2, 3), THREE, 'soil cat dog'),
        (stored_as(0, 128, 255), THREE, 'soil cat dog'),
        (stored_as(0, 1000, 2000, dtype=np.uint16), THREE, 'soil cat dog'),
        (stored_as(0, 1, 255), '--classes soil,cat', 'soil cat void'),
        (stored_as(0, 1, 2), '--classes soil,cat,unlabelled --ignore-index 2', 'soil cat void'),
        (stored_as(0, 1, 2), '--classes soil,dog --ignore-index 1', 'soil void dog'),
        (stored_as(0, 255, 255), '--classes crack', 'background crack crack'),
        (stored_as(0, 255, 255), '', 'background foreground foreground'),
        (stored_as(0, 5, 9), '', 'class_0 class_5 class_9'),
        (stored_as(0, 5, 9), '--classes 9=a,0=b,5=a', 'b a a'),
        (stored_as(*VOC), THREE, 'soil cat dog'),
        (stored_as(*exports.COLOURS), '', 'class_0 class_fa3253 class_3df53d'),
        (lambda mask: np.dstack([mask] * 3), THREE, 'soil cat dog'),
        (with_palette, THREE, 'soil cat dog'),
        (with_its_own_palette, THREE, 'soil cat dog'),
        (in_alpha, THREE, 'soil cat dog'),
    ],
)
def test_one_meaning(project, save, options, names):
    exports.masks('x/masks/{}.png', 'x/images/{}.jpg', save)
    init(project, 'segmentation', options)
    assert trains_as(*names.split())


def test_masks_that_were_saved_as_jpeg(project):
    exports.masks('x/masks/{}.jpg', 'x/images/{}.jpg', stored_as(0, 128, 255))
    assert re.search(r'guessed the class of .*x.masks.\d.jpg', init(project, 'segmentation', THREE))
    assert trains_as('soil', 'cat', 'dog', least=0.999)


@pytest.mark.slow
@pytest.mark.parametrize(
    'save, options, readings',
    [
        (stored_as(0, 1, 2), '--classes a,b', ['a b void', 'void a b', 'background a b']),
        (stored_as(0, 1, 255), '--classes a,b,c', ['a b void', 'a b c']),
        (stored_as(0, 90, 200), '--classes a,b', ['a b void', 'void a b', 'background a b']),
        (stored_as(*exports.COLOURS), '--classes a,b,c', ['a b c']),
    ],
)
def test_several_meanings(project, save, options, readings):
    exports.masks('x/masks/{}.png', 'x/images/{}.jpg', save)
    offered = re.findall(
        r'^  (--.*)', init(project, 'segmentation', options, status=1), re.MULTILINE
    )
    assert len(offered) == len(readings)
    for option, names in zip(offered, readings):
        init(project, 'segmentation', f'{options} {option} --force')
        assert trains_as(*names.split())


def test_grey_masks_beside_a_list_of_colours(project):
    exports.masks('x/masks/{}.png', 'x/images/{}.jpg', stored_as(0, 75, 38))
    write('x/labelmap.txt', 'soil:0,0,0::\ncat:0,128,0::\ndog:128,0,0::\n')
    init(project, 'segmentation')
    assert trains_as('soil', 'cat', 'dog')
