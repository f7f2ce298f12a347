"""Other trainers, on files in their own formats."""

import json
import os
import random
import shutil
from pathlib import Path

import numpy as np
import pytest
from kit import COUNTS, alarms, photo, rules, stripes, with_palette, write
from mangling import mangled

CITY_IDS = (0, 7, 8, 11, 12, 13, 17, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 31, 32, 33)
PROTOTXT = """# SegNet
layer {{
  name: "data"  type: "DenseImageData"  top: "data"  top: "label"
  dense_image_data_param {{ source: "/SegNet/Set/train.txt" }}
}}
layer {{ name: "wide" bottom: "data" top: "a" convolution_param {{ num_output: 64 }} }}
layer {{
  name: "scores"  type: "Convolution"  bottom: "a"  top: "b"
  convolution_param: {{ num_output: {outputs} }}
}}
layer {{ name: "relu" type: "ReLU" bottom: "b" top: "b" }}
layer {{
  name: "loss"  type: "SoftmaxWithLoss"  bottom: "b"  bottom: "label"
  loss_param: {{
    weight_by_label_freqs: true
    {weights}
    {ignore}
  }}
}}
"""
CFG = (
    '[net]\nwidth=416\n'
    + '[convolutional]\nfilters = {}\n[yolo]\nmask = 0,1,2\nclasses={}\nnum=6\n' * 2
)


def lists(project, separator, prefix='', **data):
    project.masks(**data)
    for split in COUNTS:
        numbers = range(data.get(split, COUNTS[split]))
        pairs = [(f'images/{split}/{n}.jpg', f'masks/{split}/{n}.png') for n in numbers]
        write(
            f'data/{split}.txt', ''.join(f'{prefix}{a}{separator}{prefix}{b}\n' for a, b in pairs)
        )


def bisenet(project, dataset='CustomerDataset', classes=3, **data):
    lists(project, ',', **data)
    return write(
        'configs/bisenet.py',
        f"cfg = dict(\n    n_cats={classes},\n    dataset={dataset!r},\n    im_root='./data',\n"
        "    train_im_anns='./data/train.txt',\n    val_im_anns='./data/val.txt',\n)\n",
    )


def hrnet(project, dataset='lip', classes=3, ignore=255, root='data/', **data):
    lists(project, ' ', **data)
    return write(
        'experiment.yaml',
        f'DATASET:\n  DATASET: {dataset}\n  ROOT: {root}\n  NUM_CLASSES: {classes}\n'
        f'  TRAIN_SET: train.txt\n  TEST_SET: val.txt\nTRAIN:\n  IGNORE_LABEL: {ignore}\n',
    )


def segnet(project, outputs=3, weights=3, ignore='ignore_label: 3', values=(0, 1, 2, 3), **data):
    lists(project, ' ', '/SegNet/Set/', values=values, **data)
    text = PROTOTXT.format(
        outputs=outputs, weights='class_weighting: 0.5 ' * weights, ignore=ignore
    )
    return write('train.prototxt', text)


def yolo_files(line):
    for split, count in COUNTS.items():
        for number in range(count):
            photo(f'set/images/{split}/{number}.jpg')
            for kind in ('images', 'labels'):
                last = f'{line}\n' * (split == 'train' and number == 2)
                write(
                    f'set/{kind}/{split}/{number}.txt',
                    f'{number % 2} .5 .5 .2 1.005\r\n\n' * (' .9 .9 .' not in last) + last,
                )
        write(f'set/{split}.txt', ''.join(f'set/images/{split}/{n}.jpg\n' for n in range(count)))


def darknet(project, line='', classes=2, names='ant\nbee\n', layers=(21, 2, 21, 2)):
    yolo_files(line)
    write('obj.names', names)
    write('yolo.cfg', CFG.format(*layers))
    return write(
        'obj.data',
        f'classes = {classes}\ntrain = set/train.txt\nvalid = set/val.txt\nnames = obj.names\n',
    )


def ultralytics(project, line='', rest='names: [ant, bee]'):
    yolo_files(line)
    return write('set/data.yaml', f'train: images/train\nval: [images/val]\n{rest}\n')


def check(project, path):
    extra = {'.data': dict(model_cfg='yolo.cfg'), '.prototxt': dict(root='data')}
    return project.check(path, **extra.get(path.suffix, {}))


@pytest.mark.parametrize(
    'build, settings',
    [
        (bisenet, {}),
        (bisenet, dict(dataset='CityScapes', classes=19, values=CITY_IDS)),
        (bisenet, dict(dataset='ADE20k', values=(0, 1, 2, 3))),
        (hrnet, dict(save=with_palette, values=(0, 1, 2, 255))),
        (hrnet, dict(dataset='cityscapes', classes=19, values=CITY_IDS)),
        (segnet, {}),
        (darknet, {}),
        (ultralytics, dict(rest='nc: 2\nnames:\n  0: ant\n  1: bee')),
        (ultralytics, dict(line='1 .1 .1 .9 .9 .1 .9')),
    ],
)
def test_valid_project(project, build, settings):
    report = check(project, build(project, **settings))
    assert alarms(report) == []
    assert report['coverage']['train'] == {'checked': 6, 'total': 6}
    assert 'original' in report['not_checked'][0]


LABEL_FAULTS = [
    (dict(line='2 .5 .5 .2 .2'), 'label-out-of-range', ['2.txt', 'line 3', 'class id 2']),
    (dict(line='0 24 16 10 10'), 'box-convention', ['2.txt', 'pixels']),
    (dict(line='0 .5 .5 -.2 .2'), 'boxes-invalid', ['2.txt', 'inverted']),
    (dict(line='0 1.4 .5 .2 .2'), 'boxes-invalid', ['2.txt', 'outside']),
    (dict(line='0 .5 .5 .2'), 'malformed-annotations', ['2.txt, line 3', '4 fields']),
    (dict(line='0 0,5 0,5 0,2 0,2'), 'malformed-annotations', ['decimal comma']),
    (dict(line='ant .5 .5 .2 .2'), 'malformed-annotations', ["'ant' is not a number"]),
]


@pytest.mark.mostly_slow
@pytest.mark.parametrize(
    'build, settings, rule, mentions',
    [
        (
            bisenet,
            dict(dataset='CityScapes'),
            'label-map-discards',
            ['lb_map', '"line": 3', 'CustomerDataset'],
        ),
        (bisenet, dict(save=with_palette), 'palette-read-as-grey', ['38 and 75', '--grey']),
        (
            bisenet,
            dict(values={'train': (0, 1, 2), 'val': (0, 8, 13)}),
            'label-out-of-range',
            ['val_im_anns', 'other data'],
        ),
        (bisenet, dict(classes=2), 'label-out-of-range', ['"n_cats": 3', '"line": 2']),
        (bisenet, dict(dataset='Mine', values=range(5)), 'label-out-of-range', ['If Mine maps']),
        (
            hrnet,
            dict(values=range(5)),
            'label-out-of-range',
            ['"DATASET.NUM_CLASSES": 5', '"line": 4'],
        ),
        (
            hrnet,
            dict(ignore=-1, values=(0, 1, 2, 255)),
            'void-not-ignored',
            ['"TRAIN.IGNORE_LABEL": 255'],
        ),
        (hrnet, dict(dataset='ade20k', values=(1, 2, 3, 255)), 'void-not-ignored', ['255']),
        (hrnet, dict(root='data'), 'dataset-build-failed', ['trailing slash']),
        (segnet, dict(ignore=''), 'void-not-ignored', ['"loss.loss_param.ignore_label": 3']),
        (
            segnet,
            dict(outputs=2, weights=2),
            'label-out-of-range',
            ['scores.convolution_param.num_output', '"line": 9'],
        ),
        (segnet, dict(weights=11), 'class-weight-length', ['class_weighting has 11', '"line": 16']),
        (darknet, dict(layers=(18, 1, 21, 2)), 'head-too-small', ['yolo.cfg', 'obj.names']),
        (ultralytics, dict(rest='nc: 2\nnames: [a, b, c]'), 'head-too-small', ['refuses']),
        (
            darknet,
            dict(layers=(21, 2, 255, 80)),
            'head-too-large',
            ['[yolo]#2 classes', 'filters": 21'],
        ),
        (
            darknet,
            dict(layers=(255, 2, 21, 2)),
            'head-channels',
            ['yolo.cfg', '"line": 4', 'has to be 21'],
        ),
        (darknet, dict(line='0.0 .5 .5 .2 .2'), 'malformed-annotations', ['whole number']),
        (
            ultralytics,
            dict(rest='nc: 3\nnames: [ant, bee]'),
            'head-too-large',
            ['"nc": 2', '"line": 3'],
        ),
        (ultralytics, dict(line='2 .1 .1 .9 .9 .1 .9'), 'label-out-of-range', ['class id 2']),
        (ultralytics, dict(line='0 10 10 .9 .9 .1 40 30 30'), 'box-convention', ['pixels']),
        *((build, *fault) for build in (darknet, ultralytics) for fault in LABEL_FAULTS),
    ],
)
def test_fault(project, build, settings, rule, mentions):
    (finding,) = alarms(check(project, build(project, **settings)))
    assert (finding['rule'], finding['severity']) == (rule, 'error')
    assert [words for words in mentions if words not in json.dumps(finding)] == [], finding


def test_hrnet_cityscapes_class_on_own_data(project):
    report = check(project, hrnet(project, dataset='cityscapes'))
    assert sorted(rules(report)) == ['class-weight-length', 'label-map-discards']
    assert 'label_mapping' in json.dumps(report)


def test_one_bad_file_among_many(project):
    path = segnet(project, train=200)
    write('data/masks/train/137.png', stripes((0, 1, 200)))
    (finding,) = alarms(check(project, path))
    assert [sample['path'] for sample in finding['samples']] == ['data/masks/train/137.png']


@pytest.mark.parametrize(
    'old, new, words',
    [
        ('\n', '\n\n', 'blank line'),
        (',', ', ', 'spaces'),
        (',', ' ', "','"),
        ('/', '\\', 'Windows'),
    ],
)
def test_lists_that_bisenet_misreads(project, old, new, words):
    path = bisenet(project)
    write('data/val.txt', Path('data/val.txt').read_text().replace(old, new))
    (finding,) = alarms(check(project, path))
    assert finding['rule'] == 'broken-list-file'
    assert words in finding['message']


def test_label_file_with_a_byte_order_mark(project):
    path = darknet(project)
    write('set/images/val/1.txt', '0 .5 .5 .2 .2'.encode('utf-8-sig'))
    assert 'BOM' in alarms(check(project, path))[0]['message']


def test_fix_refuses(project):
    assert 'only MMEngine configs' in project.run(f'fix {hrnet(project)} -o new.py').err


@pytest.mark.parametrize('count', [-1, 0, 10**9])
@pytest.mark.parametrize('build', [hrnet, bisenet, segnet])
def test_impossible_number_of_classes(project, build, count):
    path = build(project, **{'outputs' if build is segnet else 'classes': count})
    result = project.run(f'check {path} --root .')
    assert result.status == 2 and f'is {count}, not a number of classes' in result.err
    assert f'{path}:' in result.err


def test_bisenet_dataset_that_is_no_name(project):
    report = check(project, bisenet(project, dataset=['CityScapes']))
    assert rules(report) == [] and 'unseen' in report['not_checked'][0]


def test_yaml_that_expands_without_bound(project):
    write('data.yaml', 'names: &a [*a, *a]\ntrain: x')
    assert 'expands to more than' in project.run('check data.yaml').err


@pytest.mark.mostly_slow
@pytest.mark.parametrize(
    'build, file',
    [
        (segnet, 'train.prototxt'),
        (darknet, 'obj.data'),
        (darknet, 'yolo.cfg'),
        (darknet, 'set/images/train/1.txt'),
        (ultralytics, 'set/data.yaml'),
        (ultralytics, 'set/labels/train/1.txt'),
        (hrnet, 'experiment.yaml'),
        (bisenet, 'data/train.txt'),
    ],
)
def test_mangled_files_give_no_traceback(project, build, file):
    path, dice, original = build(project), random.Random(3), Path(file).read_bytes()
    command = f'check {path} --no-cache' + {'.data': ' --model-cfg yolo.cfg'}.get(path.suffix, '')
    for _ in range(int(os.environ.get('FUZZ_ROUNDS', 40))):
        write(file, mangled(original, dice))
        result = project.run(command + ' --root data' * (build is segnet))
        assert 'Traceback' not in result.err, Path(file).read_bytes()


@pytest.mark.parametrize(
    'box, words', [('.5 .6 .9 .95', 'corners'), ('.05 .02 .6 .01', 'top left')]
)
def test_yolo_boxes_in_another_convention(project, box, words):
    path = ultralytics(project)
    for file in Path('set/labels').rglob('*.txt'):
        write(file, f'0 {box}\n1 {box}')
    (finding,) = alarms(check(project, path))
    assert words in finding['message']


def test_ultralytics_datasets_folder(project):
    yolo_files('')
    Path('datasets').mkdir()
    Path('set').rename('datasets/set')
    write('data.yaml', 'path: set\ntrain: images/train\nval: images/val\nnc: 2')
    assert project.check('data.yaml')['findings'] == []


def test_labels_in_a_folder_that_the_trainer_does_not_read(project):
    path = ultralytics(project)
    shutil.rmtree('set/labels')
    (finding,) = alarms(check(project, path))
    assert 'but set/images/train/0.txt exists' in finding['samples'][0]['detail']


def severities(report):
    return [(finding['rule'], finding['severity']) for finding in alarms(report)]


ACCURACY = 'layer {{ name: "acc" type: "Accuracy" bottom: "b" bottom: "label" {} }}'


@pytest.mark.parametrize(
    'void, own, is_fine',
    [(255, '', False), (255, 'accuracy_param { ignore_label: 255 }', True), (3, '', True)],
)
def test_segnets_accuracy_layer_counts_void_too(project, void, own, is_fine):
    path = segnet(project, ignore=f'ignore_label: {void}', values=(0, 1, 2, void))
    write(path, path.read_text() + ACCURACY.format(own))
    assert severities(check(project, path)) == ([] if is_fine else [('ignore-mismatch', 'error')])
    out = project.run(f'check {path} --root data').out
    assert is_fine or ('out of bounds' in out and 'add acc.accuracy_param.ignore_label: 255' in out)


def test_the_fix_for_segnets_void_reaches_the_accuracy_layer(project):
    path = segnet(project, ignore='', values=(0, 1, 2, 255))
    write(path, path.read_text() + ACCURACY.format(''))
    (fix,) = alarms(check(project, path))[0]['fixes']
    assert set(fix['set']) == {'loss.loss_param.ignore_label', 'acc.accuracy_param.ignore_label'}


@pytest.mark.parametrize('resizes', [False, True])
def test_segnet_needs_one_size_unless_it_resizes(project, resizes):
    path = segnet(project)
    photo('data/images/train/2.jpg', 96, 64)
    if resizes:
        write(path, path.read_text().replace('source:', 'new_height: 32 new_width: 48 source:'))
    else:
        write('data/masks/train/2.png', stripes((0, 1, 2), 96, 64))
    assert rules(check(project, path)) == ([] if resizes else ['batch-fails'])


def test_hrnet_reads_the_white_of_a_one_bit_mask_as_255(project):
    from PIL import Image

    path = hrnet(project, classes=2, values=(0, 1), save=lambda mask: Image.fromarray(mask > 0))
    assert rules(check(project, path)) == ['binary-0-255']


def test_hrnet_has_default_lists(project):
    path = hrnet(project)
    for split in COUNTS:
        write(f'data/list/cityscapes/{split}.lst', Path(f'data/{split}.txt').read_text())
    write(path, ''.join(line for line in path.read_text().splitlines(True) if '_SET' not in line))
    assert set(check(project, path)['coverage']) == {'train', 'val'}


def test_hrnet_reads_pascal_context_without_a_list(project):
    path = hrnet(project, dataset='pascal_ctx')
    write(path, path.read_text().replace('.txt', ''))
    report = check(project, path)
    assert not alarms(report) and report['gaps'] == ['train and val: no labels were read']


def test_darknet_labels_in_a_folder_of_their_own(project):
    path = darknet(project, line='2 .5 .5 .2 .2')
    for file in Path('set/images').rglob('*.txt'):
        file.unlink()
    report = check(project, path)
    assert alarms(report)[0]['samples'][0]['path'] == 'set/labels/train/2.txt'
    assert any('AlexeyAB' in note for note in report['not_checked'])


def test_darknet_never_reads_the_count_of_its_data_file(project):
    assert severities(check(project, darknet(project, classes=1))) == [
        ('head-too-small', 'warning')
    ]
    write('obj.data', 'train = set/train.txt\n')
    assert not alarms(check(project, Path('obj.data')))


@pytest.mark.parametrize('counters, expected', [('5,9', []), ('5,9,2', ['class-weight-length'])])
def test_darknets_counters_per_class(project, counters, expected):
    path = darknet(project)
    write('yolo.cfg', Path('yolo.cfg').read_text() + f'counters_per_class = {counters}\n')
    assert rules(check(project, path)) == expected
    out = project.run(f'check {path} --model-cfg yolo.cfg').out
    assert not expected or ('counters_per_class = 5,9,2' in out and 'remove [yolo]#2' in out)


def test_darknet_finds_no_labels_for_jfif(project):
    path = darknet(project)
    shutil.copy('set/images/val/0.jpg', 'set/images/val/0.jfif')
    write('set/val.txt', Path('set/val.txt').read_text().replace('0.jpg', '0.jfif'))
    assert 'jfif' in alarms(check(project, path))[0]['message']


def test_a_darknet_classifier_has_no_boxes(project):
    yolo_files('')
    write('c.data', 'classes = 2\ntrain = set/train.txt\nlabels = labels.txt\ntop = 2\n')
    report = project.check('c.data')
    assert (report['findings'], report['gaps']) == ([], ['train: no labels were read'])


@pytest.mark.parametrize('folder', ['masks', 'depth'])
def test_ultralytics_datasets_of_other_tasks(project, folder):
    path = ultralytics(project)
    Path('set', folder).mkdir()
    assert project.check(path)['coverage']['train']['checked'] == 6
    shutil.rmtree('set/labels')
    report = project.check(path)
    assert not report['findings'] and 'no labels were read' in report['gaps'][0]


def test_ultralytics_does_not_look_for_a_path_beside_its_file(project):
    ultralytics(project)
    write('conf/data.yaml', 'path: ../set\ntrain: images/train\nval: images/val\nnc: 2')
    (finding,) = project.check('conf/data.yaml')['findings']
    assert finding['fixes'][0]['set'] == {'path': str(Path('set').absolute())}


def test_ultralytics_leaves_images_out(project):
    path = ultralytics(project)
    photo('set/images/train/1.jpg', 48, 9)
    photo('set/images/train/x.ppm')
    write('set/labels/train/x.txt', '0 .5 .5 .2 .2')
    (finding,) = alarms(project.check(path))
    assert {Path(sample['path']).name for sample in finding['samples']} == {'1.jpg', 'x.ppm'}


def test_a_fix_for_a_yaml_file_is_yaml(project):
    import yaml

    path = ultralytics(project, rest="names: 'no, a: b'")
    line = next(one for one in project.run(f'check {path}').out.splitlines() if 'brackets' in one)
    assert yaml.safe_load(line.partition('brackets: ')[2]) == {'names': ['no', 'a: b']}


@pytest.mark.parametrize('flag', ['true', 'false'])
def test_class_weights_for_segnet_are_switched_on(project, flag):
    path = segnet(project)
    write(path, path.read_text().replace('freqs: true', f'freqs: {flag}'))
    printed = project.run(f'stats {path} --root data').out
    assert 'class_weighting: [' in printed and 'false' not in printed.lower()
    assert ('weight_by_label_freqs: true' in printed) == (flag == 'false')


def test_the_advice_for_colour_masks_that_are_read_as_grey_can_be_followed(project):
    colours = np.array([(0, 0, 0), (255, 0, 0), (0, 255, 0)], np.uint8)
    (finding,) = alarms(check(project, bisenet(project, save=lambda mask: colours[mask])))
    assert not finding['conversions']
    assert 'mmlabelcheck convert' in project.run(finding['notes'][-1].split('`')[1]).out


def test_the_preview_for_bisenet_counts_the_indices_that_the_conversion_writes(project):
    (finding,) = alarms(project.check(bisenet(project, save=with_palette)))
    rows = finding['conversions'][0]['trains']['rows']
    assert [row[0] for row in rows] == ['0', '1', '2'] and 'out of range' not in str(rows)
