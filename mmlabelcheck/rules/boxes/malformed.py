"""Annotation files that a loader cannot parse."""

from __future__ import annotations

from typing import Collection, Iterable, Mapping, Sequence

from mmlabelcheck.core.annotations import UNKNOWN_ENCODING, Flaw, FlawKind
from mmlabelcheck.core.outcome import BoxOutcome, Evidence
from mmlabelcheck.core.recipes import CocoRecipe
from mmlabelcheck.core.report import ERROR, Sample
from mmlabelcheck.core.shell import make_path_argument, shell
from mmlabelcheck.labels.conversions import coco_conversions
from mmlabelcheck.rules.boxes.hits import (
    convertible_files,
    distinct,
    file_settings,
    select_annotated,
)
from mmlabelcheck.rules.judging import Results, check
from mmlabelcheck.rules.listing import limit
from mmlabelcheck.rules.rule import Affected, Rule, first_of, interleave
from mmlabelcheck.rules.symptoms import LOADING_FAILS

ANNOTATION_ENCODING = Rule(
    'annotation-encoding',
    """A COCO file starts with a byte order mark, or is in an encoding that Python does not expect.
    pycocotools opens it in the system's encoding and fails. The conversion writes ASCII with
    escapes, which reads the same everywhere.""",
    example='Notepad has saved train.json as "UTF-8 with BOM".',
    repair='Run `mmlabelcheck convert train.json new.json`.',
    hides=[
        *LOADING_FAILS,
        'class-name-mismatch',
        'missing-files',
        'classes-missing',
        'unreadable-files',
    ],
)
MALFORMED_ANNOTATIONS = Rule(
    'malformed-annotations',
    """An entry lacks a key, or has a value of the wrong kind.
    COCO, VOC and DOTA loaders fail on it. Darknet stops reading the file at that line, and
    Ultralytics drops the image.""",
    example='A COCO file has "bbox": ["10", "20", "30", "40"].',
    repair='Convert the file with --fix-types, or correct the entries that are listed.',
    hides=[
        *LOADING_FAILS,
        'class-lost',
        'boxes-invalid',
        'unknown-ids',
        'image-size-differs',
        'class-name-mismatch',
        'missing-files',
    ],
)


_FATAL = (
    FlawKind.BAD_LINE,
    FlawKind.MISSING_KEY,
    FlawKind.WRONG_TYPE,
    FlawKind.NUMBER_IS_TEXT,
    FlawKind.ISCROWD_IS_TEXT,
)


def flaws_of(
    outcomes: Iterable[BoxOutcome], kinds: Collection[FlawKind]
) -> dict[BoxOutcome, list[Flaw]]:
    found = {o: [flaw for flaw in o.data.flaws if flaw.kind in kinds] for o in outcomes}
    return {outcome: flaws for outcome, flaws in found.items() if flaws}


def flawed_entries(flawed: Mapping[BoxOutcome, list[Flaw]]) -> Affected:
    flaws = [flaw for outcome in distinct(flawed) for flaw in flawed[outcome]]
    samples = interleave(
        [Sample(path, text) for path, text in limit(flaw.examples)] for flaw in flaws
    )
    return Affected([outcome.source for outcome in flawed], sum(f.total for f in flaws), samples)


@check('the encoding of the annotation files', emits=[ANNOTATION_ENCODING])
def check_annotation_encodings(evidence: Evidence) -> Results:
    setup = evidence.setup
    codecs = {path: d.encoding for path, d in evidence.scanned.coco_files.items() if d.encoding}
    sources = [
        source for source in setup.boxes if source.listing and source.annotations.file in codecs
    ]
    of_metrics = [e.file for e in setup.evaluators if e.file and e.file.value in codecs]
    files = [*(source.annotations.file or '' for source in sources), *(s.value for s in of_metrics)]
    if not files:
        return
    known = [file for file in files if codecs[file] != UNKNOWN_ENCODING]
    notes = []
    for file in (file for file in files if file not in known):
        command = shell(
            ['mmlabelcheck', 'convert', make_path_argument(file), 'new.json', '--encoding']
        )
        notes.append(
            f'Save {file} as UTF-8. If you know its encoding, such as gbk or cp1252, this does it: '
            f'`{command} ENCODING`'
        )
    yield ANNOTATION_ENCODING.found(
        ERROR,
        f'{files[0]} fails to load, because it is saved in {codecs[files[0]]}',
        sources,
        config=[*file_settings(sources), *of_metrics],
        count=len(set(files)),
        notes=notes,
        conversions=coco_conversions(setup, known, CocoRecipe()),
    )


@check('the entries of the annotation files', emits=[MALFORMED_ANNOTATIONS], reads=['labels'])
def check_malformed_annotations(evidence: Evidence) -> Results:
    flawed = flaws_of(select_annotated(evidence), _FATAL)
    if not flawed:
        return
    flaws = [flaw for own in flawed.values() for flaw in own]
    affected, sources = flawed_entries(flawed), [outcome.source for outcome in flawed]
    notes = []
    if any(flaw.kind is FlawKind.ISCROWD_IS_TEXT for flaw in flaws):
        notes.append("Any text counts as true, so iscrowd = '0' marks a crowd.")
    if any(flaw.key == 'annotations.bbox' for flaw in flaws):
        notes.append('A bbox is a list of four numbers: x, y, width and height.')
    recipe = _recipe(flaws)
    if not recipe:
        notes.append('No conversion repairs this, so correct these entries in the file.')
    yield MALFORMED_ANNOTATIONS.found(
        ERROR,
        first_of(affected.samples[0], affected.amount),
        affected=affected,
        config=file_settings(sources),
        notes=notes,
        conversions=coco_conversions(evidence.setup, convertible_files(sources), recipe)
        if recipe
        else (),
    )


def _recipe(flaws: Sequence[Flaw]) -> CocoRecipe | None:
    """None where a value is missing or wrong, and nothing else in the file can give it."""
    keys = {flaw.key for flaw in flaws}
    others = [flaw for flaw in flaws if flaw.key not in ('annotations.area', 'annotations.id')]
    if any(flaw.kind in (FlawKind.MISSING_KEY, FlawKind.WRONG_TYPE) for flaw in others):
        return None
    return CocoRecipe(
        fix_types=bool(others),
        recompute_areas='annotations.area' in keys,
        renumber='annotations.id' in keys,
    )
