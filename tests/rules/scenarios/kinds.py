"""Settings whose value is of the wrong kind."""

from kit import both, heads

from . import fault

RULE = 'wrong-kind-of-value'


@fault(RULE, 'error', 'one path', 'ConcatDataset')
def several_annotation_files(p, bad):
    files = ['train.json', 'val.json'] if bad else 'train.json'
    p.coco(f'train_dataloader = dict(dataset=dict(ann_file={files!r}))')


@fault(RULE, 'error', 'a dict of paths')
def prefix_as_text(p, bad):
    p.coco(both("data_prefix='images'" if bad else "data_prefix=dict(img='images')"))


@fault(RULE, 'error', 'dict(classes=', repair='fix')
def names_as_metainfo(p, bad):
    names = "('soil', 'leaf', 'stem')"
    p.seg(both(f'metainfo={names}' if bad else f'metainfo=dict(classes={names})'))


@fault(RULE, 'error', 'one number', '--map')
def several_ignore_values(p, bad):
    p.seg(heads(f'ignore_index={[0, 255] if bad else 255}'), values=(0, 1, 2, 255))


@fault(RULE, 'error', 'val_evaluator.ignore_index', repair='offered')
def ignore_value_as_text(p, bad):
    p.seg(f'val_evaluator = dict(ignore_index={"255" if bad else 255!r})', values=(0, 1, 2, 255))


@fault(RULE, 'error', 'min_size')
def filter_size_as_pair(p, bad):
    size = (8, 8) if bad else 8
    p.coco(f'train_dataloader = dict(dataset=dict(filter_cfg=dict(min_size={size})))')
