"""The same small scenes, as each labelling tool writes them."""

import json

import numpy as np
from kit import photo, write

SIZE = (96, 64)
NAMES = ('cat', 'dog')
COLOURS = np.array([(0, 0, 0), (250, 50, 83), (61, 245, 61)], np.uint8)


def objects(number):
    """The name, and x1, y1, x2, y2. Every image has a cat, and every second a dog."""
    return [('cat', (4 + number, 6, 34 + number, 40)), ('dog', (60, 10, 90, 30 + number))][
        : 1 + number % 2
    ]


def ids(number):
    mask = np.zeros(SIZE[::-1], np.uint8)
    for name, (x1, y1, x2, y2) in objects(number):
        mask[y1:y2, x1:x2] = 1 + NAMES.index(name)
    return mask


def corners(box):
    x1, y1, x2, y2 = box
    return [x1, y1, x2, y1, x2, y2, x1, y2]


def coco(path, numbers, image, recorded, categories=None, first_id=1):
    categories = categories or [dict(id=at, name=name) for at, name in enumerate(NAMES, first_id)]
    category = {one['name']: one['id'] for one in categories}
    images, rows = [], []
    for number in numbers:
        photo(image.format(number), *SIZE)
        images.append(dict(id=number, file_name=recorded.format(number), width=96, height=64))
        for name, (x1, y1, x2, y2) in objects(number):
            row = dict(
                id=len(rows) + first_id, image_id=number, category_id=category[name], iscrowd=0
            )
            box, outline = [x1, y1, x2 - x1, y2 - y1], [corners((x1, y1, x2, y2))]
            rows.append(dict(row, bbox=box, area=box[2] * box[3], segmentation=outline))
    write(path, json.dumps(dict(info={}, images=images, annotations=rows, categories=categories)))


def yolo(label, image, numbers=range(10), polygons=False):
    for number in numbers:
        photo(image.format(number), *SIZE)
        lines = []
        for name, (x1, y1, x2, y2) in objects(number):
            points = [(x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1]
            points = np.reshape(corners((x1, y1, x2, y2)) if polygons else points, (-1, 2)) / SIZE
            lines.append(' '.join(map(str, [NAMES.index(name), *points.ravel()])))
        write(label.format(number), '\r\n'.join(lines))


def voc(label, image, numbers=range(10)):
    box = '<xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>'
    for number in numbers:
        photo(image.format(number), *SIZE)
        parts = [
            f'<object><name>{n}</name><bndbox>{box.format(*b)}</bndbox></object>'
            for n, b in objects(number)
        ]
        write(label.format(number), f'<annotation>{"".join(parts)}</annotation>')


def masks(mask, image, save=lambda mask: mask, numbers=range(10)):
    for number in numbers:
        photo(image.format(number), *SIZE)
        write(mask.format(number), save(ids(number)))


ROBOFLOW = {'train': range(6), 'valid': range(6, 8), 'test': range(8, 10)}


def coco_of_cvat():
    coco('x/annotations/instances_default.json', range(10), 'x/images/default/{}.jpg', '{}.jpg')


def coco_of_label_studio():
    coco(
        'x/result.json',
        range(10),
        'x/images/a b-{}.jpg',
        '\\data\\upload\\1\\a%20b-{}.jpg',
        first_id=0,
    )


def coco_of_roboflow():
    parent = [dict(id=0, name='pets', supercategory='none')]
    parent += [dict(id=at, name=name, supercategory='pets') for at, name in enumerate(NAMES, 1)]
    for split, numbers in ROBOFLOW.items():
        name = '{}_jpg.rf.0f.jpg'
        coco(f'x/{split}/_annotations.coco.json', numbers, f'x/{split}/{name}', name, parent)


def coco_with_two_orders():
    coco('x/annotations/instances_train2017.json', range(8), 'x/train2017/{}.jpg', '{}.jpg')
    other = [dict(id=1, name='dog'), dict(id=2, name='cat')]
    coco('x/annotations/instances_val2017.json', range(8, 10), 'x/val2017/{}.jpg', '{}.jpg', other)
    write('x/annotations/captions_val2017.json', json.dumps(dict(images=[], annotations=[])))


def yolo_of_cvat():
    yolo('x/obj_train_data/{}.txt', 'x/obj_train_data/{}.png')
    write('x/obj.names', 'cat\ndog\n')
    write('x/train.txt', ''.join(f'data/obj_train_data/{n}.png\n' for n in range(10)))


def yolo_of_roboflow():
    for split, numbers in ROBOFLOW.items():
        yolo(f'x/{split}/labels/{{}}.txt', f'x/{split}/images/{{}}.jpg', numbers, polygons=True)
    write('x/data.yaml', "train: ../train/images\nnc: 2\nnames: ['cat', 'dog']\n")
    write('x/README.roboflow.txt', '2 classes were exported')


def yolo_of_label_studio():
    yolo('x/labels/{}.txt', 'x/images/{}.jpg')
    write('x/classes.txt', b'\xef\xbb\xbfcat\r\ndog\r\n')


def voc_of_cvat():
    voc('x/Annotations/{}.xml', 'x/JPEGImages/{}.PNG')
    write('x/ImageSets/Main/default.txt', '\n'.join(map(str, range(10))))
    write(
        'x/labelmap.txt',
        '# label:color_rgb:parts:actions\nbackground:0,0,0::\ncat:1,2,3::\ndog:4,5,6::',
    )


def voc_of_roboflow():
    for split, numbers in ROBOFLOW.items():
        voc(f'x/{split}/{{}}.xml', f'x/{split}/{{}}.jpg', numbers)


def labelme():
    for number in range(10):
        photo(f'x/{number}.jpg', *SIZE)
        shapes = [
            dict(label=name, shape_type='rectangle', points=[box[2:], box[:2]])
            for name, box in objects(number)
        ]
        shapes.append(dict(label='cat', shape_type='point', points=[[1, 1]]))
        write(
            f'x/{number}.json', json.dumps(dict(shapes=shapes, imagePath=f'..\\old\\{number}.jpg'))
        )


def masks_of_cvat():
    masks('x/SegmentationClass/{}.png', 'x/JPEGImages/{}.jpg', lambda mask: COLOURS[mask])
    masks('x/SegmentationObject/{}.png', 'x/JPEGImages/{}.jpg', lambda mask: COLOURS[mask] // 2)
    rows = [f'{n}:{",".join(map(str, c))}::' for n, c in zip(('background', *NAMES), COLOURS)]
    write('x/labelmap.txt', '\n'.join(['# label:color_rgb:parts:actions', *rows]))


def masks_of_roboflow():
    for split, numbers in ROBOFLOW.items():
        name = f'x/{split}/{{}}_jpg.rf.3fa9'
        masks(f'{name}_mask.png', f'{name}.jpg', numbers=numbers)
        write(f'x/{split}/_classes.csv', 'Pixel Value, Class\n0, background\n1, cat\n2, dog')


def masks_with_other_beginnings():
    masks('x/b/truth_{}.png', 'x/a/scan_{}.jpg', lambda mask: mask * 100, range(5))
    masks('x/b/truth_{}.png', 'x/a/scan_{}.png', lambda mask: mask * 100, range(5, 10))
    write('x/classes.txt', 'background\ncat\ndog')


def masks_with_other_padding():
    masks('x/masks/seg{}.png', 'x/images/t{:03}.jpg')
    write('x/classes.txt', '0\tbackground\n1\tcat\n2\tdog\n')


def yolo_with_its_own_names():
    yolo('x/labels/{}.jpg.txt', 'x/images/{}.jpg')
    write('x/a.txt', ''.join(f'./images/{number}.jpg\n' for number in range(8)))
    write('x/b.txt', './images/8.jpg\n./images/9.jpg\n')
    write('x/pets.yaml', 'train: a.txt\nval: b.txt\nnames: [cat, dog]')


OF_BOXES = [
    yolo_with_its_own_names,
    yolo_of_cvat,
    yolo_of_label_studio,
    voc_of_cvat,
    voc_of_roboflow,
]
OF_OUTLINES = [
    coco_of_cvat,
    coco_of_label_studio,
    coco_of_roboflow,
    coco_with_two_orders,
    yolo_of_roboflow,
]
OF_MASKS = [masks_with_other_padding, masks_of_cvat, masks_of_roboflow, masks_with_other_beginnings]
