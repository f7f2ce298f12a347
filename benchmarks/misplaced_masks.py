"""python benchmarks/misplaced_masks.py CAMVID: how many spoiled masks `check --deep` names.

CAMVID is a folder with images/train, images/val, masks/train and masks/val, with 11 as void.
"""

from __future__ import annotations

import os
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
from PIL import Image

import mmlabelcheck

SHARE, SEEDS = 0.05, 5
RULES = ('masks-misplaced', 'masks-mispaired')


def spoiled(masks: dict[Path, np.ndarray], seed: int) -> dict[Path, np.ndarray]:
    """A third each is flipped, shifted by 10 to 40 pixels, or exchanged with another mask."""
    dice, paths = np.random.default_rng(seed), list(masks)
    chosen = [paths[at] for at in dice.permutation(len(paths))[: round(SHARE * len(paths))]]
    changed: dict[Path, np.ndarray] = {}
    third = len(chosen) // 6 * 2
    for one, other in zip(chosen[:third:2], chosen[1:third:2]):
        changed[one], changed[other] = masks[other], masks[one]
    for number, path in enumerate(chosen[third:]):
        if number % 2:
            changed[path] = np.flip(masks[path], dice.integers(2))
        else:
            angle, length = dice.uniform(0, 2 * np.pi), dice.uniform(10, 40)
            offset = round(length * np.sin(angle)), round(length * np.cos(angle))
            changed[path] = np.roll(masks[path], offset, (0, 1))
    return changed


def config(images: Path) -> str:
    lines = ["default_scope = 'mmseg'"]
    for split in ('train', 'val'):
        dataset = dict(
            type='BaseSegDataset',
            data_prefix=dict(img_path=str(images / split), seg_map_path=f'masks/{split}'),
            metainfo=dict(classes=[str(label) for label in range(12)]),
            pipeline=[dict(type='LoadImageFromFile'), dict(type='LoadAnnotations')],
        )
        lines.append(f'{split}_dataloader = dict(dataset={dataset})')
    return '\n'.join(lines)


def main(root: Path) -> None:
    masks = {
        path.relative_to(root): np.asarray(Image.open(path))
        for path in sorted(root.glob('masks/*/*.png'))
    }
    for seed in range(SEEDS):
        changed = spoiled(masks, seed)
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            for path, mask in {**masks, **changed}.items():
                path.parent.mkdir(parents=True, exist_ok=True)
                Image.fromarray(np.ascontiguousarray(mask)).save(path)
            Path('config.py').write_text(config(root / 'images'))
            findings = mmlabelcheck.check('config.py', deep=True, no_cache=True).findings
            os.chdir('..')
        named = {Path(s.path) for one in findings if one.rule in RULES for s in one.samples}
        print(
            f'seed {seed}: {len(named & set(changed))} of {len(changed)} spoiled masks are named, '
            f'and {len(named - set(changed))} of {len(masks) - len(changed)} others'
        )


if __name__ == '__main__':
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    warnings.simplefilter('ignore')
    main(Path(sys.argv[1]).resolve())
