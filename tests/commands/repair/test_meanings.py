"""A repair is right if the labels then mean what the user meant."""

import html
import itertools
import json
from pathlib import Path

import numpy as np
import pytest
from advice import loaded, scenes
from kit import alarms, both, classes, heads, rules, step, stripes, write
from PIL import Image

LOADERS_REDUCE = """
for loader in (_base_.train_dataloader, _base_.val_dataloader):
    loader.dataset.pipeline[1].reduce_zero_label = True
"""


def readings(project):
    (finding,) = alarms(project.check())
    return {fix['name']: fix for fix in finding['fixes']}


@pytest.mark.slow
@pytest.mark.parametrize('flag', ['', LOADERS_REDUCE], ids=['no-flag', 'inherited-flag'])
def test_each_reading_trains_what_it_says(project, flag):
    stored = np.array(scenes(lambda ids: ids, count=4))
    project.config('segmentation', flag)
    assert project.run('fix config.py -o config_fixed.py').status == 1
    assert not Path('config_fixed.py').exists()
    fixes = readings(project)
    for name, labels in (('void', [0, 1, 2, 3]), ('reduce-zero', [255, 0, 1, 2])):
        assert project.run(fixes[name]['command'] + ' --force').status == 0
        names, masks = loaded(project)
        assert np.array_equal(masks, np.array(labels)[stored])
        meanings = [repr(names[label]) if label < 3 else 'ignored' for label in labels]
        assert [row[:2] for row in fixes[name]['trains']['rows']] == [
            [str(value), meaning] for value, meaning in enumerate(meanings)
        ]


@pytest.mark.slow
def test_a_forgotten_background_is_offered_and_nothing_is_chosen_unasked(project):
    truth = scenes(lambda ids: ids)
    project.config('segmentation', classes('crop', 'weed'), heads('num_classes=2'))
    assert project.run('fix config.py -o config_fixed.py').status == 1
    assert not Path('config_fixed.py').exists()
    assert project.run(readings(project)['background']['command']).status == 0
    names, masks = loaded(project)
    assert names == ['background', 'crop', 'weed']
    assert np.array_equal(masks, truth)


def test_a_lone_reading_that_ignores_most_pixels_has_to_be_chosen(project):
    project.seg(values=(0, 9, 9, 9, 9, 9, 1, 2))
    (fix,) = readings(project).values()
    assert (fix['automatic'], fix['doubt']) == (False, 'it ignores most of the pixels')
    assert project.run('fix config.py -o config_fixed.py').status == 1
    assert project.run(fix['command']).status == 0


def test_a_title_names_everything_that_changes(project):
    project.seg(classes('crop', 'weed'), heads('num_classes=2'))
    for fix in readings(project).values():
        assert [key for key in fix['set'] if key.split('.')[-1] not in fix['summary']] == []


def test_the_page_has_each_reading_with_its_command(project):
    project.seg(values=range(4))
    project.run('check config.py --html report.html')
    page = html.unescape(Path('report.html').read_text())
    commands = [fix['command'] for fix in readings(project).values()]
    assert len(set(commands)) == 2
    assert all(command in page for command in commands)
    assert page.count('trained as') >= 3


def test_no_fix_is_applied_over_a_sample(project):
    project.seg(both('reduce_zero_label=True'), train=40)
    for split in ('train', 'val'):
        write(f'data/masks/{split}/1.png', stripes((0, 1, 2, 3)))
    assert [one['rule'] for one in alarms(project.check())] == ['class-imbalance']
    (finding,) = alarms(project.check(max_samples=1))
    assert [fix['automatic'] for fix in finding['fixes']] == [False]
    project.run('fix config.py -o fixed.py --max-samples 1')
    assert 'reduce_zero_label' not in Path('fixed.py').read_text()


def test_no_fix_is_applied_over_labels_that_own_code_changes(project):
    imports = project.module("""
        @TRANSFORMS.register_module(force=True)
        class AddVoid:
            def __call__(self, results):
                results['gt_seg_map'][:2] = 9
                return results
    """)
    project.seg(imports, step(2, "type='AddVoid'"))
    (fix,) = readings(project).values()
    assert 'AddVoid' in fix['doubt']
    assert project.run('fix config.py -o fixed.py').status == 1
    assert not Path('fixed.py').exists()


def test_a_stray_pixel_does_not_decide_the_flag(project):
    truth = scenes(lambda ids: ids)
    speck = truth[0].copy()
    speck[0, 0] = 77
    write('data/masks/val/0.png', speck)
    project.config('segmentation', both('reduce_zero_label=True'))
    assert project.run('fix config.py -o config_fixed.py --convert').status == 0
    truth[0][0, 0] = 255
    assert np.array_equal(loaded(project)[1], truth)


def test_one_colour_mask_among_plain_ones(project):
    truth = scenes(lambda ids: ids)
    write('data/masks/val/1.png', np.dstack([truth[1]] * 3))
    project.config('segmentation')
    assert project.run('fix config.py -o config_fixed.py --convert').status == 0
    assert np.array_equal(loaded(project)[1], truth)


def test_fix_converts_only_when_allowed_and_into_a_new_folder(project):
    truth = scenes(lambda ids: ids * 100)
    project.config('segmentation')
    before = {path: path.read_bytes() for path in Path('data').rglob('*.*')}
    refused = project.run('fix config.py -o config_fixed.py')
    assert (refused.status, '--convert' in refused.out) == (1, True)
    assert not list(Path().glob('config_fixed*'))
    assert project.run('fix config.py -o config_fixed.py --convert').status == 0
    assert np.array_equal(loaded(project)[1], truth)
    assert len(list(Path('config_fixed_labels').rglob('*.png'))) == 9
    assert before == {path: path.read_bytes() for path in Path('data').rglob('*.*')}


def test_a_folder_of_older_labels_is_neither_used_nor_changed(project):
    truth = scenes(lambda ids: ids * 100)
    project.config('segmentation')
    older = write('config_fixed_labels/masks/val/0.png', stripes((0, 1)))
    before = older.read_bytes()
    said = project.run('fix config.py -o config_fixed.py --convert')
    assert said.status == 0 and 'config_fixed_labels_2' in said.out
    assert np.array_equal(loaded(project)[1], truth) and older.read_bytes() == before


def test_a_guessed_order_of_classes_has_to_be_confirmed(project):
    colours = np.array([[0, 0, 0], [10, 200, 30], [200, 10, 90]], np.uint8)
    scenes(lambda ids: colours[ids])
    project.config('segmentation')
    assert project.run('fix config.py -o fixed.py --convert').status == 1
    assert not list(Path().glob('fixed*'))


def test_fix_converts_a_coco_file_and_points_the_evaluator_at_it(project):
    project.coco()
    truth = json.loads(Path('data/val.json').read_text())
    project.change('val', bbox=lambda b: [b[0], b[1], b[0] + b[2], b[1] + b[3]])
    assert rules(project.check()) == ['box-convention']
    assert project.run('fix config.py -o fixed.py --convert').status == 0
    config = project.runner('fixed.py').cfg
    dataset = config.val_dataloader.dataset
    for path in (Path(dataset.data_root, dataset.ann_file), Path(config.val_evaluator.ann_file)):
        assert json.loads(path.read_text()) == truth


def test_each_coco_file_is_shifted_in_its_own_direction(project):
    project.coco()
    truth = {
        name: json.loads(Path('data', name).read_text()) for name in ('train.json', 'val.json')
    }
    project.change('train', category_id=lambda number: number - 1)
    project.change('val', category_id=lambda number: number + 1)
    (finding,) = alarms(project.check())
    assert [one['trains']['rows'][0][:2] for one in finding['conversions']] == [
        ['0', "'ant'"],
        ['2', "'ant'"],
    ]
    assert project.run('fix config.py -o fixed.py --convert --choose unknown-ids').status == 0
    assert truth == {name: json.loads(Path('fixed_labels', name).read_text()) for name in truth}


def test_a_split_that_fits_is_left_alone_under_each_reading_of_the_other(project):
    project.seg(values=dict(train=(0, 1, 2, 255), val=(0, 1, 2, 3)))
    (finding,) = alarms(project.check())
    (shift,), (void,) = finding['fixes'], finding['conversions']
    for command, labels in (
        (shift['command'], (255, 0, 1, 2)),
        (void['fix_command'], (0, 1, 2, 255)),
    ):
        assert project.run(f'{command} --force').status == 0
        assert 'train_dataloader' not in Path('config_fixed.py').read_text()
        assert np.array_equal(loaded(project)[1][0], stripes(labels))


@pytest.mark.parametrize(
    'save', [lambda ids: ids + 1, lambda ids: ids * 100], ids=['from-1', 'grey']
)
def test_a_stray_pixel_beside_another_fault_is_no_class(project, save):
    truth = scenes(save)
    speck = save(truth[0])
    speck[0, 0], truth[0][0, 0] = 77, 255
    write('data/masks/val/0.png', speck)
    project.config('segmentation')
    assert len(rules(project.check())) == 2
    assert project.run('fix config.py -o config_fixed.py --convert').status == 0
    assert np.array_equal(loaded(project)[1], truth)


PALETTE = np.array([[128, 128, 128], [128, 0, 0], [60, 40, 222], [0, 0, 0]], np.uint8)


@pytest.mark.parametrize('as_grey', [False, True], ids=['some-in-colour', 'all-as-brightness'])
def test_black_beside_the_palette_is_void(project, as_grey):
    stored = np.array(scenes(lambda ids: np.where(ids == 3, 255, ids).astype(np.uint8), count=4))
    for path in Path('data/masks').rglob('*.png' if as_grey else '1.png'):
        colours = Image.fromarray(PALETTE[np.asarray(Image.open(path)).clip(max=3)])
        write(path, colours.convert('L') if as_grey else colours)
    project.config('segmentation', both(f'metainfo=dict(palette={PALETTE[:3].tolist()})'))
    assert project.run('fix config.py -o config_fixed.py --convert').status == 0
    assert np.array_equal(loaded(project)[1], np.where(stored == 3, 255, stored))


RED_AND_GREEN = np.array([[0, 0, 0], [255, 0, 0], [0, 255, 0]], np.uint8)
WITH_PALETTE = both(f'metainfo=dict(palette={RED_AND_GREEN.tolist()})')


def in_any_order():
    orders = itertools.cycle(itertools.permutations(range(3)))

    def save(ids):
        indices = np.array(next(orders), np.uint8)
        image = Image.fromarray(indices[ids])
        image.putpalette(RED_AND_GREEN[np.argsort(indices)].tobytes())
        return image

    return save


def some_in_colour():
    kinds = itertools.cycle([in_any_order(), lambda ids: RED_AND_GREEN[ids], lambda ids: ids])
    return lambda ids: next(kinds)(ids)


@pytest.mark.mostly_slow
@pytest.mark.parametrize(
    'saver',
    [
        in_any_order,
        some_in_colour,
        lambda: lambda ids: np.array([[0, 0, 0], [0, 0, 255], [0, 255, 0]], np.uint8)[ids],
        lambda: lambda ids: np.dstack([ids, 0 * ids, 0 * ids]),
    ],
    ids=['own-palettes', 'mixed-kinds', 'blue-for-red', 'ids-in-red'],
)
def test_the_colours_decide_where_the_config_names_them(project, saver):
    truth = scenes(saver())
    project.config('segmentation', WITH_PALETTE)
    assert project.run('fix config.py -o config_fixed.py --convert').status == 0
    assert np.array_equal(loaded(project)[1], truth)


def test_convert_does_not_keep_indices_that_differ_from_file_to_file(project):
    scenes(in_any_order())
    assert 'palettes of their own' in project.run('convert data/masks out').err


def test_black_on_white_follows_the_palette(project):
    truth = scenes(lambda ids: 255 - 255 * ids, count=2)
    names = "classes=('background', 'ink'), palette=[[255] * 3, [0] * 3]"
    project.config('segmentation', both(f'metainfo=dict({names})'), heads('num_classes=2'))
    assert project.run('fix config.py -o config_fixed.py --convert').status == 0
    assert np.array_equal(loaded(project)[1], truth)


TWO = [classes('background', 'crack'), heads('num_classes=2')]
NO_BACKGROUND = [classes('crop', 'weed'), heads('num_classes=2')]
OPEN_QUESTIONS = {
    'white-may-be-a-class': (lambda ids: ids * 85, 4, [classes('a', 'b', 'c')]),
    'grey-may-be-unsure': (lambda ids: np.array([0, 255, 128], np.uint8)[ids], 3, TWO),
    'white-may-be-the-background': (lambda ids: 255 - 255 * ids, 2, TWO),
    'the-last-class-may-be-absent': (
        lambda ids: ids,
        3,
        [both("reduce_zero_label=True, metainfo=dict(classes=('a', 'b', 'c'))")],
    ),
    'two-names-may-be-missing': (lambda ids: ids, 4, NO_BACKGROUND),
    'black-may-be-the-background': (
        lambda ids: RED_AND_GREEN[ids],
        3,
        [
            both(f"metainfo=dict(classes=('a', 'b'), palette={RED_AND_GREEN[1:].tolist()})"),
            heads('num_classes=2'),
        ],
    ),
}


@pytest.mark.mostly_slow
@pytest.mark.parametrize('name', OPEN_QUESTIONS)
def test_fix_waits_where_the_files_leave_a_question_open(project, name):
    save, count, lines = OPEN_QUESTIONS[name]
    scenes(save, count=count)
    project.config('segmentation', *lines)
    assert project.run('fix config.py -o fixed.py --convert').status == 1
    assert not list(Path().glob('fixed*'))


def test_an_unlisted_category_does_not_shift_the_others_unasked(project):
    project.coco()
    project.change(category_id=lambda number: 4 if number == 1 else number)
    assert project.run('fix config.py -o fixed.py --convert').status == 1
    assert not list(Path().glob('fixed*'))


@pytest.mark.parametrize('listed', ['ant', 'Ant'])
def test_a_misspelt_name_in_voc_files_becomes_the_common_one(project, listed):
    from mmengine.registry import DATASETS

    project.voc(classes(listed, 'bee', 'fly'))
    project.xml('train2', [('Ant', (4, 20, 24, 60))])
    assert project.run('fix config.py -o fixed.py --convert').status == 0
    dataset = DATASETS.build(
        dict(project.runner('fixed.py').cfg.train_dataloader.dataset, filter_cfg=None)
    )
    labels = [one['bbox_label'] for one in dataset.get_data_info(2)['instances']]
    assert dataset.metainfo['classes'][0] == 'ant' and labels == [0]
    assert 'Ant' in Path('data/Annotations/train2.xml').read_text()


def test_images_without_a_mask_are_left_out(project):
    project.seg()
    Path('data/masks/train/4.png').unlink()
    assert project.run('fix config.py -o fixed.py --convert').status == 0
    dataset = project.runner('fixed.py').train_dataloader.dataset
    names = [Path(dataset.get_data_info(n)['img_path']).stem for n in range(len(dataset))]
    assert names == ['0', '1', '2', '3', '5']
