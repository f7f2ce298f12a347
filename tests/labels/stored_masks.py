"""Draw true masks, and store them in one of the ways in which people do."""

from dataclasses import dataclass

import cv2
import numpy as np
from kit import photo, write
from PIL import Image

VOID = 255
WIDTH, HEIGHT = 96, 64
FILES = {'train': 9, 'val': 3}
NAMES = ('background', 'cat', 'dog', 'fox', 'owl')
VOC = [(0, 0, 0), (128, 0, 0), (0, 128, 0), (128, 128, 0), (0, 0, 128)]
COLOURS = [(250, 50, 83), (61, 245, 61), (50, 183, 250), (255, 204, 51), (184, 61, 245)]
WAYS = ('ids', 'ids from 1', 'palette', 'spread levels', 'multiples', 'any levels')
WAYS += ('listed colours', 'VOC colours', 'any colours')


@dataclass
class Drawn:
    """One dataset. ``truth`` and ``damaged`` have an array for each image, by its name."""

    way: str
    traits: list
    names: tuple
    palette: list  # The user knows it, and gives it to us. It is empty otherwise.
    truth: dict
    damaged: dict

    def is_trained_by(self, labels, in_any_order=False):
        """A damaged pixel may have another label, but each class has to keep most of its pixels."""
        truth, damaged, labels = (
            np.array([one[name] for name in self.truth])
            for one in (self.truth, self.damaged, labels)
        )
        if in_any_order:
            usual = {one: np.bincount(truth[labels == one]).argmax() for one in np.unique(labels)}
            usual[VOID] = VOID
            if len(set(usual.values())) < len(usual):
                return False
            labels = np.vectorize(usual.get)(labels)
        lost = [np.mean(labels[truth == one] != one) for one in np.unique(truth)]
        return not ((labels != truth) & ~damaged).any() and max(lost) < 0.3


def draw(seed):
    """Write the images and the masks into the folder x."""
    dice = np.random.default_rng(seed)
    way, count = WAYS[dice.integers(len(WAYS))], int(dice.integers(2, len(NAMES) + 1))
    traits = [one for one in ('void', 'stray pixels', 'soft edges') if dice.random() < 0.3]
    if 'ids' in way or way == 'palette':  # A blend of two ids is an id, so nothing could show it.
        traits = [one for one in traits if one != 'soft edges']
    odd = int(dice.integers(1, count))
    traits += [[], [], ['rare class'], ['absent class']][dice.integers(4)] if count > 2 else []
    values = choose_values(way, count, dice)
    if 'void' in traits and any(np.array_equal(one, values[-1]) for one in values[:-1]):
        traits.remove('void')
    if way == 'ids from 1' and 'absent class' in traits and 'void' in traits:
        odd = 1  # Without the last class, these files would be sound ids from 0, to the byte.
    table = np.zeros((256, *np.shape(values[0])), np.uint8)
    table[[*range(count), VOID]] = values
    stray = choose_stray(values, dice)
    drawn = Drawn(way, traits, NAMES[:count], [], {}, {})
    if way == 'listed colours':
        drawn.palette = [list(one) for one in values[:-1]]
    names = [f'{split}/{split}{n}' for split, files in FILES.items() for n in range(files)]
    for number, name in enumerate(names):
        usual = [one for one in range(1, count) if one != odd or 'class' not in ''.join(traits)]
        truth = draw_scene(usual + [VOID] * ('void' in traits), dice)
        if 'rare class' in traits and number == 1:
            truth[4:13, 4:14] = odd
        stored = table[truth]
        if 'soft edges' in traits:
            stored = cv2.GaussianBlur(stored, (3, 3), 0.5)
        if 'stray pixels' in traits and number in (2, 5):
            row, length = dice.integers(HEIGHT), dice.choice([1, 3, 12, 50])
            stored[row, 20 : 20 + length] = stray
        drawn.truth[name] = truth
        damaged = np.atleast_3d(stored != table[truth]).any(2).astype(np.uint8)
        reach = 3 if 'soft edges' in traits else 1  # Beside a blend, a pixel is a guess too.
        drawn.damaged[name] = cv2.dilate(damaged, np.ones((reach, reach))) > 0
        image = Image.fromarray(stored)
        if way == 'palette':
            image.putpalette(np.resize(np.ravel([*VOC, *COLOURS]), 768).tolist())
        photo(f'x/images/{name}.jpg', WIDTH, HEIGHT)
        write(f'x/masks/{name}.png', image)
    return drawn


def choose_values(way, count, dice):
    """Return what is stored for each class, and last for void."""
    ids = np.arange(count)
    if way in ('ids', 'palette'):
        return [*ids, VOID]
    if way == 'ids from 1':
        return [*ids + 1, 0]
    if way == 'spread levels':
        return [*np.linspace(0, 255, count).round(), VOID]
    if way == 'multiples':
        return [*ids * dice.choice([30, 40, 50]), VOID]
    if way == 'any levels':
        return [0, *np.sort(dice.choice(range(40, 230, 31), count - 1, replace=False)), VOID]
    if way == 'VOC colours':
        return [*VOC[:count], (224, 224, 192)]
    return [(0, 0, 0), *(COLOURS[at] for at in dice.permutation(5)[: count - 1]), (255,) * 3]


def choose_stray(values, dice):
    while True:
        stray = dice.integers(6, 250, np.shape(values[0]))
        if not any(np.array_equal(stray, one) for one in values):
            return stray


def draw_scene(labels, dice):
    """Each label gets a disc or a box in a column of its own."""
    truth = np.zeros((HEIGHT, WIDTH), np.uint8)
    for column, label in enumerate(dice.permutation(labels).tolist()):
        x, (y, radius) = 12 + 18 * column, dice.integers((26, 8), (50, 13)).tolist()
        if dice.random() < 0.5:
            cv2.circle(truth, (x, y), radius, label, -1)
        else:
            cv2.rectangle(truth, (x - radius, y - radius), (x + radius, y + radius), label, -1)
    return truth
