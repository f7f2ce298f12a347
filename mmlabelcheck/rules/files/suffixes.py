"""File suffixes that match nothing, or only a part of the data."""

from __future__ import annotations

import os
from bisect import bisect_left
from collections import Counter
from typing import NamedTuple, Sequence

from mmlabelcheck.model.outcome import Evidence
from mmlabelcheck.model.reading import is_missing
from mmlabelcheck.model.report import ERROR, WARNING, Fix, Sample
from mmlabelcheck.model.setting import Patch, Setting
from mmlabelcheck.model.sources import MaskSource
from mmlabelcheck.model.words import plural, quoted
from mmlabelcheck.rules.rule import Results, Rule, check, interleaved, with_twins

MISMATCH = Rule(
    'suffix-mismatch',
    """img_suffix or seg_map_suffix does not match the files.
    Suffixes are case-sensitive, and a mask's name is the image's with one suffix exchanged for the
    other. An image suffix that matches nothing gives "need at least one array to concatenate".""",
    ('missing-files',),
    hides=True,
)
SKIPS = Rule(
    'suffix-skips-images',
    """Some labelled images have another suffix, and are left out.
    A dataset takes one img_suffix and says nothing about the files that lack it.""",
)


class _Wrong(NamedTuple):
    source: MaskSource
    field: str
    right: str
    examples: Sequence[str]

    @property
    def setting(self) -> Setting:
        return getattr(self.source, self.field).suffix


def _real_suffix(paths: Sequence[str], suffix: str, others: Sequence[str]) -> tuple[str, list[str]]:
    """The ending that most of the wanted files really have, and those files."""
    endings: dict[str, list[str]] = {}
    for path in paths:
        stem = path[: len(path) - len(suffix)]
        for other in _after(others, stem):
            endings.setdefault(other[len(stem) :], []).append(other)
    return max(endings.items(), key=lambda entry: len(entry[1]), default=('', []))


def _after(names: Sequence[str], stem: str) -> list[str]:
    """Names that continue the stem with a separator; a further digit would be another sample."""
    found = []
    for separator in '._-':
        start = bisect_left(names, stem + separator)
        found += [name for name in names[start : start + 3] if name.startswith(stem + separator)]
    return found


def _mask_of(source: MaskSource, image: str, suffix: str) -> str:
    assert source.masks.suffix
    name = image[len(os.path.join(source.images.folder or '', '')) : len(image) - len(suffix)]
    return os.path.join(source.masks.folder or '', name + source.masks.suffix.value)


def _unlisted(source: MaskSource) -> list[str]:
    """Images that the suffix leaves out, although they have a mask."""
    assert source.listing and source.images.suffix
    masks = set(source.listing.other_labels)
    return [
        image
        for image in source.listing.other_images
        if not image.endswith(source.images.suffix.value)
        and (mask := _mask_of(source, image, os.path.splitext(image)[1])) in masks
        and mask != image
    ]


def _wrong_suffix(evidence: Evidence, source: MaskSource) -> _Wrong | None:
    listing, census = source.listing, evidence.census
    assert listing
    if not listing.images and listing.other_images and not listing.list_file and not source.failure:
        candidates = _unlisted(source) or listing.other_images
        suffix = Counter(os.path.splitext(path)[1] for path in candidates).most_common(1)[0][0]
        return _Wrong(source, 'images', suffix, [p for p in candidates if p.endswith(suffix)])
    for field, paths, results, others in (
        ('images', listing.images, census.images, listing.other_images),
        (
            'masks',
            listing.labels,
            census.masks(source),
            listing.other_labels,
        ),
    ):
        errors = [results[path] for path in paths if path in results]
        if errors and all(map(is_missing, errors)):
            suffix, found = _real_suffix(paths, getattr(source, field).suffix.value, others)
            if 2 * len(found) > len(paths):
                return _Wrong(source, field, suffix, found)
    return None


def _suffixes(source: MaskSource) -> list[str | None]:
    return [each.value if each else None for each in (source.images.suffix, source.masks.suffix)]


@check
def suffixes(evidence: Evidence) -> Results:
    setup = evidence.setup
    sources = [s for s in setup.masks if s.listing and s.images.suffix and s.masks.suffix]
    wrong = [entry for source in sources if (entry := _wrong_suffix(evidence, source))]
    if wrong:
        patch: Patch = {}
        for entry in wrong:
            for twin in with_twins(setup, [entry.source], _suffixes):
                patch.update(getattr(twin, entry.field).suffix.to(entry.right))
        first = wrong[0]
        noun = 'images' if first.field == 'images' else 'masks'
        yield MISMATCH.found(
            ERROR,
            f'{first.setting.key.rpartition(".")[2]} is {first.setting.value!r} and matches '
            f'nothing: the {noun} end in {first.right!r}',
            [entry.source for entry in wrong],
            config=[entry.setting for entry in wrong],
            count=sum(len(entry.examples) for entry in wrong),
            samples=interleaved(
                [Sample(p, 'is passed over') for p in e.examples[:3]] for e in wrong
            ),
            fixes=[Fix("use the files' suffix", patch)]
            if all(e.setting.editable for e in wrong)
            else [],
        )
    in_part = [s for s in sources if s.listing and s.listing.images and not s.listing.list_file]
    skipped = {source: images for source in in_part if (images := _unlisted(source))}
    if skipped:
        every = sorted({image for images in skipped.values() for image in images})
        yield SKIPS.found(
            WARNING,
            f'img_suffix leaves out {plural(len(every), "labelled image")}, ending in '
            f'{quoted(sorted({os.path.splitext(image)[1] for image in every}))}',
            skipped,
            config=[source.images.suffix for source in skipped],
            count=len(every),
            samples=[Sample(image, 'has a mask, but is not used') for image in every[:20]],
            notes=[
                'Give all images one suffix, or join one dataset per suffix with ConcatDataset.'
            ],
        )
