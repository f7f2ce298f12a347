import io
from pathlib import Path

import numpy as np
from kit import both, classes, heads, step, stripes, with_palette, write
from PIL import Image, ImageFilter

from . import fault

BINARY = classes('background', 'crack'), heads('num_classes=2')
CITY = both("type='CityscapesDataset', img_suffix='.jpg', seg_map_suffix='.png'")
COLOURS = np.array([[0, 0, 0], [255, 0, 0], [0, 0, 255]], np.uint8)


@fault('label-out-of-range', 'error', 'train/17.png', '9 (1 pixel)', repair='convert')
def stray_pixel(p, bad):
    p.seg(train=30)
    mask = stripes((0, 1, 2))
    mask[3, 5] = 9 if bad else 255
    write('data/masks/train/17.png', mask)


@fault('label-out-of-range', 'error', 'train/17.png', repair='convert')
def stray_pixel_just_beyond_the_classes(p, bad):
    p.seg(train=30)
    write('data/masks/train/17.png', stripes((0, 1, 2, 3) if bad else (0, 1)))


@fault('label-out-of-range', 'warning', "on_error='ignore'", repair='offered')
def stray_pixel_that_the_transform_removes(p, bad):
    p.seg(step(2, "type='CheckLabelRange', on_error='ignore'"), train=30)
    write('data/masks/train/17.png', stripes((0, 1, 9 if bad else 2)))


@fault('label-out-of-range', 'error', 'val_dataloader.dataset.data_root', 'other data')
def val_of_another_dataset(p, bad):
    p.seg(values={'train': (0, 1, 2), 'val': (0, 8, 13) if bad else (0, 1, 2)})


@fault('label-out-of-range', 'error', '0..5')
def more_values_than_classes(p, bad):
    p.seg(values=range(6 if bad else 3))


@fault('one-based-ids', 'error', 'reduce_zero_label', repair='fix')
def one_based(p, bad):
    p.seg(both(f'reduce_zero_label={not bad}'), values=(1, 2, 3, 255))


@fault('one-based-ids', 'error', repair='fix')
def one_based_with_a_class_absent_from_val(p, bad):
    p.seg(both(f'reduce_zero_label={not bad}'), values={'train': (1, 2, 3), 'val': (1, 2)}, val=2)


@fault('one-based-ids', 'error', 'val_dataloader', repair='fix')
def one_based_only_in_val(p, bad):
    flag = f'val_dataloader = dict(dataset=dict(reduce_zero_label={not bad}))'
    p.seg(flag, values={'train': (0, 1, 2), 'val': (1, 2, 3)})


@fault('one-based-ids', 'warning', "no mask has a pixel of 'background'", repair='offered')
def one_based_with_the_last_class_absent(p, bad):
    p.seg(classes('background' if bad else 'soil', 'leaf', 'stem'), values=(1, 2))


@fault('void-not-ignored', 'error', 'seg_pad_val', 'val_evaluator.ignore_index', repair='fix')
def void_value(p, bad):
    p.seg(values=(0, 1, 2, 250 if bad else 255))


@fault('void-not-ignored', 'error', repair='fix')
def void_value_only_in_val(p, bad):
    p.seg(values={'train': (0, 1, 2), 'val': (0, 1, 2, 250 if bad else 255)})


@fault('void-not-ignored', 'error', 'reduce-zero', 'more than one thing', repair='offered')
def void_or_unlabelled(p, bad):
    p.seg(both(f'reduce_zero_label={not bad}'), values=(0, 1, 2, 3))


@fault('binary-0-255', 'error', "'crack'", repair='convert')
def binary(p, bad):
    p.seg(*BINARY, values=(0, 255) if bad else (0, 1, 255))


@fault('binary-0-255', 'warning', 'others store it as 1', repair='convert')
def binary_in_some_files(p, bad):
    p.seg(*BINARY, values=(0, 1))
    for number in (1, 2, 3):
        write(f'data/masks/train/{number}.png', stripes((0, 255) if bad else (0, 1, 255)))


@fault('binary-0-255', 'error', repair='convert')
def binary_in_16_bits(p, bad):
    p.seg(*BINARY, values=(0, 65535 if bad else 1), dtype=np.uint16)


@fault('grey-levels', 'error', "128 is 'leaf'", repair='convert')
def grey_levels_up_to_white(p, bad):
    p.seg(values=(0, 128, 255) if bad else (0, 1, 255))


@fault('grey-levels', 'error', repair='convert')
def grey_levels_beside_void(p, bad):
    p.seg(values=(0, 38, 75, 255) if bad else (0, 1, 2, 255))


@fault('cityscapes-label-ids', 'error', '--cityscapes', repair='convert')
def cityscapes_label_ids(p, bad):
    default = (
        '_base_.train_dataloader.dataset.metainfo = _base_.val_dataloader.dataset.metainfo = {}'
    )
    values = (7, 0, 8, 11, 21, 23, 26, 33) if bad else (0, 255, 1, 2, 8, 10, 13, 18)
    p.seg(default, CITY, heads('num_classes=19'), values=values)


@fault('uint8-wrap', 'error', '256 becomes 0', repair='convert')
def wraps_into_range(p, bad):
    p.seg(values=(0, 256, 257) if bad else (0, 1, 2, 65535), dtype=np.uint16)


@fault('uint8-wrap', 'error', '0.5 becomes 0', repair='convert')
def fractions(p, bad):
    values = (0, 0.5, 1) if bad else (0, 1, 2)
    p.seg(both("seg_map_suffix='.tif'"), values=values, dtype=np.float32, suffix='.tif')


@fault('lossy-masks', 'error', 'JPEG', repair='convert')
def jpeg(p, bad):
    suffix = '.jpg' if bad else '.png'
    p.seg(
        both(f'seg_map_suffix={suffix!r}'),
        values=(0, 100, 200) if bad else (0, 1, 2),
        suffix=suffix,
    )


@fault('lossy-masks', 'error', 'JPEG', repair='convert')
def jpeg_named_png(p, bad):
    def compressed(mask):
        file = io.BytesIO()
        Image.fromarray(np.roll(mask, 3, 1) * 255).save(file, 'JPEG')
        return file.getvalue()

    p.seg(*BINARY, values=(0, 1), save=compressed if bad else None)


@fault('blended-edges', 'error', 'anti-aliasing', repair='convert')
def anti_aliased(p, bad):
    def blurred(mask):
        return Image.fromarray(mask * 255).filter(ImageFilter.GaussianBlur(1))

    p.seg(*BINARY, values=(0, 1), save=blurred if bad else None, size=(96, 32))


@fault('blended-edges', 'error', 'interpolation', repair='convert')
def resized_with_interpolation(p, bad):
    method = Image.BILINEAR if bad else Image.NEAREST
    p.seg(
        values=(0, 1, 2, 255),
        size=(96, 32),
        save=lambda mask: Image.fromarray(mask[:, ::3].copy()).resize((96, 32), method),
    )


@fault('all-ignored', 'error', 'train and val')
def all_ignored(p, bad):
    p.seg(values=(255,) if bad else (255, 0, 1, 2))


@fault('single-class-left', 'error', "'background'")
def only_background(p, bad):
    p.seg(values=(0,) if bad else (0, 2))


@fault('class-absent', 'info', "'stem'")
def absent_class(p, bad):
    p.seg(values=(0, 1) if bad else (0, 1, 2))


@fault('class-imbalance', 'info', "'stem'")
def rare_class(p, bad):
    p.seg(values=(0, 1))
    mask = stripes((0, 1))
    mask[0, : 1 if bad else 40] = 2
    write('data/masks/train/0.png', mask)


@fault('class-imbalance', 'warning', "'stem' has only 20 pixels", 'train/0.png')
def specks_beside_a_large_void(p, bad):
    p.seg(values=(0, 1, 255) if bad else (0, 1))
    mask = stripes((0, 1))
    mask[0, :20] = 2
    write('data/masks/train/0.png', mask)


@fault('reduce-zero-drops-class', 'error', "discards 'background'", repair='fix')
def zero_is_a_class(p, bad):
    flag = '_base_.train_dataloader.dataset.pipeline[1].reduce_zero_label = True'
    p.seg(both('reduce_zero_label=True'), flag, values=(0, 1, 2) if bad else (0, 1, 2, 3))


@fault('reduce-zero-drops-class', 'error', 'default of LoveDADataset', repair='fix')
def zero_is_reduced_by_default(p, bad):
    default = (
        '_base_.train_dataloader.dataset.metainfo = _base_.val_dataloader.dataset.metainfo = {}'
    )
    kind = both("type='LoveDADataset', img_suffix='.jpg'")
    p.seg(default, kind, heads('num_classes=7'), values=range(7 if bad else 8))


@fault('reduce-zero-conflict', 'error', 'pipeline.1.reduce_zero_label', repair='fix')
def flag_only_on_the_loader_that_the_masks_need(p, bad):
    flag = '_base_.train_dataloader.dataset.pipeline[1].reduce_zero_label = True'
    p.seg(flag, '' if bad else both('reduce_zero_label=True'), values=(1, 2, 3))


@fault('reduce-zero-differs', 'error', 'True for val', repair='fix')
def flag_only_on_val(p, bad):
    values = {'train': (0, 1, 2), 'val': (0, 1, 2) if bad else (0, 1, 2, 3)}
    p.seg('val_dataloader = dict(dataset=dict(reduce_zero_label=True))', values=values)


@fault('label-map-discards', 'error', 'CityscapesDataset', "'car'", repair='fix')
def own_ids_through_a_label_map(p, bad):
    names = both("type='CityscapesDataset', metainfo=dict(classes=('road', 'sky', 'car'))")
    suffixes = dict(photos='_leftImg8bit.png', suffix='_gtFine_labelTrainIds.png')
    p.seg(names, values=(0, 1, 2) if bad else (0, 10, 13, 5), **suffixes)


@fault('colour-masks', 'error', '#ff0000', repair='convert')
def colours(p, bad):
    p.seg(save=(lambda mask: COLOURS[mask]) if bad else with_palette)


@fault('colour-masks', 'error', '#0000ff=1', repair='convert')
def colours_of_the_palette(p, bad):
    palette = both('metainfo=dict(palette=[[0, 0, 0], [0, 0, 255], [255, 0, 0]])')
    p.seg(palette, save=(lambda mask: COLOURS[mask]) if bad else None)


@fault('colour-masks', 'error', 'equal', repair='convert')
def equal_channels(p, bad):
    p.seg(save=lambda mask: Image.fromarray(mask).convert('RGBA' if bad else 'L'))


@fault('colour-masks', 'error', '--alpha', repair='convert')
def label_in_alpha(p, bad):
    def transparent(mask):
        return np.dstack([np.full_like(mask, 200)] * 3 + [mask * 255])

    p.seg(*BINARY, values=(0, 1), save=transparent if bad else None)


@fault('colour-masks', 'error', 'imdecode_backend', repair='fix')
def palette_through_opencv(p, bad):
    backend = "_base_.train_dataloader.dataset.pipeline[1].imdecode_backend = 'cv2'"
    p.seg(backend, save=with_palette if bad else None)


@fault('reduce-zero-drops-class', 'warning', repair='offered')
def a_subset_proves_no_absence(p, bad):
    p.seg(both(f'reduce_zero_label=True, indices={2 if bad else None}'))
    write('data/masks/train/5.png', stripes((0, 3)))


@fault('binary-0-255', 'error', 'all 3 masks of val', repair='convert')
def binary_in_one_split(p, bad):
    p.seg(*BINARY, values={'train': (0, 1), 'val': (0, 255) if bad else (0, 1)})
    write('data/masks/train/0.png', stripes((0, 1 if bad else 255)))


@fault('label-out-of-range', 'error', 'second value for void', repair='convert')
def void_beside_a_reduced_zero(p, bad):
    p.seg(both('reduce_zero_label=True'), values=(0, 1, 2, 3, 254 if bad else 255))


@fault(
    'reduce-zero-inherited',
    'warning',
    'base_of_other_data.py',
    'more than one thing',
    repair='offered',
)
def flag_of_another_dataset(p, bad):
    p.seg(both('reduce_zero_label=True'), values=range(4), root='mine')
    Path('config.py').rename('base_of_other_data.py')
    own = "data_root='mine', metainfo=dict(classes=('sky', 'road', 'car'))"
    flag = '' if bad else ', reduce_zero_label=True'
    write('config.py', f"_base_ = ['base_of_other_data.py']\n{both(own + flag)}\n")


@fault('void-not-ignored', 'error', "add 'background'", '--choose background', repair='offered')
def background_was_forgotten(p, bad):
    names = ('crop', 'weed') if bad else ('soil', 'crop', 'weed')
    p.seg(classes(*names), heads(f'num_classes={len(names)}'))


@fault('void-not-ignored', 'error', 'reduce_zero_label=False', repair='fix')
def void_value_beside_a_wrong_flag(p, bad):
    p.seg(both(f'reduce_zero_label={bad}'), values=(0, 1, 2, 250 if bad else 255))


@fault('grey-levels', 'error', '0=0,1=1,2=2,100=1,200=2', repair='convert')
def grey_levels_in_one_mask(p, bad):
    p.seg(train=30)
    write('data/masks/train/17.png', stripes((0, 100, 200) if bad else (0, 1, 2)))


@fault('label-out-of-range', 'error', 'count from 1')
def one_mask_counts_from_one(p, bad):
    p.seg(train=30)
    write('data/masks/train/17.png', stripes((0, 1, 2)) + np.uint8(bad))


@fault('colour-masks', 'error', 'Pascal VOC', repair='convert')
def one_palette_mask_was_saved_as_colours(p, bad):
    p.seg(save=with_palette)
    write('data/masks/train/3.png', with_palette(stripes((0, 2))).convert('RGB' if bad else 'P'))


@fault(
    'palette-differs',
    'warning',
    'index 1 has the colour #800000',
    'only for display',
    repair='offered',
)
def palette_in_another_order(p, bad):
    colours = [[0, 0, 0], [128, 0, 0], [0, 128, 0]]
    palette = [colours[0], *colours[:0:-1]] if bad else colours
    p.seg(both(f'metainfo=dict(palette={palette})'), save=with_palette)
