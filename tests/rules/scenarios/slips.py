"""Slips of the people who label, old exports, and a schedule that does not suit the data."""

from kit import classes, photo, stripes, write

from . import fault


def add_class(p, name, copies):
    """The common classes get 27 boxes each, and the first box of train gets the new name."""
    for split in ('train', 'val'):
        with p.edit(split) as document:
            rows = document['annotations']
            for row in rows * 2:
                x, y, width, height = row['bbox']
                box = [x, y, width - 1 - len(rows) // 18 * 3, height]
                rows.append(dict(row, id=len(rows) + 1, bbox=box, segmentation=[]))
            document['categories'].append(dict(id=4, name=name))
    p.change(count=copies, category_id=4)


def write_boxes_of(p, name, count=1):
    p.coco(
        classes('ant', 'bee', 'fly', name),
        'model = dict(bbox_head=dict(num_classes=4), test_cfg=dict(max_per_img=20))',
    )
    add_class(p, name, count)


@fault(
    'stray-class', 'warning', "'Ant ' (1 box) looks like a misspelling of 'ant'", repair='convert'
)
def one_box_with_another_case(p, bad):
    write_boxes_of(p, 'Ant ' if bad else 'cat')


@fault('stray-class', 'warning', "'Ant'", "'ant'", repair='convert')
def many_boxes_with_another_case(p, bad):
    write_boxes_of(p, 'Ant' if bad else 'cat', 15)


@fault('stray-class', 'warning', "'ａｎｔ'", "'ant'", repair='convert')
def many_boxes_with_wide_letters(p, bad):
    write_boxes_of(p, 'ａｎｔ' if bad else 'cat', 15)


@fault(
    'stray-class', 'warning', "'atn' (1 box) looks like a misspelling of 'ant'", repair='offered'
)
def one_box_with_two_letters_exchanged(p, bad):
    write_boxes_of(p, 'atn' if bad else 'art')


@fault('stray-class', 'warning', "'Train' (in 1 mask) looks like a misspelling of 'train'")
def one_mask_with_another_case(p, bad):
    names = ('road', 'train' if bad else 'terrain', 'Train')
    p.seg(classes(*names), values=(0, 1), train=12)
    write('data/masks/train/3.png', stripes((0, 1, 2)))


@fault('stray-class', 'warning', 'an unfinished label', "'red-ant'", "'black-ant'")
def one_box_with_half_a_name(p, bad):
    names = ('red-ant', 'black-ant' if bad else 'bee', 'fly')
    p.coco(
        classes(*names, 'ant'),
        'model = dict(bbox_head=dict(num_classes=4), test_cfg=dict(max_per_img=20))',
        names=names,
    )
    add_class(p, 'ant', 1)


@fault('same-box', 'warning', '6 of 18 boxes')
def a_track_through_unrelated_photos(p, bad):
    p.coco()
    with p.edit() as document:
        for number, row in enumerate(document['annotations'][::3]):
            row['bbox'] = [4.26, 6.53 + (0 if bad else number), 20.64, 24.1]


@fault('empty-mask', 'warning', 'train/3.png')
def a_mask_that_was_never_drawn(p, bad):
    p.seg(train=24)
    for number in [3] if bad else range(6):
        write(f'data/masks/train/{number}.png', stripes((0,)))


@fault('warm-up-too-long', 'warning', 'has 500 steps', 'ends after 36', repair='offered')
def the_warm_up_of_a_large_dataset(p, bad):
    warm_up = f"dict(type='LinearLR', start_factor=0.001, by_epoch=False, end={500 if bad else 36})"
    p.coco(f'param_scheduler = [{warm_up}]', 'train_cfg = dict(max_epochs=12)')


@fault('export-changed', 'warning', 'export', '1 file added')
def an_image_was_added_to_the_export(p, bad):
    p.config('segmentation')
    for number in range(4):
        photo(f'export/images/{number}.jpg')
        write(f'export/masks/{number}.png', stripes((0, 1, 2)))
    assert p.run('init export -o config.py --base base.py --force').status == 0
    if bad:
        photo('export/images/4.jpg')
