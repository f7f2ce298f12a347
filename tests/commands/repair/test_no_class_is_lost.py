"""Whatever the image mode and the options, convert keeps every class apart, or refuses."""

from pathlib import Path
from typing import Callable, NamedTuple

import cv2
import numpy as np
import pytest
from kit import write
from PIL import Image


class Classes(NamedTuple):
    """The true ids of one mask, and the levels and colours that stand for them."""

    ids: np.ndarray
    levels: np.ndarray
    colours: np.ndarray

    @property
    def by_level(self):
        return '--map ' + ','.join(f'{level}={i}' for i, level in enumerate(self.levels))

    @property
    def by_colour(self):
        pairs = (f'#{bytes(colour).hex()}={i}' for i, colour in enumerate(self.colours))
        return f"--map '{','.join(pairs)}'"


def random_classes(rng, count):
    ids = np.zeros((40, 12 * count), np.uint8)
    for label in range(1, count):
        top, height, width = rng.integers((1, 6, 5), (15, 24, 11))
        ids[top : top + height, 12 * label : 12 * label + width] = label
    levels = np.r_[0, np.sort(rng.choice(np.arange(15, 256, 30), count - 1, replace=False))]
    cube = np.array([(r, g, b) for r in (0, 128, 255) for g in (0, 90) for b in (40, 200)])
    colours = np.vstack([(0, 0, 0), cube[rng.choice(len(cube), count - 1, replace=False)]])
    return Classes(ids, levels.astype(np.uint8), colours.astype(np.uint8))


def as_palette(classes, indices):
    image = Image.fromarray(indices[classes.ids])
    palette = np.zeros((256, 3), np.uint8)
    palette[indices] = classes.colours
    image.putpalette(palette.tobytes())
    write('in/a.png', image)


def as_pages(classes):
    first, *more = (Image.fromarray(classes.ids == label) for label in range(len(classes.levels)))
    first.save('in/a.tif', save_all=True, append_images=more)


def with_opencv(name, *channels):
    assert cv2.imwrite(f'in/{name}', np.dstack(channels).astype(np.uint16))


def in_png(make):
    return lambda classes: write('in/a.png', make(classes))


class Mode(NamedTuple):
    save: Callable
    right_options: Callable = None  # None where no options can convert it
    most_classes: int = 5


MODES = {
    'ids': Mode(in_png(lambda c: c.ids), lambda c: ''),
    'grey': Mode(in_png(lambda c: c.levels[c.ids]), lambda c: c.by_level),
    '1-bit': Mode(in_png(lambda c: c.ids > 0), lambda c: '--binary', 2),
    '16-bit': Mode(in_png(lambda c: c.ids.astype(np.uint16) * 256), lambda c: '--dense'),
    '32-bit': Mode(lambda c: write('in/a.tif', c.ids.astype(np.int32) << 16), lambda c: '--dense'),
    'float': Mode(lambda c: write('in/a.tif', c.ids / np.float32(8)), lambda c: '--dense'),
    'palette': Mode(
        lambda c: as_palette(c, np.arange(len(c.levels), dtype=np.uint8)), lambda c: ''
    ),
    'shuffled-palette': Mode(
        lambda c: as_palette(c, np.arange(len(c.levels), dtype=np.uint8)[::-1]),
        lambda c: c.by_colour,
    ),
    'rgb': Mode(in_png(lambda c: c.colours[c.ids]), lambda c: c.by_colour),
    'grey-rgb': Mode(in_png(lambda c: np.dstack([c.levels[c.ids]] * 3)), lambda c: c.by_level),
    'ids-in-red': Mode(
        in_png(lambda c: np.dstack([c.ids, 0 * c.ids, 0 * c.ids])),
        lambda c: '--map ' + ' '.join(f"'#{i:02}0000={i}'" for i in range(len(c.levels))),
    ),
    'opaque-rgba': Mode(
        in_png(lambda c: np.dstack([c.colours[c.ids], 0 * c.ids + 255])), lambda c: c.by_colour
    ),
    'alpha': Mode(in_png(lambda c: np.dstack([0 * c.ids] * 3 + [c.ids])), lambda c: '--alpha'),
    'grey-and-alpha': Mode(
        in_png(lambda c: np.dstack([0 * c.ids, c.levels[c.ids]])), lambda c: f'--alpha {c.by_level}'
    ),
    '16-bit-rgb': Mode(lambda c: with_opencv('a.png', *[c.ids] * 3), lambda c: ''),
    '16-bit-rgb-tiff': Mode(lambda c: with_opencv('a.tif', *[c.ids] * 3), lambda c: ''),
    'deep-colours': Mode(lambda c: with_opencv('a.png', c.ids * 300.0, c.ids, 0 * c.ids)),
    'pages': Mode(as_pages),
}


def random_options(rng, classes):
    """None of them names two classes with one id."""
    other = random_classes(rng, int(rng.integers(2, 6)))
    mappings = [
        '',
        '--binary',
        '--dense',
        '--map 0=0,255=1',
        '--num-classes 2',
        f'--num-classes {len(classes.levels)}',
        classes.by_level,
        classes.by_colour,
        other.by_level,
        other.by_colour,
    ]
    strays = ['', '--stray nearest', '--stray nearest', '--stray ignore']
    return ' '.join(rng.choice(words) for words in (mappings, strays, ['', '', '', '--alpha']))


def written(project, mode, seed, options):
    rng = np.random.default_rng([seed, list(MODES).index(mode)])
    classes = random_classes(rng, int(rng.integers(2, MODES[mode].most_classes + 1)))
    Path('in').mkdir(exist_ok=True)
    MODES[mode].save(classes)
    command = f'convert in out{seed} --workers 1 {options(rng, classes)}'
    result = project.run(command)
    if result.status:
        assert (result.status, Path(f'out{seed}').exists()) == (2, False), command
        return command, classes.ids, None
    return command, classes.ids, np.asarray(Image.open(f'out{seed}/a.png'))


@pytest.mark.mostly_slow
@pytest.mark.parametrize('mode', MODES)
def test_any_options_keep_the_classes_apart_or_are_refused(project, mode):
    for seed in range(60):
        command, truth, ids = written(project, mode, seed, random_options)
        if ids is None:
            continue
        regions = [np.unique(ids[truth == label]).tolist() for label in np.unique(truth)]
        assert all(len(own) == 1 for own in regions), command
        kept = [label for (label,) in regions if label != 255 or '--stray ignore' not in command]
        assert len(set(kept)) == len(kept) >= 2, command


@pytest.mark.mostly_slow
@pytest.mark.parametrize('mode', [name for name, mode in MODES.items() if mode.right_options])
def test_the_right_options_give_the_true_ids(project, mode):
    for seed in range(5):
        command, truth, ids = written(
            project, mode, seed, lambda rng, classes: MODES[mode].right_options(classes)
        )
        assert np.array_equal(ids, truth), command


def test_a_refusal_names_the_regions_that_would_merge(project):
    write(
        'in/a.png', np.array([0, 76, 90], np.uint8)[random_classes(np.random.default_rng(0), 3).ids]
    )
    refusal = project.run('convert in out --map 0=0,76=1 --stray nearest').err
    assert '90 in in/a.png' in refusal
    assert 'would merge it with 76' in refusal


def test_classes_are_merged_when_the_mapping_says_so(project):
    truth = random_classes(np.random.default_rng(0), 3).ids
    write('in/a.png', truth)
    assert project.run('convert in out --map 0=0,1=1,2=1').status == 0
    assert np.array_equal(Image.open('out/a.png'), truth > 0)
