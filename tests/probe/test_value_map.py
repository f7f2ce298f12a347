"""The table that the real loader and the user's steps make, applied to every file."""

import numpy as np
import pytest
from kit import alarms, both, rules, step, stripes, write

MASK = "results['gt_seg_map']"
FLIP = "for key in ('img', 'gt_seg_map'): results[key] = results[key][:, ::-1].copy()"
CROP = "for key in ('img', 'gt_seg_map'): results[key] = results[key][:, :20]"


def steps(project, *bodies):
    source = ''.join(
        f'@TRANSFORMS.register_module(force=True)\nclass Own{number}:\n'
        f'    def __call__(self, results):\n        {body}\n        return results\n'
        for number, body in enumerate(bodies)
    )
    lines = [
        step(2 + number, f"type='Own{number}'", split)
        for split in ('train', 'val')
        for number in range(len(bodies))
    ]
    return project.module(source), *lines


@pytest.mark.mostly_slow
@pytest.mark.parametrize('moves', ['pass', FLIP, CROP])
def test_one_bad_file_among_many_behind_a_map(project, moves):
    *lines, _ = steps(project, f'{MASK} //= 50', moves)  # val is not moved
    project.seg(*lines, values=(0, 50, 100), train=80)
    report = project.check()
    assert not alarms(report) and report['coverage']['train']['checked'] == 80
    assert report['labels']['train']['counts'] == [80 * 32 * n for n in (24, 12, 12)]
    mask = stripes((0, 50, 100))
    mask[0, -1] = 200
    for number in (41, 43):
        write(f'data/masks/train/{number}.png', mask)
    (finding,) = alarms(project.check())
    assert (finding['severity'], finding['count']) == ('error', 2)
    assert '200 into 4' in finding['notes'][0]


def test_a_flip_that_looks_like_an_exchange_of_values_is_none(project):
    project.seg(*steps(project, FLIP), save=lambda mask: stripes((0, 0, 0, 1, 2, 2, 2, 2)))
    write('data/masks/train/0.png', stripes((1, 2, 2)))  # its mirror image has 1 and 2 exchanged
    counts = project.check()['labels']['train']['counts']
    masks = [stripes((1, 2, 2)), *[stripes((0, 0, 0, 1, 2, 2, 2, 2))] * 5]
    assert counts == np.bincount(np.ravel(masks)).tolist()


@pytest.mark.parametrize(
    'body',
    [
        f'{MASK} = np.unique({MASK}, return_inverse=True)[1].reshape({MASK}.shape)',
        f'{MASK} = {MASK}[:, ::-1] // 50; results["img"] = results["img"][:, ::-1].copy()',
    ],
    ids=['numbered in each file', 'moved and mapped at once'],
)
def test_what_is_no_table_is_judged_on_a_sample(project, body):
    project.seg(*steps(project, body), values=(0, 50, 100), train=40)
    write('data/masks/train/0.png', stripes((0, 100)))
    report = project.check()
    assert not alarms(report) and report['coverage']['train']['checked'] < 40
    assert "pipeline's output was judged" in report['not_checked'][0]


def test_colours_that_a_step_decodes(project):
    lines = steps(project, f'{MASK} = {MASK}[..., 0] // 100')
    project.seg(*lines, save=lambda mask: np.dstack([mask * 100, mask, mask]), train=50)
    assert project.check()['coverage']['train']['checked'] == 50


def test_an_edit_that_no_name_shows(project, monkeypatch):
    import mmcv

    decode = mmcv.imfrombytes

    def thresholded(data, flag='color', **options):
        pixels = decode(data, flag=flag, **options)
        return pixels // 100 if flag == 'unchanged' else pixels

    monkeypatch.setattr(mmcv, 'imfrombytes', thresholded)
    project.seg(values=(0, 100, 200))
    assert rules(project.check()) == []


def test_a_wrong_reduce_zero_label_behind_a_map(project):
    lines = steps(project, f'{MASK}[{MASK} == 6] = 255')
    project.seg(*lines, both('reduce_zero_label=True'), values=(0, 1, 2, 7))
    (finding,) = alarms(project.check())
    assert (finding['rule'], finding['severity']) == ('reduce-zero-drops-class', 'warning')


def test_a_missing_mask_behind_a_map(project, tmp_path):
    project.seg(*steps(project, f'{MASK} //= 50'), values=(0, 50, 100), train=60)
    for number in range(20, 40):
        (tmp_path / f'data/masks/train/{number}.png').unlink()
    (finding,) = alarms(project.check())
    assert (finding['rule'], finding['count']) == ('missing-files', 20)


@pytest.mark.parametrize('values, is_fine', [((0, 50, 100), True), ((0, 50, 200), False)])
def test_a_wrapper_that_maps_the_labels(project, values, is_fine):
    imports = project.module("""
        @DATASETS.register_module(force=True)
        class Dividing:
            def __init__(self, dataset):
                self.dataset = DATASETS.build(dataset)
                self.metainfo = self.dataset.metainfo

            def __len__(self):
                return len(self.dataset)

            def __getitem__(self, index):
                sample = self.dataset[index]
                sample['data_samples'].gt_sem_seg.data //= 50
                return sample
    """)
    wrapper = "dict(_delete_=True, type='Dividing', dataset=_base_.train_dataloader.dataset)"
    no_val = 'val_cfg = val_dataloader = val_evaluator = None'
    project.seg(
        imports, f'train_dataloader = dict(dataset={wrapper})', no_val, values=values, train=40
    )
    report = project.check()
    assert bool(rules(report)) != is_fine and report['coverage']['train']['checked'] == 40
