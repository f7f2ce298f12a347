import json
import os
import shlex
from pathlib import Path

import numpy as np
import pytest
from kit import both, read_files, stripes, write
from PIL import Image

from mmlabelcheck.commands.convert import masks as convert_masks
from mmlabelcheck.hosts.openmmlab.config.loading import parse_options

COLOURS = np.array([[0, 0, 0], [255, 0, 0], [0, 0, 255]], np.uint8)


def ids(path):
    image = Image.open(path)
    assert image.mode == 'P'
    return np.asarray(image).tolist()


@pytest.mark.parametrize(
    'stored, options, expected',
    [
        ([0, 255], '--binary', [0, 1]),
        ([200, 0, 76], '--dense', [2, 0, 1]),
        ([0, 7, 26, 33], '--cityscapes', [255, 0, 13, 18]),
        ([0, 3, 255], '', [0, 3, 255]),
        ([0, 90, 170, 255], '--binary --stray nearest', [0, 0, 1, 1]),
        ([0, 90, 255], '--map 0=0 255=1 --stray ignore', [0, 255, 1]),
        ([0, 2, 3, 9], '--num-classes 3 --stray ignore --ignore-index 9', [0, 2, 9, 9]),
        ([[0, 0, 0], [250, 9, 0]], "--map '#000000=0,#ff0000=1' --stray nearest", [0, 1]),
    ],
)
def test_mappings(project, stored, options, expected):
    write('in/deep/a.bmp', np.array([stored] * 2, np.uint8))
    assert project.run(f'convert in out {options}').status == 0
    assert ids('out/deep/a.png') == [expected] * 2


def test_16_bits(project):
    write('in/a.png', np.array([[0, 2]] * 2, np.uint16))
    assert project.run('convert in out').status == 0
    assert ids('out/a.png') == [[0, 2]] * 2
    write('in/b.png', np.array([[0, 300]] * 2, np.uint16))
    assert '300 in in/b.png' in project.run('convert in other').err


def test_palette_of_a_config(project):
    project.seg(
        both('metainfo=dict(palette=[[0, 0, 0], [0, 0, 255], [255, 0, 0]])'),
        save=lambda m: COLOURS[m],
    )
    result = project.run('convert data/masks data/ids --palette --config config.py')
    assert "val_dataloader.dataset.data_prefix.seg_map_path = 'ids/val'" in result.out
    assert ids('data/ids/val/0.png') == stripes((0, 2, 1)).tolist()


def test_colours_need_a_mapping_and_get_a_proposal(project):
    write('in/a.png', COLOURS[stripes((0, 1, 2))])
    assert "--map '0=0,#ff0000=1,#0000ff=2'" in project.run('convert in out').err
    result = project.run("convert in out --map '0=0,#ff0000=1'")
    assert (result.status, '#0000ff in in/a.png' in result.err) == (2, True)
    assert not Path('out').exists()


def test_dry_run(project):
    write('in/a.png', stripes((0, 255)))
    assert '512' in project.run('convert in out --binary --dry-run').out
    assert not Path('out').exists()


@pytest.mark.parametrize('destination', ['in', 'in/out', '.', 'link', 'link/out'])
def test_refuses_a_destination_that_overlaps(project, destination):
    write('in/a.png', stripes((0, 255)))
    os.symlink('in', 'link')
    assert 'overlaps' in project.run(f'convert in {destination} --binary --force').err


def test_keeps_other_files_unless_forced(project):
    write('in/a.png', stripes((0, 255)))
    write('in/0.png', stripes((0, 255)))
    write('out/a.png', b'mine')
    assert project.run('convert in out --binary').status == 2
    assert read_files('out') == {'out/a.png': b'mine'}
    assert project.run('convert in out --binary --force').status == 0


@pytest.mark.parametrize('old_files', [[], ['0.png']])
def test_an_interrupted_run_leaves_the_old_state(project, monkeypatch, old_files):
    for number in range(6):
        write(f'in/{number}.png', stripes((0, 255)))
    for name in old_files:
        write(f'out/{name}', b'mine')
    before, write_draft_file = read_files('.'), convert_masks.write_draft_file

    def interrupted(path, data):
        if path.endswith('3.png'):
            raise KeyboardInterrupt
        write_draft_file(path, data)

    with monkeypatch.context() as patch:
        patch.setattr(convert_masks, 'write_draft_file', interrupted)
        assert project.run('convert in out --binary --workers 1 --force').status == 130
    assert read_files('.') == before
    assert project.run('convert in out --binary --force').status == 0
    assert len(os.listdir('out')) == 6


def test_coco_keeps_unknown_keys(project):
    row = dict(id=0, image_id=1, category_id=1, bbox=[1, 2, 5, 8], area=0, track={'名': 1})
    triangle = dict(row, segmentation=[[0, 0, 4, 0, 0, 3]])
    document = dict(
        licence='x', images=[dict(id=1, extra=2)], categories=[], annotations=[row, triangle]
    )
    write('a.json', json.dumps(document, ensure_ascii=False).encode('utf-16'))
    assert (
        project.run('convert a.json b.json --renumber --recompute-areas --boxes-from xyxy').status
        == 0
    )
    row.update(id=1, bbox=[1, 2, 4, 6], area=24)
    triangle.update(id=2, bbox=[1, 2, 4, 6], area=6)
    assert json.loads(Path('b.json').read_text()) == document


@pytest.mark.parametrize(
    'options, words', [('--binary', 'not for COCO'), ('--recompute-areas', "'bbox'")]
)
def test_coco_errors(project, options, words):
    write('a.json', json.dumps(dict(images=[], categories=[], annotations=[{}])))
    assert words in project.run(f'convert a.json b.json {options}').err
    assert not Path('b.json').exists()


def test_two_faults_of_one_file_share_a_command(project):
    project.coco()
    project.change(area=0)
    project.change(count=1, id=2)
    first, second = ([c['command'] for c in f['conversions']] for f in project.check()['findings'])
    assert first == second
    assert project.run(first[0]).status == 0
    assert (
        project.check(cfg_options=['train_dataloader.dataset.ann_file=train_fixed.json'])[
            'findings'
        ]
        == []
    )


def test_every_linked_folder_is_written(project):
    write('in/all/a.png', stripes((0, 255)))
    os.symlink('all', 'in/train')
    os.symlink('..', 'in/all/up')
    assert project.run('convert in out --binary').status == 0
    assert sorted(map(str, Path('out').rglob('*.png'))) == ['out/all/a.png', 'out/train/a.png']


@pytest.mark.parametrize('backend, suffix', [('cv2', '.png'), ('tifffile', '.tif')])
def test_output_suits_the_decoder(project, backend, suffix):
    decoder = f"""
        for loader in (_base_.train_dataloader, _base_.val_dataloader):
            loader.dataset.seg_map_suffix = {suffix!r}
            loader.dataset.pipeline[1].imdecode_backend = {backend!r}
    """
    project.seg(decoder, values=(0, 76, 150), suffix=suffix)
    printed = project.run('convert data/masks data/ids --dense --config config.py').out
    options = shlex.split(printed[printed.index('--cfg-options') :].splitlines()[0])[1:]
    sample = project.runner(**parse_options(options)).val_dataloader.dataset[0]
    assert sample['data_samples'].gt_sem_seg.data[0].tolist() == stripes((0, 1, 2)).tolist()


def test_an_annotation_that_cannot_be_repaired_is_named(project):
    project.coco()
    project.change(count=1, id=4321, area=0, bbox=[], segmentation=[])
    result = project.run('convert data/train.json new.json --fix-types --recompute-areas')
    assert '4321' in result.out + result.err


@pytest.mark.parametrize(
    'table, key, value, is_repairable',
    [
        ('annotations', 'bbox', str, False),
        ('annotations', 'bbox', lambda box: box[:3], False),
        ('annotations', 'bbox', lambda box: None, False),
        ('annotations', 'bbox', lambda box: [f'{side},5' for side in box], False),
        ('annotations', 'bbox', lambda box: [f' {side} ' for side in box], True),
        ('annotations', 'category_id', lambda number: [number], False),
        ('images', 'width', '{}px'.format, False),
        ('images', 'width', str, True),
        ('images', 'file_name', lambda name: 7, False),
    ],
)
def test_a_conversion_of_types_is_offered_only_if_it_repairs(
    project, table, key, value, is_repairable
):
    project.coco()
    with project.edit() as document:
        row = document[table][0]
        truth, row[key] = row[key], value(row[key])
    said = project.run('scan data/train.json').out
    project.run('convert data/train.json new.json --fix-types')
    is_repaired = json.loads(Path('new.json').read_text())[table][0][key] == truth
    assert 'malformed-annotations' in said
    assert ('--fix-types' in said) == is_repaired == is_repairable


def test_boxes_in_pixels_stay_among_normalised_ones(project):
    project.coco()
    truth = json.loads(Path('data/train.json').read_text())['annotations']
    with project.edit() as document:
        for row in document['annotations'][1:]:
            row['bbox'] = [value / side for value, side in zip(row['bbox'], (96, 64) * 2)]
    printed = project.run('convert data/train.json new.json --boxes-from normalised-xywh').out
    assert 'in pixels already, and stay: 1\n' in printed
    assert json.loads(Path('new.json').read_text())['annotations'] == truth


def test_other_ids_are_not_taken_for_those_of_cityscapes(project):
    write('in/a.png', stripes(range(12)))
    assert 'train ids already' in project.run('convert in out --cityscapes').err
