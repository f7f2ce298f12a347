"""Our reading of seeded random datasets against that of Ultralytics itself."""

import os
import random
from pathlib import Path

import pytest
from kit import alarms, photo, write

os.environ['YOLO_OFFLINE'] = '1'
BOX, POLYGON = '{} .5 .5 .2 .3', '{} .1 .1 .9 .2 .5 .8'
POSE = '{} .5 .5 .2 .3 .4 .4 2 0 0 0'
ODD_LINES = [
    *(BOX.format(label) for label in ('2', '-1', '1.0', '0.5', 'ant', '1e0', '+1')),
    *(
        f'0 {numbers}'
        for numbers in ('.5 .5 1.005 1', '.5 .5 1.02 1', '24 16 9 9', '.5 .5 -.005 .2')
    ),
    *(
        f'0 {numbers}'
        for numbers in ('.5 .5 .2', '.5 .5 .2 .2 .9', '0,5 0,5 0,2 0,2', 'nan .5 .2 .2')
    ),
    *(f'1 {points}' for points in ('.1 .1 .9 .2 .5 .8', '.1 .1 .9 .2 .5', '1 1 40 2 20 30')),
    *(
        f'1 .5 .5 .2 .3 {points}'
        for points in ('1.2 .4 2 0 0 0', '-.2 .4 2 0 0 0', '1 1 1 .1 .1 1')
    ),
    '',
    ' \t',
    '1\t.4\t.4\t.1\t.1  ',
]


@pytest.fixture
def real(tmp_path, monkeypatch):
    (tmp_path / 'settings').mkdir()
    monkeypatch.setenv('YOLO_CONFIG_DIR', str(tmp_path / 'settings'))
    pytest.importorskip('ultralytics', reason='`make downstream` installs it')
    from ultralytics.data import utils
    from ultralytics.data.dataset import YOLODataset

    monkeypatch.setattr(utils, 'check_font', lambda name: None)  # it would download one

    def training_labels(path):
        """By the name of each image that it keeps."""
        data = utils.check_det_dataset(path, autodownload=False)
        task = 'pose' if 'kpt_shape' in data else 'detect'
        dataset = YOLODataset(data['train'], data=data, task=task, augment=False)
        return {Path(one['im_file']).stem: one['cls'].ravel().tolist() for one in dataset.labels}

    return training_labels


def random_dataset(dice):
    """Returns the names of its training images."""
    line, stems = dice.choice([BOX, BOX, POLYGON, POSE]), [f'im{number}' for number in range(12)]
    files = []
    for split, names in (('train', stems), ('val', ['v'])):
        for stem in names:
            is_odd = split == 'train' and dice.random() < 0.35
            suffix = dice.choice(['.png', '.JPG', '.webp', '.ppm', '.bmp']) if is_odd else '.jpg'
            files.append(f'./images/{split}/{stem}{suffix}')
            photo(f'set/{files[-1]}', 48, dice.choice([32, 32, 32, 10, 9]) if is_odd else 32)
            lines = [line.format(0), line.format(1), *dice.sample(ODD_LINES, int(is_odd))]
            text = dice.choice(['\n', '\r\n']).join(lines) + dice.choice(['', '\n'])
            write(
                f'set/labels/{split}/{stem}.txt', text.encode(dice.choice(['utf-8', 'utf-8-sig']))
            )
    listed = ''.join(file + dice.choice(['\n'] * 9 + [' \n']) for file in files[:-1])
    write('set/train.txt', listed.encode(dice.choice(['utf-8', 'utf-8-sig'])))
    parts = [
        dice.choice(['', 'path: set']),
        dice.choice(['train: images/train', 'train: [images/train]', 'train: train.txt']),
        dice.choice(['val: images/val', 'validation: ../images/val']),
        dice.choice(['names: [ant, bee]', 'names: {0: ant, 1: bee}', "nc: '2'", 'nc: 2.0']),
        'kpt_shape: [2, 3]' if line == POSE else '',
    ]
    write('set/data.yaml', '\n'.join(parts))
    return stems


@pytest.mark.parametrize('seed', range(60))
def test_we_name_exactly_the_images_that_it_leaves_out(project, real, seed):
    stems = random_dataset(random.Random(seed))
    kept, named = real('set/data.yaml'), set()
    # One cause may hide another, so each named image is taken out, and the check runs again.
    while found := alarms(report := project.check('set/data.yaml')):
        text = ' '.join(f'{s["path"]} {s["detail"]}' for one in found for s in one['samples'])
        newly = {stem for stem in stems if f'/{stem}.' in text}
        assert newly - named, found
        named |= newly
        for path in [path for stem in newly for path in Path('set/images').rglob(f'{stem}.*')]:
            path.unlink()
        lines = Path('set/train.txt').read_text('utf-8-sig').splitlines(True)
        write('set/train.txt', ''.join(one for one in lines if Path(one).stem not in named))
    assert named == set(stems) - set(kept)
    labels = [label for own in kept.values() for label in own]
    assert report['labels']['train']['counts'] == [labels.count(0), labels.count(1)]


@pytest.mark.parametrize(
    'text',
    [
        'names: [ant, bee]\nnc: 3',
        'names: [ant, bee, fly]\nnc: 2',
        'names: {1: ant, 2: bee}',
        'names: ant',
        'names: [ant, bee]\npath: .',
        'names: [ant, bee]\npath: ../set',
        'names: [ant, bee]\npath: set',
        "names: [ant, bee]\nnc: '2'",
    ],
)
def test_a_config_is_an_error_if_it_refuses_it(project, real, text):
    for split in ('train', 'val'):
        photo(f'set/images/{split}/{split}.jpg')
        write(f'set/labels/{split}/{split}.txt', '0 .5 .5 .2 .2\n1 .5 .5 .2 .2')
    write('set/data.yaml', f'train: images/train\nval: images/val\n{text}')
    errors = [
        one for one in project.check('set/data.yaml')['findings'] if one['severity'] == 'error'
    ]
    try:
        real('set/data.yaml')
    except (SyntaxError, KeyError, TypeError, FileNotFoundError):
        assert errors
    else:
        assert not errors
