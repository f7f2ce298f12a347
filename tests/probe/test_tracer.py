"""Valid steps raise no alarm, however much they change the sample."""

import pytest
from kit import rules, step

LARGE = (144, 96)
FOR_MASKS = [
    "type='PhotoMetricDistortion'",
    "type='RandomRotate', prob=0.5, degree=45",
    "type='RandomCutOut', prob=0.5, n_holes=3, cutout_ratio=(0.3, 0.3), seg_fill_in=255",
    "type='RandomCutOut', prob=0.5, n_holes=3, cutout_ratio=(0.3, 0.3)",
    "type='RandomResize', scale=(144, 96), ratio_range=(0.5, 2.0), keep_ratio=True",
    "type='CLAHE'",
    "type='RGB2Gray'",
    "type='AdjustGamma', gamma=3",
    "type='Pad', size=(200, 200)",
    "type='RandomApply', transforms=[dict(type='RandomFlip', prob=1.0)]",
]
FOR_BOXES = [
    "type='MinIoURandomCrop'",
    "type='Expand'",
    "type='RandomAffine'",
    "type='RandomShift', max_shift_px=16",
    "type='CutOut', n_holes=4, cutout_ratio=(0.3, 0.3)",
    "type='RandomErasing', n_patches=3, ratio=0.3",
    "type='CachedMosaic', img_scale=(96, 64), max_cached_images=4",
    "type='CachedMixUp', img_scale=(96, 64), max_cached_images=2",
    "type='RandAugment'",
    "type='YOLOXHSVRandomAug'",
]
OWN = """
    import cv2

    @TRANSFORMS.register_module(force=True)
    class Mine:
        def __call__(self, results):
            image, mask = results['img'], results['gt_seg_map']
            {}
            results.update(img=image.copy(), gt_seg_map=mask.copy())
            return results
"""


@pytest.mark.mostly_slow
@pytest.mark.parametrize('arguments', FOR_MASKS)
def test_stock_steps_on_masks(project, arguments):
    project.seg(step(2, arguments), size=LARGE)
    report = project.check()
    assert (rules(report), not_observed(report)) == ([], [])


@pytest.mark.mostly_slow
@pytest.mark.parametrize('arguments', FOR_BOXES)
def test_stock_steps_on_boxes(project, arguments):
    project.coco(step(3, arguments))
    report = project.check()
    assert (rules(report), not_observed(report)) == ([], [])


def not_observed(report):
    return [note for note in report['not_checked'] if 'follow no edges' not in note]


def with_own_step(project, body):
    project.seg(project.module(OWN.format(body)), step(2, "type='Mine'"), size=LARGE)
    return rules(project.check())


@pytest.mark.mostly_slow
@pytest.mark.parametrize(
    'body',
    [
        'image = 255 - image',
        'image = cv2.GaussianBlur(image, (7, 7), 2)',
        'image = (image + np.random.normal(0, 20, image.shape)).clip(0, 255).astype(np.uint8)',
        'image[:40, :60] = 0',
        'image, mask = np.rot90(image), np.rot90(mask)',
        'mask = np.minimum(mask, 1)',
    ],
)
def test_valid_steps_of_the_user(project, body):
    assert with_own_step(project, body) == []


@pytest.mark.mostly_slow
@pytest.mark.parametrize(
    'body',
    [
        'image = np.roll(image, 20, axis=1)',
        'image, mask = image[:, ::-1], mask[::-1]',
        'image, mask = np.rot90(image), np.rot90(mask, -1)',
        'image, mask = image[:64, :96], mask[-64:, -96:]',
    ],
)
def test_steps_of_the_user_that_move_them_apart(project, body):
    assert with_own_step(project, body) == ['labels-misaligned']


def test_the_fix_brings_image_and_mask_together_again(project):
    """The photos show their own masks."""
    import numpy as np
    from kit import stripes, write

    project.seg(step(1, "type='RandomFlip', prob=1.0"), size=LARGE)
    write('data/images/train/0.jpg', np.dstack([stripes((0, 100, 200), *LARGE)] * 3))

    def agreement(path):
        dataset = project.runner(path).train_dataloader.dataset
        samples = [dataset[0] for _ in range(10)]
        return np.mean(
            [
                ((one['inputs'][0] / 100).round() == one['data_samples'].gt_sem_seg.data[0]).numpy()
                for one in samples
            ]
        )

    assert project.run('fix config.py -o fixed.py').status == 0
    assert agreement('config.py') < 0.5 and agreement('fixed.py') == 1


def test_a_step_that_kills_its_process_is_named(project):
    assert with_own_step(project, '__import__("ctypes").string_at(0)') == ['pipeline-fails']
    (finding,) = project.check()['findings']
    assert 'SIGSEGV' in finding['message']
