"""Counts alone give an encoding, with no file and no wording."""

import numpy as np
import pytest

from mmlabelcheck.core.classes import NO_NAMES
from mmlabelcheck.core.heads import Head
from mmlabelcheck.core.recipes import CocoRecipe, MaskRecipe
from mmlabelcheck.core.scan_results import MaskFile
from mmlabelcheck.core.setting import Setting
from mmlabelcheck.core.setup import Setup
from mmlabelcheck.core.sources import Listing, MaskMapping, MaskSource, ValueMap
from mmlabelcheck.labels.encodings import kinds as encodings
from mmlabelcheck.labels.encodings.mask_group import MaskGroup
from mmlabelcheck.labels.encodings.recognition import encodings_of
from mmlabelcheck.labels.masks import stored_outcome


def encoding(classes, pixels):
    packed = np.array(list(pixels.items()), float).tobytes()
    files = {f'{n}.png': MaskFile(width=100, height=100, packed=packed) for n in range(5)}
    mapping = MaskMapping(ValueMap(uint8=True), Setting('reduce', False))
    source = MaskSource(
        'train', 'train', Setting('', ''), NO_NAMES, Listing(labels=list(files)), mapping=mapping
    )
    setup = Setup(
        (source,),
        heads=(Head(Setting('count', classes), 'pixels', ignores=(Setting('void', 255),)),),
    )
    return next(encodings_of(MaskGroup(setup, (stored_outcome(source, files),), classes)), None)


@pytest.mark.parametrize(
    'classes, pixels, kind, recipe',
    [
        (2, {0: 9000, 255: 1000}, encodings.WhiteForeground, MaskRecipe({0: 0, 255: 1})),
        (
            3,
            {0: 8000, 76: 1000, 150: 1000},
            encodings.GreyLevels,
            MaskRecipe({0: 0, 76: 1, 150: 2}),
        ),
        (2, {0: 9000, 1000: 1000}, encodings.Wrapped, MaskRecipe({0: 0, 1000: 1})),
        (2, {0: 9000, 1: 999, 7: 1}, encodings.Strays, MaskRecipe(num_classes=2, stray='ignore')),
    ],
)
def test_encodings_that_need_a_conversion(classes, pixels, kind, recipe):
    found = encoding(classes, pixels)
    assert (type(found), found.recipe) == (kind, recipe)


def test_masks_that_fit_have_none():
    assert encoding(3, {0: 8000, 1: 1000, 2: 900, 255: 100}) is None


def test_ids_from_one_need_only_a_setting():
    (reading,) = encoding(3, {1: 8000, 2: 1000, 3: 1000}).interpretations
    assert (reading.name, reading.patch) == ('reduce-zero', {'reduce': True})


def test_recipes_as_words():
    masks = MaskRecipe({-1: 255, (255, 0, 0): 1}, stray='nearest', grey=True)
    assert masks.options() == ['--map=-1=255,#ff0000=1', '--stray', 'nearest', '--grey']
    coco = CocoRecipe(renumber=True).joined(CocoRecipe(shift_categories=-1))
    assert coco.options() == ['--shift-categories=-1', '--renumber']
