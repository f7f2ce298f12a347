"""File suffixes that match nothing, or only a part of the data."""

from __future__ import annotations

import os
from bisect import bisect_left
from collections import Counter
from typing import Literal, Mapping, NamedTuple, Sequence

from mmlabelcheck.core.outcome import Evidence
from mmlabelcheck.core.reading import FileResult, is_missing
from mmlabelcheck.core.report import ERROR, WARNING, Finding, Fix, Sample
from mmlabelcheck.core.scan_results import ScanResults
from mmlabelcheck.core.setting import Patch, Setting
from mmlabelcheck.core.setup import Setup
from mmlabelcheck.core.sources import MaskSource
from mmlabelcheck.core.words import plural, quoted
from mmlabelcheck.labels.patches import add_twins
from mmlabelcheck.rules.judging import Results, check
from mmlabelcheck.rules.listing import limit
from mmlabelcheck.rules.rule import Rule, interleave
from mmlabelcheck.rules.symptoms import LOADING_FAILS

SUFFIX_MISMATCH = Rule(
    'suffix-mismatch',
    """img_suffix or seg_map_suffix does not match the files.
    Suffixes are case-sensitive, and a mask's name is the image's with one suffix exchanged for the
    other. An image suffix that matches nothing gives "need at least one array to concatenate".""",
    example="The images end in .png, and img_suffix has its default '.jpg'.",
    repair="Set img_suffix='.png'.",
    blocks_checks=True,
    hides=[*LOADING_FAILS, 'missing-files'],
)
SUFFIX_SKIPS_IMAGES = Rule(
    'suffix-skips-images',
    """Some labelled images have another suffix, and are left out.
    A dataset takes one img_suffix and says nothing about the files that lack it.""",
    example='Most images end in .jpg, and some in .JPG.',
    repair='Rename them, or let `mmlabelcheck init` write a list.',
)


class _WrongSuffix(NamedTuple):
    """A suffix that matches none of a dataset's files."""

    source: MaskSource
    noun: Literal['images', 'masks']
    right: str
    examples: Sequence[str]

    def setting_of(self, source: MaskSource) -> Setting:
        """This suffix, in this dataset or in one that is configured alike."""
        suffix = source.images.suffix if self.noun == 'images' else source.masks.suffix
        assert suffix
        return suffix

    @property
    def setting(self) -> Setting:
        return self.setting_of(self.source)


def _real_suffix(paths: Sequence[str], suffix: str, others: Sequence[str]) -> tuple[str, list[str]]:
    """The ending that most of the wanted files really have, and those files."""
    endings: dict[str, list[str]] = {}
    for path in paths:
        stem = path[: len(path) - len(suffix)]
        for other in _find_continuations(others, stem):
            endings.setdefault(other[len(stem) :], []).append(other)
    return max(endings.items(), key=lambda entry: len(entry[1]), default=('', []))


def _find_continuations(names: Sequence[str], stem: str) -> list[str]:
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


def _wrong_suffix(scanned: ScanResults, source: MaskSource) -> _WrongSuffix | None:
    listing, images, masks = source.listing, source.images, source.masks
    assert listing and images.suffix and masks.suffix
    found_nothing = not (listing.images or listing.left_out or listing.list_file or source.failure)
    if found_nothing and listing.other_images:
        candidates = _unlisted(source) or listing.other_images
        suffix = Counter(os.path.splitext(path)[1] for path in candidates).most_common(1)[0][0]
        return _WrongSuffix(source, 'images', suffix, [p for p in candidates if p.endswith(suffix)])
    if _are_all_missing(listing.images, scanned.images):
        suffix, found = _real_suffix(listing.images, images.suffix.value, listing.other_images)
        if 2 * len(found) > len(listing.images):
            return _WrongSuffix(source, 'images', suffix, found)
    if _are_all_missing(listing.labels, scanned.masks(source)):
        suffix, found = _real_suffix(listing.labels, masks.suffix.value, listing.other_labels)
        if 2 * len(found) > len(listing.labels):
            return _WrongSuffix(source, 'masks', suffix, found)
    return None


def _are_all_missing(paths: Sequence[str], results: Mapping[str, FileResult]) -> bool:
    read = [results[path] for path in paths if path in results]
    return bool(read) and all(map(is_missing, read))


def _suffixes(source: MaskSource) -> list[str | None]:
    return [each.value if each else None for each in (source.images.suffix, source.masks.suffix)]


@check('the file suffixes', emits=[SUFFIX_MISMATCH, SUFFIX_SKIPS_IMAGES])
def check_suffixes(evidence: Evidence) -> Results:
    setup = evidence.setup
    sources = [s for s in setup.masks if s.listing and s.images.suffix and s.masks.suffix]
    if wrong := [one for source in sources if (one := _wrong_suffix(evidence.scanned, source))]:
        yield _mismatch(setup, wrong)
    from_folders = [
        s for s in sources if s.listing and s.listing.images and not s.listing.list_file
    ]
    if skipped := {source: images for source in from_folders if (images := _unlisted(source))}:
        yield _skipped(skipped)


def _mismatch(setup: Setup, wrong: list[_WrongSuffix]) -> Finding:
    patch: Patch = {}
    if all(one.setting.editable for one in wrong):
        for one in wrong:
            for twin in add_twins(setup, [one.source], _suffixes):
                patch.update(one.setting_of(twin).to(one.right))
    first = wrong[0]
    count = len({path for one in wrong if one.right == first.right for path in one.examples})
    return SUFFIX_MISMATCH.found(
        ERROR,
        f'{first.setting.name} is {first.setting.value!r} and matches nothing: '
        f'{count:,} {first.noun} end in {first.right!r}',
        [one.source for one in wrong],
        config=[one.setting for one in wrong],
        count=sum(len(one.examples) for one in wrong),
        samples=interleave(
            [Sample(path, 'is passed over') for path in limit(one.examples, 3)] for one in wrong
        ),
        fixes=[Fix("use the files' suffix", patch)],
    )


def _skipped(skipped: Mapping[MaskSource, list[str]]) -> Finding:
    every = sorted({image for images in skipped.values() for image in images})
    endings = sorted({os.path.splitext(image)[1] for image in every})
    return SUFFIX_SKIPS_IMAGES.found(
        WARNING,
        f'img_suffix leaves out {plural(len(every), "labelled image")}, '
        f'ending in {quoted(endings)}',
        skipped,
        config=[source.images.suffix for source in skipped],
        count=len(every),
        samples=[Sample(image, 'has a mask, but is not used') for image in limit(every)],
        notes=['Give all images one suffix, or join one dataset per suffix with ConcatDataset.'],
    )
