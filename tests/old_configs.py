"""Configs for MMSegmentation 0.x and MMDetection 2.x."""

from kit import write

NAMES = ('background', 'leaf', 'stem')


def old_segmentation(project, values=(0, 1, 2), head=None, loader=None, **dataset):
    project.masks(values)
    common = dict(type='CustomDataset', data_root='data', classes=NAMES)
    load = [dict(type='LoadImageFromFile'), dict(type='LoadAnnotations', **loader or {})]
    data = {
        split: {
            **common,
            'img_dir': f'images/{split}',
            'ann_dir': f'masks/{split}',
            'pipeline': load if split == 'train' else load[:1],
            **dataset,
        }
        for split in ('train', 'val')
    }
    head = {'type': 'FCNHead', 'num_classes': 3, **(head or {})}
    write('old.py', f'model = {dict(type="EncoderDecoder", decode_head=head)!r}\ndata = {data!r}\n')


def old_detection(project, names=('ant', 'bee', 'fly'), count=3, rest='', voc=False, **dataset):
    (project.voc if voc else project.coco)(names=names)
    load = [dict(type='LoadImageFromFile'), dict(type='LoadAnnotations', with_bbox=True)]
    data = {
        split: {
            'type': 'XMLDataset' if voc else 'CocoDataset',
            'ann_file': f'data/{split}.{"txt" if voc else "json"}',
            'img_prefix': 'data/' if voc else 'data/images/',
            'classes': ('ant', 'bee', 'fly'),
            'pipeline': load,
            **dataset,
        }
        for split in ('train', 'val')
    }
    model = dict(type='YOLOV3', bbox_head=dict(type='YOLOV3Head', num_classes=count))
    write('old.py', f'model = {model!r}\ndata = {data!r}\n{rest}\n')
