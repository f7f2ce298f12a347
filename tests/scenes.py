"""Made exports of coloured shapes, whose labels are right until a test edits them."""

import json
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw
from safetensors.numpy import save_file

NAMES = ('disc', 'tile', 'wedge')
COLOURS = np.array([(215, 70, 60), (60, 175, 90), (70, 100, 225)])


def outline(label, left, top, side):
    if label == 0:
        angles = np.linspace(0, 2 * np.pi, 24, endpoint=False)
        points = (np.column_stack([np.cos(angles), np.sin(angles)]) + 1) / 2
    else:
        points = [(0, 0), (1, 0), (1, 1), (0, 1)] if label == 1 else [(0, 1), (1, 1), (0.5, 0)]
    return (np.multiply(points, side) + (left, top)).round(1).ravel().tolist()


def draw(random, size, sides, count):
    """Return a photo, its mask and its objects. Each object lies in a slot of its own."""
    mask, objects, slot = Image.new('L', size), [], sides[1] + 4
    slots = [(x, y) for x in range(size[0] // slot) for y in range(size[1] // slot)]
    for number, place in enumerate(random.permutation(slots)[:count]):
        label, side = number % 3, int(random.integers(sides[0], sides[1] + 1))
        left, top = (place * slot + 2 + random.integers(0, slot - side - 3, 2)).tolist()
        polygon = outline(label, left, top, side)
        ImageDraw.Draw(mask).polygon(polygon, fill=label + 1)
        objects.append(dict(category_id=label + 1, bbox=[left, top, side, side], polygon=polygon))
    colours = np.vstack([random.integers(150, 200, 3), COLOURS]) + random.integers(-15, 16, (4, 3))
    pixels = colours[np.asarray(mask)] + random.normal(0, 6, (size[1], size[0], 3))
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8)), mask, objects


def write_scenes(folders, seed=0, size=(192, 128), sides=(36, 56), count=3, outlines=False):
    """Write data/images and data/masks, and a COCO file for each split, such as data/train.json.

    ``folders`` has a number of images for each path, such as 'train' or 'train/june'.
    """
    documents = {}
    for folder, images in folders.items():
        categories = [dict(id=n, name=name) for n, name in enumerate(NAMES, 1)]
        document = documents.setdefault(
            folder.split('/')[0], dict(info={}, images=[], annotations=[], categories=categories)
        )
        for kind in ('images', 'masks'):
            Path('data', kind, folder).mkdir(parents=True, exist_ok=True)
        for number in range(images):
            random = np.random.default_rng([seed, number, *folder.encode()])
            photo, mask, objects = draw(random, size, sides, count)
            photo.save(f'data/images/{folder}/{number:03}.jpg', quality=92)
            mask.save(f'data/masks/{folder}/{number:03}.png')
            image_id, rows = len(document['images']) + 1, document['annotations']
            name = f'{folder}/{number:03}.jpg'
            document['images'].append(
                dict(id=image_id, file_name=name, width=size[0], height=size[1])
            )
            for row in objects:
                polygon = row.pop('polygon')
                row.update(id=len(rows) + 1, image_id=image_id, iscrowd=0, area=row['bbox'][2] ** 2)
                rows.append(dict(row, segmentation=[polygon] if outlines else []))
    for split, document in documents.items():
        Path(f'data/{split}.json').write_text(json.dumps(document))


def write_config(task, splits=('train', 'val')):
    """Write a config.py that has data and no model. The task is masks, boxes or instances."""
    lines = [f"default_scope = '{'mmseg' if task == 'masks' else 'mmdet'}'"]
    for split in splits:
        if task == 'masks':
            dataset = dict(
                type='BaseSegDataset',
                metainfo=dict(classes=('background', *NAMES)),
                data_prefix=dict(img_path=f'images/{split}', seg_map_path=f'masks/{split}'),
            )
            steps = dict(type='LoadAnnotations'), dict(type='PackSegInputs')
        else:
            dataset = dict(
                type='CocoDataset',
                metainfo=dict(classes=NAMES),
                ann_file=f'{split}.json',
                data_prefix=dict(img='images/'),
            )
            labels = dict(type='LoadAnnotations', with_mask=task == 'instances')
            steps = labels, dict(type='PackDetInputs')
        dataset.update(data_root='data', pipeline=[dict(type='LoadImageFromFile'), *steps])
        lines.append(f'{split}_dataloader = {dict(batch_size=2, dataset=dataset)}')
    Path('config.py').write_text('\n'.join(lines) + '\n')


def write_backbone(path='tiny.safetensors', width=64, depth=4):
    """Write a small DINOv2 with random weights. It tells colours apart, and needs no download."""
    random = np.random.default_rng(0)
    tensors = {'cls_token': np.zeros((1, 1, width)), 'pos_embed': np.zeros((1, 17, width))}

    def add_layer(name, outputs, *inputs):
        tensors[f'{name}.weight'] = random.normal(0, np.prod(inputs) ** -0.5, (outputs, *inputs))
        tensors[f'{name}.bias'] = random.normal(0, 0.3, outputs)

    add_layer('patch_embed.proj', width, 3, 14, 14)
    # Each filter sees the mean colour of a cell far more than its noise.
    tensors['patch_embed.proj.weight'] += random.normal(0, 0.03, (width, 3, 1, 1))
    for block in (f'blocks.{number}' for number in range(depth)):
        for name in ('attn.proj', 'mlp.fc1', 'mlp.fc2'):
            add_layer(f'{block}.{name}', width, width)
        add_layer(f'{block}.attn.qkv', 3 * width, width)
        tensors.update({f'{block}.norm{n}.weight': np.ones(width) for n in (1, 2)})
        tensors.update({f'{block}.norm{n}.bias': np.zeros(width) for n in (1, 2)})
        tensors.update(
            {f'{block}.ls1.gamma': np.zeros(width), f'{block}.ls2.gamma': np.ones(width)}
        )
    save_file({name: one.astype(np.float32) for name, one in tensors.items()}, path)
    return path
