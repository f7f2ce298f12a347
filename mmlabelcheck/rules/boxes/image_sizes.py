"""Recorded image sizes against the real ones."""

from __future__ import annotations

import numpy as np

from mmlabelcheck.model.box_formats import ALREADY_LOADED, COCO, COCO_PANOPTIC, VOC
from mmlabelcheck.model.outcome import Evidence
from mmlabelcheck.model.report import ERROR, MOST_SAMPLES, WARNING, Sample
from mmlabelcheck.model.words import plural
from mmlabelcheck.rules.boxes.hits import distinct, file_settings, with_data
from mmlabelcheck.rules.rule import Results, Rule, check, interleaved

IMAGE_SIZE = Rule(
    'image-size-differs',
    """The recorded size of an image is not the size that it loads with.
    The boxes were then drawn on another version of it, or before its EXIF rotation, and land on the
    wrong pixels.""",
    ('boxes-invalid',),
)


@check
def image_sizes(evidence: Evidence) -> Results:
    groups, sources = [], []
    count, grave, turned = 0, False, False
    for outcome in distinct(with_data(evidence, (*(COCO, COCO_PANOPTIC), VOC, ALREADY_LOADED))):
        source, recorded = outcome.source, outcome.data.sizes
        images = [evidence.census.images.get(path) for path in outcome.image_paths]
        read = np.array([bool(image and not image.error) for image in images], bool)
        real = recorded.copy()
        real[read] = np.reshape(
            [i.size(source.image_reader) for i in images if i and not i.error], (-1, 2)
        )
        known = np.isfinite(recorded).all(1)
        wrong = np.flatnonzero(
            known
            & ((np.abs(np.where(known[:, None], recorded, 0) - real) > 1) | (recorded <= 0)).any(1)
        )
        if not len(wrong) or outcome.relabelled:
            continue
        size = np.vstack([real, [np.inf, np.inf]])[outcome.data.image]
        centres = (outcome.corners[:, :2] + outcome.corners[:, 2:]) / 2
        off = outcome.trains & np.isin(outcome.data.image, wrong) & (centres > size).any(1)
        # VOC's loader uses the recorded size only to filter, so it may be wrong to no effect.
        misplaces = source.format is not VOC or any(getattr(images[i], 'turned', 0) for i in wrong)
        grave |= (misplaces and 2 * len(wrong) >= read.sum()) or (
            off.any() and source.split == 'train'
        )
        samples = []
        for index in wrong[:MOST_SAMPLES]:
            exif = getattr(images[index], 'turned', False) and source.image_reader == 'exif'
            turned |= exif
            detail = 'recorded as {:g} x {:g}, but loads as {:g} x {:g}'.format(
                *recorded[index], *real[index]
            )
            detail = detail if read[index] else 'recorded as {:g} x {:g}'.format(*recorded[index])
            samples.append(
                Sample(outcome.image_paths[index], detail + ' after its EXIF rotation' * exif)
            )
        groups.append(samples)
        sources.append(source)
        count += len(wrong)
    if count:
        note = (
            'The loader turns an image by its EXIF orientation, and never its boxes. If they were '
            "drawn on the image as stored, load it with color_type='color_ignore_orientation'."
        )
        yield IMAGE_SIZE.found(
            ERROR if grave else WARNING,
            f'the annotations record a width and height that {plural(count, "image")} '
            f'{"does" if count == 1 else "do"} not have',
            sources,
            config=file_settings(sources),
            count=count,
            samples=interleaved(groups),
            notes=[note] * turned,
        )
