"""The files that a sample names, against those that it should name."""

from __future__ import annotations

import os
from collections import Counter
from typing import Iterator

from mmlabelcheck.core.contents import MaskFits
from mmlabelcheck.core.observations import NotChecked, select_observations
from mmlabelcheck.core.outcome import Evidence
from mmlabelcheck.core.report import WARNING, Sample
from mmlabelcheck.core.sources import MaskSource
from mmlabelcheck.core.words import agreeing, plural, spans
from mmlabelcheck.labels.allowed_labels import ignore_values
from mmlabelcheck.rules.contents.masks import MASKS_MISPAIRED
from mmlabelcheck.rules.judging import Results, check
from mmlabelcheck.rules.listing import limit
from mmlabelcheck.rules.masks.out_of_range import LABEL_OUT_OF_RANGE
from mmlabelcheck.rules.masks.wording import mask_sample
from mmlabelcheck.rules.rule import interleave


def _stem(path: str) -> str:
    return os.path.splitext(os.path.basename(path))[0]


@check('whether each image has the mask of its name', emits=[MASKS_MISPAIRED], observes=True)
def check_paired_names(evidence: Evidence) -> Results:
    """Where the pixels show that the masks fit, their names do not matter."""
    fits = select_observations(evidence.observed, MaskFits)
    judged = {one.source_key for one in fits if one.misfits or 2 * len(one.fitting) > one.tried}
    wrong = {
        source: pairs
        for source in evidence.setup.masks
        if source.key not in judged and (pairs := list(_find_crossed_pairs(source)))
    }
    if count := len({pair for pairs in wrong.values() for pair in pairs}):
        yield MASKS_MISPAIRED.found(
            WARNING,
            f'{plural(count, "image")} {agreeing(count, "gets", "get")} the mask that is named '
            'after another image',
            wrong,
            count=count,
            config=[source.kind for source in wrong],
            samples=[
                Sample(image, f'is paired with {mask}')
                for image, mask in interleave(wrong.values())
            ],
            notes=['Two lists of files have no common order. Find each mask by its name.'],
        )


def _find_crossed_pairs(source: MaskSource) -> Iterator[tuple[str, str]]:
    """Most images have a mask of their own name, and these are given another one."""
    listing = source.listing
    if not listing or not listing.images or source.masks.suffix:  # A stock dataset pairs by name.
        return
    images, masks = [list(map(_stem, paths)) for paths in (listing.images, listing.labels)]
    shared = set(images) & set(masks)
    if 2 * len(shared) > len(set(images)):
        for at, (image, mask) in enumerate(zip(images, masks)):
            if image != mask and image in shared and mask in shared:
                yield listing.images[at], listing.labels[at]


@check('the further masks of each sample', emits=[LABEL_OUT_OF_RANGE])
def check_further_masks(evidence: Evidence) -> Results:
    """Which head takes such a mask is not known, so only a rare value beyond all heads counts."""
    sizes = [head.capacity for head in evidence.setup.pixel_heads]
    for source in evidence.setup.masks if sizes else ():
        read, voids = evidence.scanned.masks(source), ignore_values(evidence.setup, source.split)
        for field, paths in (source.listing.further_labels if source.listing else {}).items():
            files = {path: read[path] for path in paths if path in read}
            plain = {path: f for path, f in files.items() if not f.error and f.channels == 1}
            holders = Counter(value for file in plain.values() for value in file.counts)
            odd = [value for value in holders if value > max(sizes) and value not in voids]
            if not odd or any(2 * holders[value] > len(plain) for value in odd):
                yield NotChecked(f'{source.key}: what the values of the masks in {field} mean')
                continue
            bad = [path for path, file in plain.items() if not set(odd).isdisjoint(file.counts)]
            yield LABEL_OUT_OF_RANGE.found(
                WARNING,
                f'{len(bad):,} of {plural(len(plain), "mask")} in {field} '
                f'{agreeing(len(bad), "holds", "hold")} {spans(odd)}, which no head takes',
                [source],
                count=len(bad),
                samples=[mask_sample(source, path, f'is a {field}', odd) for path in limit(bad)],
                notes=['If your own code maps these values, this is not a fault.'],
            )
