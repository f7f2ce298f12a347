import json
import shutil
from pathlib import Path

from kit import both, classes, photo, shipped_model, step, stripes, write

from . import fault

NO_NAMES = (
    "del _base_.train_dataloader.dataset['metainfo'], _base_.val_dataloader.dataset['metainfo']"
)
MASKS = '_base_.train_dataloader.dataset.pipeline[1].with_mask = True'
INSTANCES = """
keys = ('img_id', 'img_path', 'ori_shape', 'img_shape', 'scale_factor', 'instances')
_base_.val_dataloader.dataset.pipeline[-1].meta_keys = keys
"""
FASTER_RCNN = '_base_/models/faster-rcnn_r50_fpn.py'
MASK_RCNN = '_base_/models/mask-rcnn_r50_fpn.py'


def head(size):
    return f'model = dict(bbox_head=dict(num_classes={size}))'


@fault('class-name-mismatch', 'error', "Did you mean 'Bee '", repair='fix')
def case_and_space(p, bad):
    p.coco(names=('ant', 'Bee ' if bad else 'bee', 'fly'))


@fault('class-name-mismatch', 'error', "Did you mean 'hornet'", repair='fix')
def typo(p, bad):
    p.coco(
        classes('ant', 'hronet' if bad else 'hornet'), head(2), names=('ant', 'hornet', 'cornet')
    )


@fault('class-name-mismatch', 'error', "no category 'background'", repair='fix')
def background_among_the_names(p, bad):
    p.coco(*([classes('background', 'ant', 'bee', 'fly'), head(4)] if bad else []))


@fault('class-name-mismatch', 'error', 'no box trains', repair='fix')
def names_of_another_dataset(p, bad):
    p.coco('' if bad else classes('nut', 'bolt', 'screw'), names=('nut', 'bolt', 'screw'))


@fault('class-name-mismatch', 'error', 'more than one way', repair='offered')
def one_class_under_two_spellings(p, bad):
    p.coco(names=('ant', 'bee', 'fly', 'Fly' if bad else 'fry'))


@fault('class-name-mismatch', 'error', "Did you mean 'Bee'", repair='fix')
def voc_case(p, bad):
    p.voc(names=('ant', 'Bee' if bad else 'bee', 'fly'))


@fault('class-name-mismatch', 'warning', 'train2.xml', repair='offered')
def voc_case_in_one_file(p, bad):
    p.voc()
    p.xml('train2', [('Bee' if bad else 'wasp', (5, 5, 40, 40)), ('ant', (5, 5, 40, 40))])


@fault('classes-missing', 'error', "classes=('person', 'car', 'fly')", repair='fix')
def no_metainfo(p, bad):
    names = ('person', 'car', 'fly')
    p.coco(NO_NAMES if bad else classes(*names), names=names)


@fault('classes-missing', 'error', 'VOCDataset', repair='fix')
def voc_without_metainfo(p, bad):
    p.voc(both("type='VOCDataset'"), NO_NAMES if bad else '')


@fault('classes-is-string', 'error', 'comma', repair='fix')
def one_name_without_a_comma(p, bad):
    p.coco(both(f"metainfo=dict(classes=('ant'{'' if bad else ','}))"), head(1))


@fault('class-order', 'error', "classes=('fly', 'ant', 'bee')", repair='fix')
def another_order(p, bad):
    (p.coco if bad else p.voc)(names=('fly', 'ant', 'bee'))


@fault('categories-differ', 'error', 'val.json', repair='convert')
def val_in_another_order(p, bad):
    p.coco()
    with p.edit('val') as document:
        if bad:
            document['categories'].reverse()
        for entry, key in [(c, 'id') for c in document['categories']] + [
            (a, 'category_id') for a in document['annotations']
        ]:
            entry[key] = 9 - entry[key]


@fault('categories-differ', 'error', "lacks 'bee'", repair='convert')
def val_lacks_a_category(p, bad):
    p.coco()
    with p.edit('train') as document:  # The class is so rare that val may well lack it.
        document['annotations'] = [
            a for a in document['annotations'] if a['category_id'] != 2 or a['id'] < 9
        ]
    with p.edit('val') as document:
        document['annotations'] = [a for a in document['annotations'] if a['category_id'] != 2]
        document['categories'] = [c for c in document['categories'] if c['id'] != 2 or not bad]


@fault('duplicate-categories', 'error', "'ant'", repair='convert')
def supercategory_of_the_same_name(p, bad):
    p.coco()
    with p.edit() as document:
        document['categories'].insert(0, dict(id=0, name='ant' if bad else 'insects'))


@fault('class-subset', 'info', "'bee'")
def subset(p, bad):
    p.coco(*([classes('ant', 'fly'), head(2)] if bad else []))


@fault('annotation-encoding', 'error', 'BOM', repair='convert')
def byte_order_mark(p, bad):
    p.coco()
    write(
        'data/val.json', Path('data/val.json').read_text().encode('utf-8-sig' if bad else 'utf-8')
    )


@fault('annotation-encoding', 'error', 'data/train.json', '--encoding')
def gbk(p, bad):
    p.coco(classes('ant', '蜜蜂', 'fly'), names=('ant', '蜜蜂', 'fly'))
    text = json.dumps(json.loads(Path('data/train.json').read_text()), ensure_ascii=not bad)
    write('data/train.json', text.encode('gbk'))


@fault('malformed-annotations', 'error', "annotations[0] has no 'area'", repair='convert')
def missing_key(p, bad):
    p.coco()
    with p.edit() as document:
        for row in document['annotations']:
            del row['area' if bad else 'iscrowd']


@fault('malformed-annotations', 'error', 'bbox', repair='convert')
def coordinates_as_text(p, bad):
    p.coco()
    p.change(bbox=lambda box: list(map(str if bad else float, box)))


@fault('malformed-annotations', 'error', 'iscrowd', repair='convert')
def crowd_flag_as_text(p, bad):
    p.coco()
    p.change(iscrowd='0' if bad else False)


@fault('malformed-annotations', 'error', 'train1.xml, line 3', 'decimal comma')
def decimal_comma_in_xml(p, bad):
    p.voc()
    p.xml('train1', [('ant', ('5,5' if bad else '5.5', 5, 40, 40))])


@fault('duplicate-ids', 'error', 'annotation id 7', repair='convert')
def annotation_id_twice(p, bad):
    p.coco()
    p.change(count=1, id=7 if bad else 0)


@fault('duplicate-ids', 'warning', 'image id 1')
def image_id_twice(p, bad):
    p.coco()
    with p.edit() as document:
        document['images'].append({**document['images'][0], 'id': 1 if bad else 99})


@fault('unknown-ids', 'error', 'off by one', repair='convert')
def category_ids_from_zero(p, bad):
    p.coco()
    p.change(category_id=lambda number: number - 1)
    with p.edit() as document:
        for category in document['categories']:
            category['id'] -= not bad


@fault('unknown-ids', 'error', 'text', repair='convert')
def image_ids_as_text(p, bad):
    p.coco()
    p.change(image_id=str)
    with p.edit() as document:
        for image in document['images']:
            image['id'] = image['id'] if bad else str(image['id'])


@fault('unknown-ids', 'warning', 'image_id 77')
def one_orphan(p, bad):
    p.coco()
    p.change(count=1, image_id=77 if bad else 2)


@fault('annotation-id-zero', 'warning', repair='convert')
def id_zero(p, bad):
    p.coco()
    p.change('val' if bad else 'train', id=lambda number: number - 1)


@fault('evaluation-key-missing', 'error', 'iscrowd', repair='convert')
def no_crowd_flag_in_val(p, bad):
    p.coco()
    with p.edit('val' if bad else 'train') as document:
        del document['annotations'][2]['iscrowd']


@fault('evaluator-file-differs', 'error', 'another image under', repair='fix')
def evaluator_reads_train(p, bad):
    p.coco("val_evaluator = dict(ann_file='copy.json')")
    shutil.copy(f'data/{"train" if bad else "val"}.json', 'copy.json')


@fault('evaluator-file-differs', 'error', 'missing', repair='fix')
def evaluator_file_is_missing(p, bad):
    p.coco("val_evaluator = dict(ann_file='coco/val.json')" if bad else '')


@fault('head-too-small', 'error', 'roi_head.bbox_head.1.num_classes', repair='fix')
def one_cascade_stage(p, bad):
    p.coco(
        shipped_model('mmdet', '_base_/models/cascade-rcnn_r50_fpn.py'),
        '_base_.model.rpn_head.num_classes = 1',
        f'_base_.model.roi_head.bbox_head[1].num_classes = {3 - bad}',
    )


@fault('head-too-large', 'error', 'CocoMetric', repair='fix')
def size_of_the_coco_dataset(p, bad):
    p.coco(head(80 if bad else 3), '_base_.model.test_cfg.score_thr = 0')


@fault('head-too-large', 'warning', 'default of FCNMaskHead', repair='fix')
def mask_head_left_at_its_default(p, bad):
    p.coco(
        MASKS,
        shipped_model('mmdet', MASK_RCNN),
        f"_base_.model.roi_head.mask_head = dict(type='FCNMaskHead', class_agnostic={not bad})",
    )


@fault('head-too-large', 'warning', 'background', repair='fix')
def background_is_counted(p, bad):
    p.coco(head(3 + bad))


@fault(
    'head-channels',
    'warning',
    'train_cfg.assigner.num_classes',
    untrainable='no such types',
    repair='offered',
)
def assigner_of_a_library_that_is_not_installed(p, bad):
    p.coco(f"""
        _base_.model = dict(
            type='other.Detector',
            bbox_head=dict(type='other.Head', head_module=dict(type='other.M', num_classes=3)),
            train_cfg=dict(assigner=dict(type='other.Assigner', num_classes={3 - bad})))
    """)


@fault('head-channels', 'error', 'loss_cls.num_classes', repair='fix')
def seesaw(p, bad):
    loss = f"dict(type='SeesawLoss', {'' if bad else 'num_classes=3'})"
    p.coco(
        shipped_model('mmdet', FASTER_RCNN), f'_base_.model.roi_head.bbox_head.loss_cls = {loss}'
    )


@fault('class-weight-length', 'error', '4 are needed', repair='fix')
def weights_without_background(p, bad):
    p.coco(
        MASKS,
        shipped_model('mmdet', 'mask2former/mask2former_r50_8xb2-lsj-50e_coco.py'),
        '_base_.model.data_preprocessor.batch_augments = None',
        f'_base_.model.panoptic_head.loss_cls.class_weight = [1.0] * {4 - bad}',
    )


@fault('label-out-of-range', 'error', 'train0.png', 'semantic_head.num_classes', repair='offered')
def semantic_map_against_its_head(p, bad):
    p.coco(
        MASKS,
        shipped_model('mmdet', 'htc/htc_r50_fpn_1x_coco.py'),
        """
        _base_.train_dataloader.dataset.data_prefix.seg = 'maps'
        _base_.train_dataloader.dataset.pipeline[1].with_seg = True
        _base_.model.roi_head.semantic_head.num_classes = 5
        """,
    )
    for number in range(6):
        write(
            f'data/maps/train{number}.png', stripes((0, 4, 255 if number or not bad else 9), 96, 64)
        )


@fault('label-out-of-range', 'error', 'class id 3', 'start at 1')
def labels_of_another_dataset_class(p, bad):
    p.coco("""
        train_dataloader = dict(dataset=dict(
            type='BaseDetDataset', ann_file='list.json',
            data_prefix=dict(_delete_=True, img_path='images')))
    """)
    instances = [dict(bbox=[5, 5, 30, 30], bbox_label=n + bad, ignore_flag=0) for n in range(3)]
    samples = [dict(img_path='train0.jpg', width=96, height=64, instances=instances)]
    write('data/list.json', json.dumps(dict(metainfo={}, data_list=samples)))


def panoptic(p, names, listed):
    metainfo = dict(classes=listed, thing_classes=('ant', 'bee'), stuff_classes=('sky',))
    dataset = f"type='CocoPanopticDataset', metainfo={metainfo}"
    p.coco(
        both(dataset), head(2), 'val_evaluator = dict(_delete_=True, type="VOCMetric")', names=names
    )
    for split in ('train', 'val'):
        with p.edit(split) as document:
            for category in document['categories']:
                category['isthing'] = int(category['name'] != 'sky')
            rows = document['annotations']
            document['annotations'] = [
                dict(
                    image_id=image['id'],
                    segments_info=[r for r in rows if r['image_id'] == image['id']],
                )
                for image in document['images']
            ]


@fault('class-order', 'error', 'stuff before things')
def panoptic_stuff_first(p, bad):
    names = ('sky', 'ant', 'bee') if bad else ('ant', 'bee', 'sky')
    panoptic(p, names, names)


@fault(
    'class-name-mismatch',
    'error',
    "'sea'",
    untrainable='it has no panoptic model',
    repair='offered',
)
def panoptic_category_is_not_listed(p, bad):
    panoptic(p, ('ant', 'bee', 'sky', 'sea')[: 3 + bad], ('ant', 'bee', 'sky'))


@fault('unknown-ids', 'error', '77', 'cannot be built')
def panoptic_segment_of_no_category(p, bad):
    panoptic(p, ('ant', 'bee', 'sky'), ('ant', 'bee', 'sky'))
    with p.edit() as document:
        document['annotations'][0]['segments_info'][0]['category_id'] = 77 if bad else 1


@fault('box-convention', 'error', 'corners', repair='convert')
def corners_in_coco(p, bad):
    p.coco()
    p.change(bbox=lambda b: [b[0], b[1], b[0] + b[2], b[1] + b[3]] if bad else b)


@fault('box-convention', 'error', 'corners', repair='convert')
def corners_in_coco_without_polygons(p, bad):
    p.coco()
    p.change(segmentation=[], bbox=lambda b: [b[0], b[1], b[0] + b[2], b[1] + b[3]] if bad else b)


@fault('box-convention', 'error', 'normalised', repair='convert')
def normalised_coco(p, bad):
    p.coco()
    p.change('train val', bbox=lambda b: [v / s for v, s in zip(b, (96, 64) * 2)] if bad else b)


@fault('box-convention', 'error', 'width and height')
def sizes_in_voc(p, bad):
    p.voc(box=lambda x: (x, 20, 20, 40) if bad else (x, 20, x + 20, 60))


@fault('boxes-invalid', 'error', 'train1.xml', 'inverted')
def inverted_voc_box(p, bad):
    p.voc()
    p.xml('train1', [('ant', (50, 5, 10, 40) if bad else (0, 0, 97, 65))])


@fault('boxes-invalid', 'warning', 'outside')
def outside_voc_box_that_is_filtered(p, bad):
    p.voc(step(3, "type='FilterAnnotations'"))
    p.xml('train1', [('ant', (120, 5, 150, 40) if bad else (5, 5, 40, 40))])


@fault('boxes-invalid', 'warning', 'not finite', 'annotation 1 of')
def nan_in_coco(p, bad):
    p.coco()
    p.change(count=1, bbox=[float('nan') if bad else -1.5, 5, 20, 20])


@fault('boxes-overhang', 'info')
def overhang(p, bad):
    p.coco()
    p.change(count=1, bbox=[70, 5, 36 if bad else 27.9, 20])


@fault('area-not-positive', 'error', 'train.json', repair='convert')
def zero_area(p, bad):
    p.coco()
    p.change(area=0 if bad else 1)


@fault('boxes-under-one-pixel', 'info')
def sub_pixel_box(p, bad):
    p.coco()
    p.change(count=1, bbox=[5, 5, 0.5 if bad else 1, 20])


@fault('instance-masks-unusable', 'error', 'no segmentation')
def no_polygons(p, bad):
    p.coco(MASKS if bad else '')
    p.change(segmentation=[])


@fault('instance-masks-unusable', 'warning', 'three or more points')
def short_polygon(p, bad):
    p.coco(MASKS)
    p.change(
        count=1, segmentation=[[1, 1, 9, 9]] if bad else dict(size=[64, 96], counts=[44, 6100])
    )


@fault('image-size-differs', 'warning', 'EXIF', '64 x 96')
def turned_photo(p, bad):
    p.coco()
    photo('data/images/train1.jpg', 96, 64, turned=bad)


@fault('image-size-differs', 'error', '192 x 128')
def photos_were_shrunk(p, bad):
    p.coco()
    with p.edit() as document:
        for image in document['images']:
            image.update(width=96 * (1 + bad), height=64 * (1 + bad))


@fault('filter-removes-class', 'error', 'bbox_min_size=32', repair='fix')
def small_boxes_are_filtered(p, bad):
    p.voc(
        f'train_dataloader = dict(dataset=dict(filter_cfg=dict(bbox_min_size={32 if bad else 20})))'
    )


@fault('filter-removes-class', 'error', 'min_size=100', repair='fix')
def small_images_are_filtered(p, bad):
    p.coco(f'train_dataloader = dict(dataset=dict(filter_cfg=dict(min_size={100 if bad else 64})))')


@fault('class-lost', 'error', 'iscrowd')
def everything_is_a_crowd(p, bad):
    p.coco()
    p.change(count=None if bad else 4, iscrowd=1)


@fault('class-absent', 'info', "'fly'")
def category_without_boxes(p, bad):
    p.coco()
    p.change(category_id=lambda number: min(number, 3 - bad))


@fault(
    'class-name-mismatch', 'error', 'without a comma', "classes=('ant', 'bee', 'fly')", repair='fix'
)
def missing_comma_between_names(p, bad):
    p.coco(classes('ant', 'beefly') if bad else '')


@fault('class-name-mismatch', 'error', 'without a comma', repair='fix')
def missing_comma_between_voc_names(p, bad):
    p.voc(classes('ant', 'beefly') if bad else '')


@fault('class-name-mismatch', 'error', '"fixes": []')
def wrong_name_in_a_subset_is_not_guessed(p, bad):
    p.coco(classes('ant', 'wasp' if bad else 'fly'), head(2))


@fault('categories-differ', 'error', "lacks 'bee'", repair='offered')
def second_dataset_with_a_similar_name(p, bad):
    p.coco(names=('ant', 'bed', 'fly') if bad else ('ant', 'bee', 'fry'), root='more')
    p.coco("""
        inner = _base_.train_dataloader.dataset
        both = [inner, dict(inner, data_root='more', indices=2)]
        _base_.train_dataloader.dataset = dict(type='ConcatDataset', datasets=both)
    """)


@fault('head-without-type', 'error', 'model.bbox_head', repair='fix')
def head_at_the_wrong_level(p, bad):
    p.coco(
        shipped_model('mmdet', FASTER_RCNN),
        f"""
        override = dict(bbox_head=dict(num_classes=3))
        model = override if {bad} else dict(roi_head=override)
    """,
    )


@fault('classes-misplaced', 'error', 'train_dataloader.dataset.ann_file', repair='fix')
def dataset_arguments_on_a_wrapper(p, bad):
    moved = "metainfo=inner.pop('metainfo'), ann_file=inner.pop('ann_file')" * bad
    p.coco(f"""
        inner = _base_.train_dataloader.dataset
        _base_.train_dataloader.dataset = dict(
            type='RepeatDataset', times=2, dataset=inner, {moved})
    """)


@fault('evaluator-file-differs', 'error', 'val.json', repair='fix')
def coco_metric_file_beside_a_voc_loader(p, bad):
    p.coco()
    file = 'data/val.json' if bad else None
    p.voc(f"val_evaluator.update(type='CocoMetric', ann_file={file!r})", '' if bad else INSTANCES)


@fault('malformed-annotations', 'error', "'u-1'", repair='convert')
def words_as_annotation_ids(p, bad):
    p.coco()
    p.change('val' if bad else 'train', id='u-{}'.format)


@fault('labels-not-loaded', 'error', 'with_mask', repair='fix')
def mask_head_without_masks(p, bad):
    p.coco('' if bad else MASKS, shipped_model('mmdet', MASK_RCNN))


@fault('instance-masks-unusable', 'error', 'normalised')
def normalised_polygons(p, bad):
    p.coco(MASKS if bad else '')
    p.change(segmentation=lambda polygons: [[v / 100 for v in polygons[0]]])


@fault('class-lost', 'warning', 'nothing to score')
def val_without_annotations(p, bad):
    p.coco()
    with p.edit('val') as document:
        del document['annotations'][0 if bad else 3 :]


@fault('missing-files', 'error', 'but data/train.json exists', repair='offered')
def root_joined_twice(p, bad):
    p.coco("train_dataloader = dict(dataset=dict(ann_file='data/train.json'))" * bad)


def add_images_without_boxes(p, count):
    with p.edit() as document:
        for number in range(count):
            photo(f'data/images/empty{number}.jpg', 96, 64)
            entry = dict(id=100 + number, file_name=f'empty{number}.jpg', width=96, height=64)
            document['images'].append(entry)


KEEP_EMPTY = '_base_.train_dataloader.dataset.filter_cfg.filter_empty_gt = False'


@fault('images-dropped', 'warning', 'filter_empty_gt=True drops 6 of 12 images', 'empty0.jpg')
def background_images_that_are_filtered_out(p, bad):
    p.coco('' if bad else KEEP_EMPTY)
    add_images_without_boxes(p, 6)


@fault('images-dropped', 'info', 'drops 1 of 7 images')
def one_image_without_boxes(p, bad):
    p.coco()
    add_images_without_boxes(p, int(bad))


@fault('images-dropped', 'info', 'drops 5 of 6 images')
def subset_of_the_classes_that_few_images_have(p, bad):
    p.coco(classes('ant'), head(1), '' if bad else KEEP_EMPTY)
    with p.edit() as document:
        rows = document['annotations']
        rows[:] = [row for row in rows if row['category_id'] != 1 or row['image_id'] == 1]


@fault('boxes-invalid', 'error', 'outside the image', '96 x 64')
def box_outside_an_image_whose_size_is_not_recorded(p, bad):
    p.voc()
    p.xml('train1', [('ant', (200, 5, 240, 40) if bad else (5, 5, 40, 40))])
    path = Path('data/Annotations/train1.xml')
    write(path, ''.join(line for line in path.read_text().splitlines() if '<size>' not in line))
