"""Each export is read as the tool that wrote it means it."""

import base64
import io
import json
import math
import shutil
from pathlib import Path

import cv2
import exports
import numpy as np
import pytest
from kit import photo, write
from PIL import Image
from results import init, loaded_boxes, loaded_masks

from mmlabelcheck.core.errors import CannotRun, OpenChoice
from mmlabelcheck.core.exports import Answers
from mmlabelcheck.formats.common.export_folder import ExportFolder
from mmlabelcheck.formats.common.outlines import region_of
from mmlabelcheck.formats.common.shapes import join_parts, outline_pixels
from mmlabelcheck.formats.recognition import find_export


def read(**answers):
    return find_export(ExportFolder('x', Answers(**answers)), None)


def boxes(name='0.jpg', **answers):
    (item,) = [one for one in read(**answers).items if one.image.endswith(name)]
    return [(shape.name, *map(round, shape.box)) for shape in join_parts(item)]


def painted(project):
    init(project, 'segmentation')
    return next(iter(loaded_masks()['val'].values()))


def square(left, top, right, bottom):
    return [[left, top], [right, top], [right, bottom], [left, bottom]]


def encode(array):
    file = io.BytesIO()
    Image.fromarray(array).save(file, 'PNG')
    return base64.b64encode(file.getvalue()).decode()


def cvat(body, meta=''):
    write('x/annotations.xml', f'<annotations><meta>{meta}</meta>{body}</annotations>')


def cvat_images(*shapes, size='width="96" height="64"'):
    cvat(
        ''.join(f'<image name="{n}.jpg" {size}>{"".join(shapes)}</image>' for n in exports.photos())
    )


def polygon(label, corners, more=''):
    return f'<polygon label="{label}" points="{";".join(f"{x},{y}" for x, y in corners)}" {more}/>'


def brush(left, more=''):
    return f'<mask label="cat" rle="0, 100" left="{left}" top="10" width="10" height="10" {more}/>'


def track(frames, more=''):
    box = '<box frame="{0}" xtl="{0}" ytl="0" xbr="50" ybr="9"/>'
    return f'<track label="car" {more}>{"".join(map(box.format, frames))}</track>'


def labelme(*shapes, **more):
    for number in exports.photos('x/{}.jpg'):
        document = dict(shapes=shapes, imagePath=f'{number}.jpg', **more)
        write(f'x/{number}.json', json.dumps(document))


def supervisely(*figures):
    for number in exports.photos('x/ds/img/{}.jpg'):
        document = dict(size=dict(width=96, height=64), objects=figures)
        write(f'x/ds/ann/{number}.jpg.json', json.dumps(document))


def figure(name, corners, holes=()):
    return dict(classTitle=name, points=dict(exterior=corners, interior=holes))


def via(*regions):
    images = {n: dict(filename=f'{n}.jpg', regions=regions) for n in exports.photos()}
    write('x/via.json', json.dumps(images))


def studio(*annotations, path='/data/upload/1/0a1b2c3d-{}.jpg'):
    tasks = [
        dict(data=dict(image=path.format(n)), annotations=annotations) for n in exports.photos()
    ]
    write('x/tasks.json', json.dumps(tasks))


def annotation(value, **more):
    return dict(result=[dict(from_name='label', value=value)], **more)


def percent_box(left=25, **more):
    return dict(x=left, y=25, width=25, height=50, **more)


def voc(inside, size=(96, 64)):
    for number in exports.photos():
        box = '<bndbox><xmin>10</xmin><ymin>10</ymin><xmax>30</xmax><ymax>20</ymax></bndbox>'
        sides = '<size><width>{}</width><height>{}</height></size>'.format(*size)
        item = f'<object><name>cat</name>{inside}{box}</object>'
        write(f'x/{number}.xml', f'<annotation>{sides}{item}</annotation>')


def table(header, *rows):
    list(exports.photos())
    write('x/labels.csv', '\n'.join([header, *rows]))


SMALL, LARGE = square(20, 20, 30, 30), square(10, 10, 60, 60)


@pytest.mark.mostly_slow
@pytest.mark.parametrize(
    'export',
    [
        lambda: cvat_images(polygon('top', LARGE, 'z_order="1"'), polygon('low', SMALL)),
        lambda: cvat_images(polygon('low', SMALL), polygon('top', LARGE)),
        lambda: supervisely(figure('low', SMALL), figure('top', LARGE)),
        lambda: labelme(
            dict(label='top', points=square(70, 0, 80, 9), group_id=1),
            dict(label='low', points=SMALL),
            dict(label='top', points=LARGE, group_id=1),
        ),
    ],
    ids=['z-order', 'cvat', 'supervisely', 'labelme'],
)
def test_the_order_of_painting(project, export):
    export()
    assert painted(project)[25, 25] == 'top'


def test_the_parts_of_a_group_are_one_object():
    box = '<box label="cat" xtl="5" ytl="10" xbr="20" ybr="20" group_id="1"/>'
    cvat_images(brush(10, 'group_id="1"'), polygon('cat', SMALL, 'group_id="1"'), box, brush(70))
    assert boxes() == [('cat', 5, 10, 25, 20), ('cat', 70, 10, 10, 10)]
    assert read().has_outlines and join_parts(read().items[0])[0].area == 200
    patch = dict(
        shape_type='mask', mask=encode(np.ones((2, 2), bool)), points=[[49.6, 9.6], [51, 11]]
    )
    shutil.rmtree('x')
    labelme(dict(label='cat', points=SMALL, group_id=0), dict(patch, label='cat', group_id=0))
    assert boxes() == [('cat', 20, 10, 32, 20)]


@pytest.mark.slow
@pytest.mark.parametrize('is_painted_later', [False, True])
def test_painted_objects_train_with_the_small_model(project, is_painted_later):
    from mmengine import Config

    cvat_images(polygon('cat', SMALL) if is_painted_later else brush(10))
    init(project, '')
    if is_painted_later:
        cvat_images(brush(10))
        assert project.run('update new.py').status == 0
    assert "'poly2mask': False" not in repr(Config.fromfile('new.py').custom_hooks)
    assert project.check('new.py')['labels']['train']['counts'] == [8]


@pytest.mark.parametrize(
    'export',
    [
        lambda: voc('', size=(48, 32)),
        lambda: cvat_images(
            '<box label="cat" xtl="10" ytl="10" xbr="30" ybr="20"/>', size='width="48" height="32"'
        ),
        lambda: labelme(
            dict(label='cat', points=square(10, 10, 30, 20)), imageWidth=48, imageHeight=32
        ),
        lambda: table(
            'filename,width,height,class,xmin,ymin,xmax,ymax', '0.jpg,48,32,cat,10,10,30,20'
        ),
    ],
    ids=['voc', 'cvat', 'labelme', 'table'],
)
def test_labels_that_record_another_size(export):
    export()
    with pytest.raises(OpenChoice, match='drawn on 48 x 32'):
        read()
    assert boxes(other_size='scale') == [('cat', 20, 20, 40, 20)]
    assert boxes(other_size='keep') == [('cat', 10, 10, 20, 10)]
    assert read(other_size='skip').items == []


def test_labels_of_a_turned_copy_are_not_scaled_and_painted_ones_are():
    voc('', size=(64, 96))
    assert read(other_size='scale').items == []
    shutil.rmtree('x')
    cvat_images(brush(10), size='width="48" height="32"')
    assert boxes(other_size='scale') == [('cat', 20, 20, 20, 20)]


@pytest.mark.mostly_slow
@pytest.mark.parametrize(
    'export, words',
    [
        (lambda: cvat_images(brush(1), '<cuboid label="cat"/>'), '10 cuboid labels'),
        (
            lambda: supervisely(figure('cat', SMALL), dict(classTitle='a', geometryType='mesh')),
            'mesh',
        ),
        (
            lambda: labelme(dict(label='cat', points=SMALL), dict(label='a', shape_type='cuboid')),
            '10 cuboid shapes',
        ),
        (
            lambda: via(
                dict(shape_attributes=dict(name='circle', cx=20, cy=20, r=9)),
                dict(shape_attributes=dict(name='star')),
            ),
            '10 star regions',
        ),
        (
            lambda: studio(
                annotation(percent_box(0, labels=['a']), completed_by=1, updated_at='1'),
                annotation(percent_box(labels=['cat']), completed_by=2, updated_at='2'),
            ),
            'second annotator',
        ),
    ],
    ids=['cvat', 'supervisely', 'labelme', 'via', 'label-studio'],
)
def test_what_is_not_understood_is_asked_about(project, export, words):
    export()
    assert words in ' '.join(init(project, 'detection', status=1).split())
    init(project, 'detection', '--leave-out')
    assert all(len(own) == 1 and own[0][0] != 'a' for own in loaded_boxes()['train'].values())


@pytest.mark.parametrize(
    'export',
    [
        lambda: cvat_images('<box xtl="1" ytl="1" xbr="9" ybr="9"/>'),
        lambda: supervisely(figure(None, SMALL)),
        lambda: labelme(dict(label=None, points=SMALL)),
        lambda: studio(annotation(percent_box(rectanglelabels='cat'))),
        lambda: studio(annotation(percent_box(rectanglelabels=[None]))),
        lambda: table('id,class,rle', '0,,1 2'),
    ],
)
def test_a_malformed_name_becomes_no_class(export):
    export()
    with pytest.raises(CannotRun, match=r'x.+\.(xml|json|csv).* class'):
        read(run_lengths='rows')


def test_the_frames_of_a_project_count_in_each_subset():
    for subset in ('Train', 'Validation'):
        list(exports.photos(f'x/images/{subset}/frame_{{:06}}.PNG'))
    cvat(track([1, 2], 'subset="Train"') + track([2, 3], 'subset="Validation"'))
    found = [(one.split, Path(one.image).parent.name, one.shapes[0].box[0]) for one in read().items]
    assert found == [
        ('train', 'Train', 1),
        ('train', 'Train', 2),
        ('val', 'Validation', 2),
        ('val', 'Validation', 3),
    ]


def test_a_frame_without_a_track_has_no_objects():
    list(exports.photos('x/images/frame_{:06}.PNG'))
    cvat(track([2]), '<task><size>4</size><frame_filter>step=2</frame_filter></task>')
    found = {Path(one.image).stem[-1]: len(one.shapes) for one in read().items}
    assert found == {'0': 0, '2': 1, '4': 0, '6': 0}


def test_tracks_over_uploaded_images_count_places():
    for number in range(1, 5):
        photo(f'x/images/frame_{number:06}.png', 96, 64)
    cvat(track(range(4)), '<task><size>4</size><mode>annotation</mode></task>')
    assert boxes('3.png')[0][1] == 2
    Path('x/images/frame_000002.png').unlink()
    with pytest.raises(CannotRun, match='CVAT for images'):
        read()


def test_a_turned_box_of_cvat_in_other_formats():
    voc('<attributes><attribute><name>rotation</name><value>90</value></attribute></attributes>')
    assert boxes() == [('cat', 15, 5, 10, 20)]
    shutil.rmtree('x')
    exports.coco('x/train.json', [0], 'x/{}.jpg', '{}.jpg')
    document = json.loads(Path('x/train.json').read_text())
    document['annotations'][0].update(segmentation=[], attributes=dict(rotation=90))
    write('x/train.json', json.dumps(document))
    assert boxes() == [('cat', 2, 8, 34, 30)] and not read().documents


def test_a_coco_file_with_two_annotators(project):
    exports.coco('x/result.json', range(10), 'x/{}.jpg', '{}.jpg')
    document = json.loads(Path('x/result.json').read_text())
    document['images'].append(dict(document['images'][1], id=99))
    write('x/result.json', json.dumps(document))
    assert 'second annotator' in ' '.join(init(project, 'detection', status=1).split())
    assert len(read().items) == 10 and len(boxes('1.jpg')) == 2


@pytest.mark.parametrize('flag, is_crowd', [('', False), ('Unspecified', False), ('true', True)])
def test_the_words_that_tools_write_for_difficult(flag, is_crowd):
    voc(f'<difficult>{flag}</difficult>')
    assert read().items[0].shapes[0].crowd is is_crowd


def test_an_image_inside_its_labelme_file(project):
    labelme(dict(label='cat', points=SMALL))
    for number in range(7):
        image = Path(f'x/{number}.jpg')
        document = json.loads(image.with_suffix('.json').read_text())
        document['imageData'] = base64.b64encode(image.read_bytes()).decode()
        write(image.with_suffix('.json'), json.dumps(document))
        image.unlink()
    assert 'found 10 images' in init(project, 'detection')
    assert all(own == [('cat', (20, 20, 30, 30))] for own in loaded_boxes()['train'].values())


def test_json_min_with_revisions_and_with_a_shape_apart_from_its_class():
    size = dict(original_width=48, original_height=32)
    records = [
        dict(
            image=f'/data/upload/1/{number}.jpg',
            rect=[percent_box(25 * day, **size)],
            label=[percent_box(25 * day, labels=['cat'], **size)],
            annotator=1,
            updated_at=f'2024-01-0{day}',
        )
        for number in exports.photos()
        for day in (2, 1)
    ]
    write('x/tasks.json', json.dumps(records))
    assert boxes() == [('cat', 48, 16, 24, 32)]
    assert not any(getattr(note, 'needs_consent', False) for note in read().notes)


def test_a_bitmask_on_an_upload_whose_name_was_changed():
    pixels = np.zeros((64, 96, 4), np.uint8)
    pixels[10:30, 20:50, 3] = 255
    value = dict(imageDataURL=f'data:image/png;base64,{encode(pixels)}', bitmasklabels=['cat'])
    studio(annotation(value), path='/data/upload/1/0a1b2c3d-a_{}.jpg')
    Path('x/images/0.jpg').rename('x/images/a (0).jpg')
    assert boxes('(0).jpg') == [('cat', 20, 10, 30, 20)]


def test_polygons_of_pixels_cover_what_opencv_fills():
    dice, wrong, total = np.random.default_rng(0), 0, 0
    for turn in [1, -1] * 25:
        angles = turn * np.linspace(0, 2 * np.pi, 7, endpoint=False) + dice.uniform(0, 6)
        rays = np.column_stack([np.cos(angles), np.sin(angles)])
        pixels = (dice.uniform(12, 30, (7, 1)) * rays + (48, 32)).round()
        theirs = cv2.fillPoly(np.zeros((64, 96), np.uint8), [pixels.astype(np.int32)], 1) > 0
        wrong += (region_of([outline_pixels(pixels).ravel()], (96, 64), False) != theirs).sum()
        total += theirs.sum()
    assert wrong < 0.015 * total


def test_the_figures_of_supervisely():
    parts = [dict(exterior=square(x, 10, x + 9, 12), interior=[]) for x in (20, 40)]
    supervisely(
        dict(classTitle='a', geometryType='multipolygon', parts=parts),
        dict(
            classTitle='b',
            geometryType='oriented_bbox',
            points=[[10, 20], [49, 29]],
            angle=math.pi / 2,
        ),
        dict(
            classTitle='c',
            bitmap=dict(origin=[5, 6], data=encode(np.full((2, 3, 4), 255, np.uint8))),
        ),
        figure('d', square(10, 10, 19, 19), [square(12, 12, 13, 13)]),
    )
    assert boxes()[:3] == [('a', 20, 10, 30, 3), ('b', 25, 5, 10, 40), ('c', 5, 6, 3, 2)]
    assert read().items[0].shapes[3].area == 96


def test_an_open_line_of_via_is_not_filled():
    def line(points):
        xs, ys = zip(*points)
        return dict(shape_attributes=dict(name='polyline', all_points_x=xs, all_points_y=ys))

    via(line(LARGE), line([*SMALL, [20, 21]]))
    assert boxes() == [('object', 20, 20, 10, 10)] and '10 lines' in read().notes[0]


def test_the_user_says_which_attribute_of_via_is_the_class():
    shape = dict(name='rect', x=1, y=2, width=3, height=4)
    via(dict(shape_attributes=shape, region_attributes=dict(kind='cat', colour='red')))
    with pytest.raises(OpenChoice):
        read()
    assert boxes(class_key='kind') == [('cat', 1, 2, 3, 4)]


def test_an_unused_column_of_words_is_asked_about(project):
    rows = [f'{n}.jpg,{"ab"[n % 2]},{"train" if n < 6 else "val"},1,2,31,42' for n in range(10)]
    table('filename,Tier,subset,x1,y1,x2,y2', *rows)
    assert '--class-key=Tier' in init(project, 'detection', status=1)
    assert boxes(class_key='none') == [('object', 1, 2, 30, 40)]
    init(project, 'detection', '--class-key=Tier')
    assert {n: own[0][0] for n, own in loaded_boxes()['val'].items()} == dict(
        zip(range(6, 10), 'abab')
    )


@pytest.mark.parametrize(
    'row, words',
    [
        ('1.jpg,"cat,1,2,30,40', 'line 3 has a quotation mark'),
        ('1.jpg,cat,1,5,2,30,40', 'line 3 has 7 cells'),
        ('1.jpg,cat,"1,500",2,30,40', 'thousands or decimals'),
        ('1.jpg,cat,1,2', 'not the four numbers'),
    ],
)
def test_a_broken_row_is_refused(row, words):
    table('filename,class,x1,y1,x2,y2', '0.jpg,cat,1,2,30,40', row, '2.jpg,cat,1,2,30,40')
    with pytest.raises(CannotRun, match=words):
        read()


def test_a_remark_of_two_lines_and_a_quoted_decimal_comma():
    table('filename,cell_type,x1,y1,x2,y2,remark', '0.jpg,red,"1,75",2,30,40,"one,\ntwo"')
    assert boxes() == [('red', 2, 2, 28, 38)]


def test_runs_whose_starts_are_gaps():
    table('ImageId, EncodedPixels', f'0, {40 * 64 + 10} 20' + ' 44 20' * 29)
    assert boxes() == [('object', 40, 10, 30, 20)]


def test_a_class_in_the_name_of_the_image():
    table('Image_Label,EncodedPixels', '0.jpg_Fish,1 2 65 2')
    assert boxes() == [('Fish', 0, 0, 2, 2)]


def test_the_xml_of_another_labelme_is_named():
    photo('x/0.jpg')
    write(
        'x/0.xml',
        '<annotation><object><name>a</name><polygon><pt></pt></polygon></object></annotation>',
    )
    with pytest.raises(CannotRun, match="MIT's LabelMe"):
        read()


def test_a_panoptic_file_hides_no_other_fault():
    exports.coco('x/instances_train.json', [0], 'x/{}.jpg', '{}.jpg')
    write(
        'x/panoptic_train.json',
        json.dumps(dict(annotations=[dict(segments_info=[])], images=[], categories=[])),
    )
    assert len(read().items) == 1
    write('x/instances_train.json', Path('x/instances_train.json').read_text()[:-9])
    with pytest.raises(CannotRun, match='instances_train'):
        read()


def test_a_zip_with_utf_8_names_that_does_not_say_so(project):
    exports.voc('y/{}ß.xml', 'y/{}ß.jpg')
    archive = Path(shutil.make_archive('x/all', 'zip', 'y'))
    write(archive, archive.read_bytes().replace(b'\x14\0\0\x08\x08\0', b'\x14\0\0\0\x08\0'))
    init(project, 'detection')
    assert Path('new_labels/unpacked/0ß.jpg').exists()


@pytest.mark.parametrize('content', ['', '{}', '\0' * 50, '{"info": {"year": 20'])
@pytest.mark.parametrize(
    'write_export, path',
    [(exports.coco_of_cvat, 'x/annotations/val.json'), (exports.labelme, 'x/val.json')],
)
def test_a_file_with_nothing_left_is_asked_about(write_export, path, content):
    write_export()
    assert not any(getattr(note, 'needs_consent', False) for note in read().notes)
    write(path, content)
    (note,) = [note for note in read().notes if 'val.json' in note]
    assert note.needs_consent


@pytest.mark.parametrize('cell', ['NaN', 'nan', '#N/A', '#REF!'])
def test_the_mark_of_an_empty_cell_is_no_class(cell):
    list(exports.photos())
    write('x/a.csv', f'image,class,x1,y1,x2,y2\n0.jpg,cat,1,1,9,9\n1.jpg,{cell},1,1,9,9\n')
    with pytest.raises(CannotRun, match='a.csv:3: the object has no class'):
        read()


def test_a_region_with_two_classes_is_one_object_and_is_asked_about():
    list(exports.photos())
    value = dict(x=0, y=0, width=50, height=50, rectanglelabels=['cat', 'dog'])
    task = {'data': {'image': '0.jpg'}, 'annotations': [{'result': [{'value': value}]}]}
    write('x/tasks.json', json.dumps([task]))
    assert boxes() == [('cat', 0, 0, 48, 32)]
    (note,) = [note for note in read().notes if note.needs_consent]
    assert '1 class name after the first' in note


def test_keypoints_without_a_yaml_file_are_no_polygon():
    list(exports.photos())
    write('x/labels/0.txt', '0 0.5 0.5 0.5 0.5 0 0 0 0 0 0')
    write('x/labels/1.txt', '0 0.5 0.5 0.5 0.5 0.4 0.4 2.000 0.6 0.6 1')
    assert boxes() == boxes('1.jpg') == [('0', 24, 16, 48, 32)]


@pytest.mark.parametrize('content', ['[1, 2]', '{"zoom": 2}\n'])
def test_a_whole_file_of_another_kind_is_not_asked_about(content):
    exports.coco_of_cvat()
    write('x/annotations/tags.json', content)
    assert not any('tags.json' in note for note in read().notes)
