"""Files that are missing, damaged or beyond our limits."""

from __future__ import annotations

from collections import defaultdict
from typing import Any, Iterable, Mapping, NamedTuple

from mmlabelcheck.core.outcome import Evidence
from mmlabelcheck.core.reading import ReadError, ReadFailure
from mmlabelcheck.core.recipes import ContentRecipe
from mmlabelcheck.core.report import (
    ERROR,
    INFO,
    WARNING,
    Conversion,
    Finding,
    Fix,
    Sample,
    Severity,
)
from mmlabelcheck.core.setting import Patch
from mmlabelcheck.core.setup import Setup
from mmlabelcheck.core.words import agreeing, listed, plural
from mmlabelcheck.labels.conversions import cleaned_splits
from mmlabelcheck.labels.patches import path_patch
from mmlabelcheck.rules.files.file_sets import (
    OpenedFiles,
    image_files,
    label_files,
    other_image_files,
)
from mmlabelcheck.rules.files.other_formats import describe_other_labels
from mmlabelcheck.rules.judging import Results, check
from mmlabelcheck.rules.listing import limit
from mmlabelcheck.rules.rule import Rule, interleave, places_of
from mmlabelcheck.rules.symptoms import LOADING_FAILS

MISSING_FILES = Rule(
    'missing-files',
    """A sample's image or label file does not exist.
    Datasets do not look, so training stops when it reaches the sample. For YOLO trainers a missing
    label file means background, and is an error only if no image has one.""",
    example='train.txt names 017, and there is no masks/017.png.',
    repair='Add the file, or remove the sample from the list.',
    blocks_checks=True,
    hides=[*LOADING_FAILS, 'class-lost'],
)
UNREADABLE_FILES = Rule(
    'unreadable-files',
    """A file is empty, cut short or not what its name says.
    Label files are decoded in full, with the trainer's own decoder. Of images, every header is
    read and a sample is decoded; `check --deep` decodes them all.""",
    example='A download was cut short, and left half of a PNG file.',
    repair='Copy the file again, or remove the sample.',
    hides=LOADING_FAILS,
)
FILE_OVER_LIMIT = Rule(
    'file-over-limit',
    """A file was refused unread, because it is beyond mmlabelcheck's limits.
    The limits keep a damaged or hostile file from exhausting the machine.""",
    example='A mask has 40,000 x 40,000 pixels.',
    repair='Cut it into tiles.',
)
_FEW_MISSING = 0.2


class _Failed(NamedTuple):
    """Those of a dataset's files that failed in one way."""

    files: OpenedFiles
    failures: Mapping[str, ReadFailure]
    are_all: bool  # of those that were looked at

    @property
    def is_background(self) -> bool:
        """A label file under another spelling was not left out on purpose, nor were all of them."""
        misspelt = any(failure.near_miss for failure in self.failures.values())
        return self.files.optional and not self.are_all and not misspelt


@check(
    'whether the files can be read',
    emits=[MISSING_FILES, UNREADABLE_FILES, FILE_OVER_LIMIT],
    reads=['labels', 'images'],
)
def check_unreadable_files(evidence: Evidence) -> Results:
    failed: dict[ReadError, list[_Failed]] = defaultdict(list)
    for files in (*label_files(evidence), *image_files(evidence), *other_image_files(evidence)):
        read = {path: files.results[path] for path in files.paths if path in files.results}
        failures = {path: result.error for path, result in read.items() if result.error}
        for kind in ReadError:
            if own := {path: error for path, error in failures.items() if error.kind is kind}:
                failed[kind].append(_Failed(files, own, are_all=len(own) == len(read)))
    if missing := [one for one in failed[ReadError.MISSING] if not one.is_background]:
        not_found = [one.files.source for one in missing if one.are_all]
        note = 'None was found, so check these paths. As shown, they start at the working folder.'
        yield _finding(
            MISSING_FILES,
            ERROR,
            missing,
            'missing',
            config=places_of(not_found),
            notes=[describe_other_labels(not_found) or note] if not_found else [],
            fixes=[_path_fix(evidence.setup, missing)],
            conversions=_leave_out_images(evidence.setup, missing),
        )
    if background := [one for one in failed[ReadError.MISSING] if one.is_background]:
        yield _finding(MISSING_FILES, INFO, background, 'missing, which counts as background')
    if damaged := failed[ReadError.UNREADABLE]:
        images = [path for one in damaged if one.files.noun == 'image' for path in one.failures]
        state = 'unreadable: empty, truncated, or in another format'
        yield _finding(UNREADABLE_FILES, ERROR, damaged, state, notes=[backend_note(images)])
    if refused := failed[ReadError.OVER_LIMIT]:
        places = places_of(one.files.source for one in refused if one.are_all)
        yield _finding(FILE_OVER_LIMIT, WARNING, refused, 'not checked', config=places)


def backend_note(images: Iterable[str]) -> str | None:
    if not any(path.lower().endswith(('.tif', '.tiff')) for path in images):
        return None
    return "A sound TIFF file of floats, or of over four bands, needs imdecode_backend='tifffile'."


def _leave_out_images(setup: Setup, missing: list[_Failed]) -> tuple[Conversion, ...]:
    """Only where a few masks were never made. Many missing ones have another cause."""
    for one in missing:
        is_few = len(one.failures) <= max(1, _FEW_MISSING * len(one.files.paths))
        is_misnamed = any(error.instead or error.near_miss for error in one.failures.values())
        if one.files.noun != 'mask' or one.are_all or is_misnamed or not is_few:
            return ()
    sources = [one.files.source for one in missing]
    return cleaned_splits(setup, sources, ContentRecipe.WITHOUT_MISSING) if setup.config else ()


def _path_fix(setup: Setup, missing: list[_Failed]) -> Fix:
    """Where all the files of a dataset lie under a path that is nearly the one it has."""
    patch: Patch = {}
    for one in (one for one in missing if one.are_all):
        found = {path: error.instead for path, error in one.failures.items() if error.instead}
        if 2 * len(found) > len(one.failures):
            patch.update(path_patch(setup, one.files.source, *min(found.items())))
    return Fix('use the path where the files are', patch)


def _finding(
    rule: Rule, severity: Severity, failed: list[_Failed], state: str, **details: Any
) -> Finding:
    by_noun: dict[str, set[str]] = defaultdict(set)
    for one in failed:
        by_noun[one.files.noun].update(one.failures)
    count = sum(map(len, by_noun.values()))
    what = listed(plural(len(paths), noun) for noun, paths in by_noun.items())
    return rule.found(
        severity,
        f'{what} {agreeing(count, "is", "are")} {state}',
        [one.files.source for one in failed],
        count=count,
        samples=interleave(
            [Sample(path, one.failures[path].text) for path in limit(sorted(one.failures))]
            for one in failed
        ),
        **details,
    )
