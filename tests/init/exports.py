"""The same small scenes, as each labelling tool writes them."""

import base64
import io
import json
import zlib

import numpy as np
from kit import photo, write
from PIL import Image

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


def photos(pattern='x/images/{}.jpg'):
    for number in range(10):
        photo(pattern.format(number), *SIZE)
        yield number


def region(box):
    mask = np.zeros(SIZE[::-1], bool)
    mask[box[1] : box[3], box[0] : box[2]] = True
    return mask


def cvat_images():
    """Cats are polygons, and dogs are drawn with the brush."""
    images = []
    for number in photos():
        (_, cat), *dog = objects(number)
        points = ';'.join(f'{x},{y}' for x, y in np.reshape(corners(cat), (-1, 2)))
        parts = [f'<polygon label="cat" points="{points}"/><points label="cat" points="1,1"/>']
        for _, (x1, y1, x2, y2) in dog:
            size = f'left="{x1}" top="{y1 - 1}" width="{x2 - x1}" height="{y2 - y1 + 1}"'
            parts.append(f'<mask label="dog" rle="{x2 - x1}, {(x2 - x1) * (y2 - y1)}" {size}/>')
        images.append(f'<image name="{number}.jpg" width="96" height="64">{"".join(parts)}</image>')
    write(
        'x/annotations.xml', f'<annotations><version>1.1</version>{"".join(images)}</annotations>'
    )


def cvat_video():
    box = '<box frame="{}" outside="{}" xtl="{}" ytl="{}" xbr="{}" ybr="{}"/>'
    tracks = [
        f'<track label="{name}">{box.format(number, 0, *place)}'
        f'{box.format(number + 1, 1, *place)}</track>'
        for number in photos('x/images/frame_{:06}.PNG')
        for name, place in objects(number)
    ]
    write('x/annotations.xml', f'<annotations>{"".join(tracks)}</annotations>')


def brush(mask):
    """Label Studio's stream of bits, with runs of up to 2 ** 16 values."""
    values = np.repeat(mask.ravel() * 255, 4)
    starts = np.flatnonzero(np.diff(values, prepend=-1))
    bits = f'{len(values):032b}{7:05b}{2:04b}{3:04b}{7:04b}{15:04b}'
    for start, end in zip(starts, [*starts[1:], len(values)]):
        bits += f'111{end - start - 1:016b}{values[start]:08b}'
    return [int(bits[at : at + 8].ljust(8, '0'), 2) for at in range(0, len(bits), 8)]


def label_studio_json():
    tasks = []
    for number in photos():
        (_, cat), *dog = objects(number)
        points = (np.reshape(corners(cat), (-1, 2)) * 100 / SIZE).tolist()
        values = [dict(points=points, polygonlabels=['cat'])]
        values += [dict(rle=brush(region(box)), brushlabels=['dog']) for _, box in dog]
        result = [dict(id=at, from_name='label', value=value) for at, value in enumerate(values)]
        annotations = [dict(result=result), dict(result=[], was_cancelled=True)]
        tasks.append(
            dict(data=dict(image=f'/data/upload/1/0a1b2c3d-{number}.jpg'), annotations=annotations)
        )
    write('x/project-1.json', json.dumps(tasks))


def label_studio_json_min():
    def describe(name, box):
        (x, y), (right, bottom) = (np.reshape(box, (2, 2)) * 100 / SIZE).tolist()
        return dict(x=x, y=y, width=right - x, height=bottom - y, rectanglelabels=[name])

    tasks = [
        dict(
            image=f'/data/local-files/?d=pets/{n}.jpg', label=[describe(*one) for one in objects(n)]
        )
        for n in photos()
    ]
    write('x/project-1.json', json.dumps(tasks))


def via():
    def describe(name, box):
        shape = dict(
            name='polygon', all_points_x=corners(box)[::2], all_points_y=corners(box)[1::2]
        )
        return dict(shape_attributes=shape, region_attributes=dict(Animal={name: True}, note=''))

    images = {
        f'{n}.jpg77': dict(filename=f'{n}.jpg', regions=[describe(*one) for one in objects(n)])
        for n in photos()
    }
    write('x/via_project.json', json.dumps(dict(_via_settings={}, _via_img_metadata=images)))
    write('x/via_export_json.json', json.dumps(images))


def supervisely():
    for number in photos('x/ds/img/{}.jpg'):
        (_, cat), *dog = objects(number)
        pixels = corners(np.subtract(cat, (0, 0, 1, 1)))
        points = dict(exterior=np.reshape(pixels, (-1, 2)).tolist(), interior=[])
        entries = [dict(classTitle='cat', geometryType='polygon', points=points)]
        for _, (x1, y1, x2, y2) in dog:
            file, patch = io.BytesIO(), Image.new('P', (x2 - x1 + 2, y2 - y1))
            patch.paste(1, (2, 0, *patch.size))
            patch.putpalette([0, 0, 0, 255, 255, 255])
            patch.save(file, 'PNG', transparency=0)
            data = base64.b64encode(zlib.compress(file.getvalue())).decode()
            entries.append(dict(classTitle='dog', bitmap=dict(data=data, origin=[x1 - 2, y1])))
        document = dict(size=dict(width=96, height=64), objects=entries)
        write(f'x/ds/ann/{number}.jpg.json', json.dumps(document))
    write('x/meta.json', json.dumps(dict(classes=[dict(title=name) for name in NAMES])))


def table_of_corners():
    rows = [
        f'{n}.jpg,96,64,{name},{",".join(map(str, box))}'
        for n in photos()
        for name, box in objects(n)
    ]
    write('x/labels.csv', '\n'.join(['filename,width,height,class,xmin,ymin,xmax,ymax', *rows]))


def table_from_a_spreadsheet():
    rows = [
        f'{name};{n};{x1},0;{y1};{x2 - x1};{y2 - y1}'
        for n in photos()
        for name, (x1, y1, x2, y2) in objects(n)
    ]
    lines = ['\ufeffOur pets', 'Label;Image ID;X;Y;W;H', *rows, ';;;;;', 'Total;10;;;;']
    write('x/labels.csv', '\r\n'.join(lines))


def run_lengths(order='F'):
    rows = []
    for number in photos():
        for name, box in objects(number):
            edges = np.flatnonzero(np.diff(region(box).ravel(order), prepend=False, append=False))
            runs = np.column_stack([edges[::2] + 1, edges[1::2] - edges[::2]])
            rows.append(f'{number}.jpg,{name},{" ".join(map(str, runs.ravel()))}')
    write('x/train.csv', '\n'.join(['ImageId,ClassId,EncodedPixels', *rows]))
    write('x/sample_submission.csv', 'ImageId,ClassId,EncodedPixels\n0.jpg,cat,1 1')


def run_lengths_along_the_rows():
    run_lengths('C')


def masks_beside_their_photos():
    masks('x/images/{}.png', 'x/images/{}.jpg')
    write('x/classes.txt', 'background\ncat\ndog')


def masks_in_folders_named_after_the_splits():
    masks('x/train_masks/{}.png', 'x/images/{}.jpg', numbers=range(8))
    masks('x/val_masks/{}.png', 'x/images/{}.jpg', numbers=range(8, 10))
    write('x/_classes.csv', 'Pixel Value,Class\n0,background\n1,cat\n2,dog\n3,Total')


OF_BOXES = [
    cvat_video,
    label_studio_json_min,
    table_of_corners,
    table_from_a_spreadsheet,
    yolo_with_its_own_names,
    yolo_of_cvat,
    yolo_of_label_studio,
    voc_of_cvat,
    voc_of_roboflow,
]
OF_OUTLINES = [
    cvat_images,
    label_studio_json,
    via,
    supervisely,
    run_lengths,
    run_lengths_along_the_rows,
    coco_of_cvat,
    coco_of_label_studio,
    coco_of_roboflow,
    coco_with_two_orders,
    yolo_of_roboflow,
]
OF_MASKS = [
    masks_beside_their_photos,
    masks_in_folders_named_after_the_splits,
    masks_with_other_padding,
    masks_of_cvat,
    masks_of_roboflow,
    masks_with_other_beginnings,
]
