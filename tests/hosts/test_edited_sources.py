"""HRNet and BiSeNet train on other data once the source of a dataset class has been edited."""

import pytest
from kit import COUNTS, alarms, rules, write

HRNET = """
DATASET: {DATASET: cityscapes, ROOT: data/, TRAIN_SET: train.lst, TEST_SET: val.lst, NUM_CLASSES: 3}
TRAIN: {IGNORE_LABEL: 255}
"""
BISENET = """
cfg = dict(n_cats=3, dataset={!r}, im_root='data', train_im_anns='data/train.lst')
"""
WEIGHTS = 'self.class_weights = torch.FloatTensor([0.5, 1, 1]).cuda()'
MAP = 'self.label_mapping = {-1: ignore_label, 0: 0, 100: 1, 200: 2, 7: ignore_label}'
IDENTITY = 'self.lb_map = np.arange(256).astype(np.uint8)'


def write_project(project, separator, path, *lines):
    project.masks(values=(0, 100, 200, 7))
    for split, count in COUNTS.items():
        rows = (f'images/{split}/{n}.jpg{separator}masks/{split}/{n}.png\n' for n in range(count))
        write(f'data/{split}.lst', ''.join(rows))
    write(path, 'class Own:\n def __init__(self):\n' + ''.join(f'  {line}\n' for line in lines))


def check_hrnet(project, *lines):
    write_project(project, ' ', 'lib/datasets/cityscapes.py', *lines)
    return project.check(write('mine.yaml', HRNET))


def check_bisenet(project, *lines, dataset='CityScapes', file='cityscapes_cv2'):
    write_project(project, ',', f'lib/data/{file}.py', *lines)
    return project.check(write('mine.py', BISENET.format(dataset)))


@pytest.mark.parametrize('weights', [WEIGHTS, 'self.class_weights = None'])
def test_the_right_edit_of_hrnet_is_clean(project, weights):
    report = check_hrnet(project, MAP, weights)
    assert rules(report) == [] and report['labels']['train']['counts'] == [3840, 1728, 1920]


def test_a_wrong_edit_is_named_by_its_line(project):
    (finding,) = alarms(check_hrnet(project, MAP, WEIGHTS.replace('0.5, ', '')))
    places = [(one['file'], one['line']) for one in finding['config']]
    assert finding['severity'] == 'error' and ('lib/datasets/cityscapes.py', 4) in places


def test_a_map_that_is_not_applied_does_not_count(project):
    (finding,) = alarms(check_hrnet(project, MAP, 'def convert_label(self): pass'))
    assert finding['severity'] == 'error' and '100' in finding['message']


@pytest.mark.parametrize(
    'lines',
    [
        [IDENTITY, 'self.lb_map[100] = 1', 'self.lb_map[200] = 2', 'self.lb_map[7] = 255'],
        [
            f'labels_info = {[dict(id=v, trainId=n) for v, n in ((100, 1), (200, 2), (7, -1))]}',
            IDENTITY,
            "for el in labels_info: self.lb_map[el['id']] = el['trainId']",
        ],
    ],
    ids=['items', 'labels_info'],
)
def test_the_right_edit_of_bisenet_is_clean(project, lines):
    report = check_bisenet(project, *lines)
    assert rules(report) == [] and report['labels']['train']['counts'] == [3840, 1728, 1920]


def test_an_original_that_computes_its_map_still_gives_errors(project):
    lines = 'self.lb_map = np.arange(200) - 1', 'self.lb_map[0] = 255'
    report = check_bisenet(project, *lines, dataset='ADE20k', file='ade20k')
    assert [one['severity'] for one in alarms(report)] == ['error']


@pytest.mark.parametrize(
    'check, line',
    [(check_hrnet, 'self.label_mapping = load()'), (check_bisenet, 'self.lb_map = load()')],
)
def test_an_edit_that_cannot_be_read_makes_a_warning(project, check, line):
    (finding,) = alarms(check(project, line))
    assert finding['severity'] == 'warning' and 'cannot be read' in finding['notes'][-1]
