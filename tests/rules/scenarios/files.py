import shutil
from pathlib import Path

import numpy as np
from kit import both, photo, step, stripes, write
from pngs import png

from . import fault

LISTED = "train_dataloader = dict(dataset=dict(ann_file='list.txt'))"


@fault('missing-files', 'error', 'train/2.png', repair='offered')
def missing_mask(p, bad):
    p.seg()
    Path('data/masks/train/2.png' if bad else 'data/images/train/2.jpg').unlink()


@fault('missing-files', 'error', '2.PNG exists')
def mask_suffix_in_upper_case(p, bad):
    p.seg()
    (shutil.move if bad else shutil.copy)('data/masks/train/2.png', 'data/masks/train/2.PNG')


@fault('missing-files', 'error', 'train3.jpg')
def missing_image_of_a_detection_dataset(p, bad):
    p.coco()
    Path('data/images/train3.jpg').unlink()
    with p.edit() as document:  # an image without boxes is filtered out, and never opened
        document['annotations'] = [a for a in document['annotations'] if bad or a['image_id'] != 4]


@fault('unreadable-files', 'error', 'empty file', 'truncated', 'train/3.jpg')
def damaged_files(p, bad):
    p.seg()
    folder = '._' * (not bad)
    write(f'data/masks/train/{folder}1.png', b'')
    write(f'data/masks/train/{folder}2.png', Path('data/masks/train/0.png').read_bytes()[:55])
    write(f'data/images/train/{folder}3.jpg', b'<html>Not found</html>')
    write('data/images/train/.DS_Store', b'\0')


@fault('unreadable-files', 'error', 'not valid JSON', 'line 1')
def truncated_json(p, bad):
    p.coco()
    write('data/train.json', Path('data/train.json').read_text()[: -1 if bad else None])


@fault('file-over-limit', 'warning', '10,000,000,000 pixels')
def enormous_mask(p, bad):
    p.seg()
    write('data/masks/train/1.png', png(100_000, 100_000, bytes(99)) if bad else stripes((0, 1)))


@fault('file-over-limit', 'warning', 'entities')
def xml_entities(p, bad):
    p.voc()
    path = Path('data/Annotations/train1.xml')
    start = '<!DOCTYPE a [<!ENTITY x "ant">]>' if bad else '<!DOCTYPE annotation>'
    write(path, start + path.read_text().replace('ant<', '&x;<' if bad else '&#97;nt<'))


@fault('mask-too-large-for-pillow', 'error', 'MAX_IMAGE_PIXELS')
def beyond_pillows_limit(p, bad):
    p.seg(p.module(f'import PIL.Image\nPIL.Image.MAX_IMAGE_PIXELS = {700 if bad else 800}'))


@fault('mask-size-differs', 'error', 'val/1.png', '24 x 16')
def smaller_mask(p, bad):
    p.seg()
    write('data/masks/val/1.png', stripes((0, 1, 2), 24, 16))
    photo('data/images/val/1.jpg', *((48, 32) if bad else (24, 16)))


@fault('mask-size-differs', 'warning', 'resizes both')
def smaller_mask_that_resize_hides(p, bad):
    p.seg(step(2, "type='Resize', scale=(48, 32)"))
    write('data/masks/train/1.png', stripes((0, 1, 2), *((24, 16) if bad else (48, 32))))


@fault('mask-size-differs', 'error', 'EXIF')
def turned_image(p, bad):
    flag = "_base_.train_dataloader.dataset.pipeline[0].color_type = 'color_ignore_orientation'"
    p.seg('' if bad else flag)
    photo('data/images/train/1.jpg', turned=True)


@fault('suffix-mismatch', 'error', 'img_suffix', "'.JPG'", repair='fix')
def image_suffix(p, bad):
    p.seg('' if bad else both("img_suffix='.JPG'"), photos='.JPG')


@fault('suffix-mismatch', 'error', 'seg_map_suffix', '_mask.png', repair='fix')
def mask_suffix(p, bad):
    p.seg('' if bad else both("seg_map_suffix='_mask.png'"), suffix='_mask.png', train=12)


@fault('suffix-mismatch', 'error', repair='fix')
def both_suffixes_and_one_based_ids(p, bad):
    right = both("img_suffix='.png', seg_map_suffix='.tif', reduce_zero_label=True")
    p.seg('' if bad else right, photos='.png', suffix='.tif', values=(1, 2, 3))


@fault('suffix-skips-images', 'warning', 'extra.jpeg')
def some_images_have_another_suffix(p, bad):
    p.seg()
    photo('data/images/train/extra.jpeg')
    write(f'data/masks/train/{"extra" if bad else "other"}.png', stripes((0, 1)))


@fault('broken-list-file', 'error', 'line 3', 'blank')
def blank_line(p, bad):
    p.seg(LISTED)
    write('data/list.txt', '0\r\n1 \r\n' + '\r\n' * bad + '2')


@fault('broken-list-file', 'error', 'line 1', 'BOM')
def list_with_a_byte_order_mark(p, bad):
    p.seg(LISTED)
    write('data/list.txt', '0\n1\n'.encode('utf-8-sig' if bad else 'utf-8'))


@fault('broken-list-file', 'error', 'UTF-16')
def list_in_utf_16(p, bad):
    p.seg(LISTED)
    write('data/list.txt', '0\n1\n'.encode('utf-16' if bad else 'utf-8'))


@fault('broken-list-file', 'error', 'has a suffix')
def list_of_file_names(p, bad):
    p.seg(LISTED)
    write('data/list.txt', '0.jpg\n1.jpg\n' if bad else '0\n1\n')


@fault('broken-list-file', 'error', 'Windows separators')
def list_with_backslashes(p, bad):
    p.seg("""train_dataloader = dict(dataset=dict(
        ann_file='list.txt', data_prefix=dict(img_path='images', seg_map_path='masks')))""")
    write('data/list.txt', 'train\\0\ntrain\\1\n' if bad else 'train/0\ntrain/1\n')


@fault('broken-list-file', 'error', 'spaces around')
def voc_list_with_spaces(p, bad):
    p.voc()
    write('data/train.txt', 'train0 \ntrain1\n' if bad else 'train0\r\ntrain1\r\n')


@fault('dataset-empty', 'error', 'no samples')
def empty_folder(p, bad):
    p.seg(val=0 if bad else 1)
    Path('data/images/val').mkdir(exist_ok=True)


@fault('dataset-build-failed', 'error', 'gone/images')
def no_such_folder(p, bad):
    split = 'val' if bad else 'test'
    p.seg(
        f"{split}_dataloader = dict(dataset=dict(_base_.val_dataloader.dataset, data_root='gone'))"
    )


@fault('train-val-overlap', 'warning', 'a copy of data/images/train/4.jpg', repair='offered')
def copied_image(p, bad):
    p.seg()
    blank = np.zeros((32, 48, 3), np.uint8)
    for path in ('train/0', 'train/1', 'val/0'):
        write(f'data/images/{path}.jpg', blank)
    shutil.copy('data/images/train/4.jpg', f'data/images/{"val" if bad else "train"}/2.jpg')


@fault('photos-as-masks', 'error', 'the images themselves', '"conversions": []')
def mask_path_leads_to_the_images(p, bad):
    wrong = "seg_map_suffix='.jpg', data_prefix=dict(seg_map_path='images/train')"
    p.seg(f'train_dataloader = dict(dataset=dict({wrong * bad}))')


@fault('mask-size-differs', 'error')
def half_size_masks_that_are_rescaled(p, bad):
    p.seg('' if bad else step(2, "type='SegRescale', scale_factor=2"))
    for number in range(6):
        write(f'data/masks/train/{number}.png', stripes((0, 1, 2), 24, 16))


def wrapped(arguments, inner='_base_.train_dataloader.dataset'):
    wrapper = f'dict(_delete_=True, dataset={inner}, {arguments})'
    return f'train_dataloader = dict(dataset={wrapper})'


@fault('unknown-argument', 'error', "RepeatDataset has no argument 'ann_file'", repair='offered')
def wrapper_with_an_argument_of_its_dataset(p, bad):
    p.coco(wrapped("type='RepeatDataset', times=2" + (", ann_file='train.json'" if bad else '')))


@fault('missing-argument', 'error', "RepeatDataset needs the argument 'times'", repair='offered')
def wrapper_that_lacks_an_argument(p, bad):
    p.seg(wrapped("type='RepeatDataset'" + ('' if bad else ', times=2')))


@fault('dataset-build-failed', 'error', 'NotImplementedError')
def wrapper_that_is_for_another_task(p, bad):
    (p.seg if bad else p.coco)(wrapped("type='ClassBalancedDataset', oversample_thr=0.1"))


@fault('missing-argument', 'error', 'dataset.datasets.1 has no type')
def one_of_several_datasets_has_no_type(p, bad):
    second = "dict(data_root='data')" if bad else 'one'
    concat = f"dict(_delete_=True, type='ConcatDataset', datasets=[one, {second}])"
    p.seg('one = _base_.train_dataloader.dataset', f'train_dataloader = dict(dataset={concat})')


@fault('dataset-build-failed', 'error', 'IndexError')
def subset_of_a_coco_file_beyond_its_end(p, bad):
    p.coco(f'train_dataloader = dict(dataset=dict(indices=[0, {60 if bad else 5}]))')


@fault('unknown-argument', 'error', 'dataset.pipeline.0.chance')
def transform_of_a_wrapper_cannot_be_built(p, bad):
    flip = f"dict(type='RandomFlip', {'chance' if bad else 'prob'}=0.5)"
    pack = '_base_.train_dataloader.dataset.pipeline.pop()'
    p.coco(wrapped(f"type='MultiImageMixDataset', pipeline=[{flip}, {pack}]"))


@fault('dataset-empty', 'error', 'no samples')
def empty_dataset_under_a_wrapper(p, bad):
    p.seg(wrapped("type='RepeatDataset', times=2"), train=0 if bad else 1)
    Path('data/images/train').mkdir(exist_ok=True)


@fault('unknown-argument', 'error', "argument 'filter_empty_gt'", repair='offered')
def argument_of_an_older_version(p, bad):
    p.coco('train_dataloader = dict(dataset=dict(filter_empty_gt=True))' if bad else '')


@fault('dataset-empty', 'error', 'indices drops 6 images')
def subset_of_no_samples(p, bad):
    p.seg(f'train_dataloader = dict(dataset=dict(indices={0 if bad else 2}))')


@fault('missing-files', 'error', 'but data/train.json exists', repair='fix')
def root_twice_in_the_annotation_file(p, bad):
    p.coco("train_dataloader = dict(dataset=dict(ann_file='data/train.json'))" if bad else '')


@fault('missing-files', 'error', 'but data/masks/val/0.png exists', repair='fix')
def root_twice_in_the_mask_folder(p, bad):
    prefix = "data_prefix=dict(seg_map_path='data/masks/val')"
    p.seg(f'val_dataloader = dict(dataset=dict({prefix}))' if bad else '')


@fault('dataset-build-failed', 'error', 'but sets/a/images/val exists', repair='fix')
def long_root_twice_in_both_folders(p, bad):
    start = 'sets/a/' if bad else ''
    prefix = f"img_path='{start}images/val', seg_map_path='{start}masks/val'"
    change = f'_base_.val_dataloader.dataset.data_prefix = dict({prefix})'
    p.seg(both("data_root='sets/a'"), change, root='sets/a')


@fault('missing-files', 'error', 'but data/images/train0.jpg exists', repair='fix')
def image_folder_in_the_prefix_and_in_the_names(p, bad):
    p.coco()
    with p.edit() as document:
        for image in document['images'] if bad else ():
            image['file_name'] = 'images/' + image['file_name']
