"""mean and std against the pixels that they are applied to."""

from __future__ import annotations

import numpy as np

from mmlabelcheck.core.outcome import Evidence
from mmlabelcheck.core.place import Place, find_preprocessor
from mmlabelcheck.core.report import WARNING, Fix
from mmlabelcheck.core.sources import splits_of
from mmlabelcheck.labels.patches import assign
from mmlabelcheck.rules.files.file_sets import decoded_images
from mmlabelcheck.rules.judging import Results, check
from mmlabelcheck.rules.rule import Rule

NORMALISATION_SCALE = Rule(
    'normalisation-scale',
    """mean and std are on another scale than the pixels.
    The data preprocessor does not divide by 255, so the values of a torchvision recipe make inputs
    of several hundred. Pretrained weights are then of little use, and the loss may become NaN.""",
    example='mean=[0.485, 0.456, 0.406]',
    repair='Multiply mean and std by 255.',
)
_STOCK = ('SegDataPreProcessor', 'DetDataPreprocessor', 'YOLOv5DetDataPreprocessor')
_RESCALING = ('Normalize', 'Rerange', 'Albu', 'ZNormalization', 'TorchVisionWrapper')
_FAR = 20  # times std, from the mean to the pixels; or the reverse, for the whole range


def _numbers(place: Place) -> list[float]:
    values = place.value if isinstance(place.value, (list, tuple)) else []
    return list(values) if all(type(one) in (int, float) for one in values) else []


@check('mean and std against the pixels', emits=[NORMALISATION_SCALE], observes=True)
def check_normalisation(evidence: Evidence) -> Results:
    root, sources = evidence.setup.config, evidence.setup.sources
    if root is None or any(source.pipeline.custom for source in sources):
        return
    preprocessor = find_preprocessor(root)
    mean, std = _numbers(preprocessor['mean']), _numbers(preprocessor['std'])
    loaders = [root[f'{split}_dataloader'] for split in splits_of(sources)]
    rescaled = any(node.type_name in _RESCALING for loader in loaders for node in loader.walk())
    images = [image for _, image in decoded_images(evidence).values() if not image.error]
    # With a mean of 0 and a std of 1, the model takes the pixels as they are.
    if preprocessor.type_name not in _STOCK or rescaled or not (images and any(mean) and std):
        return
    average = float(np.mean([image.mean for image in images]))
    brightest = max(image.brightest for image in images)
    for_unit_range = max(mean) <= 1 and max(std) < 1
    too_small = abs(average - np.mean(mean)) > _FAR * max(std) and brightest > 2 * max(mean)
    too_large = brightest * _FAR < min(std) and not any(image.lost_bits for image in images)
    if not (too_small and (for_unit_range or brightest > 255)) and not (too_large and brightest):
        return
    settings = [preprocessor.setting('mean'), preprocessor.setting('std')]
    fixes = []
    if for_unit_range and brightest <= 255:
        patch = {}
        for setting in settings:
            patch.update(assign([setting], [round(255 * value, 3) for value in setting.value]))
        fixes = [Fix('multiply mean and std by 255', patch)]
    scale = 'from 0 to 1' if for_unit_range else f'of about {np.mean(mean):.4g}'
    reach = 255 if fixes else brightest
    yield NORMALISATION_SCALE.found(
        WARNING,
        f'mean and std are for pixels {scale}, but the images are loaded with values up to '
        f'{reach:.5g}',
        sources,
        config=settings,
        notes=[f'The mean of their pixels is {average:.4g}.'],
        fixes=fixes,
    )
