"""Other trainers, on files in their own formats."""

import json
import os
import random
import shutil
from pathlib import Path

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
    assert 'stock' in report['not_checked'][0]


LABEL_FAULTS = [
    (dict(line='2 .5 .5 .2 .2'), 'label-out-of-range', ['2.txt', 'line 3', 'class id 2']),
    (dict(line='0 24 16 10 10'), 'box-convention', ['2.txt', 'pixels']),
    (dict(line='0 .5 .5 -.2 .2'), 'boxes-invalid', ['2.txt', 'inverted']),
    (dict(line='0 1.4 .5 .2 .2'), 'boxes-invalid', ['2.txt', 'outside']),
    (dict(line='0 .5 .5 .2'), 'malformed-annotations', ['2.txt, line 3', '4 fields']),
    (dict(line='0 0,5 0,5 0,2 0,2'), 'malformed-annotations', ['decimal comma']),
    (dict(line='ant .5 .5 .2 .2'), 'malformed-annotations', ["'ant' is not a number"]),
]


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
        (darknet, dict(classes=1), 'head-too-small', ['obj.data', 'obj.names']),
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
            ['yolo.cfg', '"line": 4', 'need 21'],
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
    path = ultralytics(project)
    write('set/labels/val/1.txt', '0 .5 .5 .2 .2'.encode('utf-8-sig'))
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
