"""Labels that are in range and still wrong."""

import numpy as np
import photos
from kit import classes, write
from PIL import Image

from . import fault


@fault('masks-misplaced', 'error', 'upside down', '24 of 24', repair='convert')
def masks_upside_down(p, bad):
    photos.segmentation(p, change=lambda number, ids: ids[::-1] if bad else ids)


@fault('masks-misplaced', 'warning', '14 pixels to the right', 'train/05.png', repair='convert')
def one_mask_shifted(p, bad):
    shift = 14 if bad else 1
    photos.segmentation(p, change=lambda n, ids: np.roll(ids, shift, 1) if n == 5 else ids)


@fault('masks-mispaired', 'warning', 'train/03.png', 'train/20.jpg', repair='convert')
def two_masks_exchanged(p, bad):
    def change(number, ids):
        return photos.truth('train', 23 - number)[1] if bad and number in (3, 20) else ids

    photos.segmentation(p, change=change)


@fault('boxes-misplaced', 'error', 'x and y exchanged', 'train.json')
def boxes_with_y_first(p, bad):
    photos.detection(p, change=lambda box: (box[1], box[0], box[3], box[2]) if bad else box)


@fault('boxes-repeated', 'warning', 'twice', repair='convert')
def every_box_twice(p, bad):
    p.coco()
    with p.edit() as document:
        rows = document['annotations']
        shift = 0 if bad else 1
        rows += [
            dict(row, id=row['id'] + 99, bbox=[row['bbox'][0] + shift, *row['bbox'][1:]])
            for row in rows
        ]


@fault('near-duplicates', 'warning', 'val/copy.jpg', 'train/04.jpg', '1 of 11', repair='convert')
def a_smaller_copy_in_val(p, bad):
    photos.segmentation(p)
    image, ids = photos.truth('train', 4 if bad else 99)
    write('data/images/val/copy.jpg', Image.fromarray(image).resize((128, 96)))
    write('data/masks/val/copy.png', Image.fromarray(ids).resize((128, 96), Image.NEAREST))


@fault('export-names-differ', 'warning', 'class_names.txt', 'stem', repair='offered')
def names_in_another_order_than_the_export(p, bad):
    p.seg()
    write(
        'data/class_names.txt', '_background_\nstem\nleaf' if bad else '_background_\nBlatt\nstem'
    )


@fault('checkpoint-differs', 'warning', 'old.pth', 'order')
def fine_tuning_on_another_order(p, bad):
    p.seg("load_from = 'old.pth'")
    photos.checkpoint(('background', 'stem', 'leaf') if bad else ('stem', 'road', 'car', 'sky'))


@fault('checkpoint-differs', 'error', 'trained with 4 classes')
def resuming_with_other_classes(p, bad):
    p.seg("load_from = 'old.pth'", 'resume = True', classes('background', 'leaf', 'stem'))
    photos.checkpoint(('background', 'leaf', 'stem', 'root')[: 4 if bad else 3])


@fault('normalisation-scale', 'warning', '255', 'data_preprocessor.mean', repair='fix')
def mean_for_pixels_up_to_one(p, bad):
    mean, std = (0.45, 0.22) if bad else (0, 255)
    p.seg(f'model = dict(data_preprocessor=dict(mean={[mean] * 3}, std={[std] * 3}))')
