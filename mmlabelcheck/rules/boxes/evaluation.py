"""The COCO file that a metric reads on its own."""

from __future__ import annotations

import os
from dataclasses import replace
from typing import Iterator, NamedTuple

import numpy as np

from mmlabelcheck.core.annotations import Annotations, FlawKind
from mmlabelcheck.core.box_formats import Fate
from mmlabelcheck.core.outcome import BoxOutcome, Evidence
from mmlabelcheck.core.paths import changed_part
from mmlabelcheck.core.reading import is_missing
from mmlabelcheck.core.recipes import CocoRecipe
from mmlabelcheck.core.report import ERROR, WARNING, Finding, Fix, Sample, Severity
from mmlabelcheck.core.setting import Patch, Setting
from mmlabelcheck.core.setup import Evaluator, Setup
from mmlabelcheck.core.sources import repeats_val
from mmlabelcheck.core.words import listed, plural, quoted, share
from mmlabelcheck.labels.conversions import coco_conversions, same_path
from mmlabelcheck.labels.patches import add_twins, merge_patches
from mmlabelcheck.rules.boxes.hits import select_annotated
from mmlabelcheck.rules.boxes.malformed import MALFORMED_ANNOTATIONS
from mmlabelcheck.rules.judging import Results, check
from mmlabelcheck.rules.listing import limit
from mmlabelcheck.rules.rule import Rule
from mmlabelcheck.rules.symptoms import has_no_other_cause

EVALUATOR_FILE_DIFFERS = Rule(
    'evaluator-file-differs',
    """The evaluator reads another annotation file than its data loader.
    CocoMetric has an ann_file of its own, which a child config easily leaves behind. With other
    images in it, evaluation fails or scores against the wrong boxes. Images that the dataset leaves
    out count as missed.""",
    example="val_dataloader reads your file, and val_evaluator still reads COCO's.",
    repair='Set val_evaluator.ann_file to the same file.',
    blocks_checks=True,
    hides=['categories-differ', 'class-name-mismatch'],
    hides_if={'best-score-low': has_no_other_cause},
)
ANNOTATION_ID_ZERO = Rule(
    'annotation-id-zero',
    """An evaluated COCO file has an annotation with the id 0.
    pycocotools uses 0 for "no match", so a correct detection of that object counts as a miss.""",
    example='The first annotation of val.json has "id": 0.',
    repair='Convert the file with --renumber.',
    hides_if={'best-score-low': has_no_other_cause},
)
EVALUATION_KEY_MISSING = Rule(
    'evaluation-key-missing',
    """An evaluated COCO file lacks a key that training does without.
    pycocotools needs iscrowd on every annotation, and its versions 2.0.9 and 2.0.10 need info.
    The run would fail at its first validation.""",
    example='The annotations of val.json have no iscrowd.',
    repair='Convert the file with --fix-types.',
)
_FEW_MISSED = 0.01


class _Scoring(NamedTuple):
    """An evaluator with a file of its own, and the dataset that it scores."""

    evaluator: Evaluator
    file: Setting
    data: Annotations  # of that file
    loaded: BoxOutcome


class _Difference(NamedTuple):
    """How an evaluator's file differs from its loader's."""

    severity: Severity
    text: str


@check(
    "the evaluators' files",
    emits=[
        EVALUATOR_FILE_DIFFERS,
        ANNOTATION_ID_ZERO,
        MALFORMED_ANNOTATIONS,
        EVALUATION_KEY_MISSING,
    ],
)
def check_evaluator_files(evidence: Evidence) -> Results:
    setup = evidence.setup
    differing, fitting = [], []
    for scoring in _scorings(evidence):
        if difference := _difference(scoring):
            differing.append((scoring, difference))
        elif not scoring.data.error:
            fitting.append(scoring)
            yield from _find_left_out(scoring)
    if differing:
        yield _other_file(setup, differing)
    yield from _unusable_ids(setup, fitting)
    yield from _missing_keys(setup, fitting)


def _scorings(evidence: Evidence) -> Iterator[_Scoring]:
    documents = evidence.scanned.coco_files
    loaded = {
        outcome.source.key: outcome
        for outcome in select_annotated(evidence)
        if not outcome.source.format.in_memory and not outcome.source.format.has_stuff
    }
    for evaluator in evidence.setup.evaluators:
        file, outcome = evaluator.file, loaded.get(evaluator.source_key or '')
        if file and outcome and file.value in documents:
            yield _Scoring(evaluator, file, documents[file.value], outcome)


def _stem(name: str) -> str:
    return os.path.splitext(os.path.basename(name))[0]


def _is_word(value: object) -> bool:
    return isinstance(value, str) and not value.strip().lstrip('-').isdigit()


def _difference(scoring: _Scoring) -> _Difference | None:
    own, loaded, source = scoring.data, scoring.loaded, scoring.loaded.source
    if same_path(scoring.file.value, source.annotations.file) or scoring.evaluator.sorts_categories:
        return None
    if own.error:
        plainly_missing = is_missing(own) and not own.error.near_miss
        return _Difference(
            ERROR, 'which is missing' if plainly_missing else f'which fails: {own.error}'
        )
    theirs = dict(zip(own.image_ids, own.image_names))
    ours = dict(zip(loaded.data.image_ids, loaded.data.image_names))
    if not source.format.in_document:  # an image's id is its name
        ours = {_stem(name): name for name in loaded.data.image_names}
    if unknown := [number for number in ours if number not in theirs]:
        return _Difference(
            ERROR, f"which lacks {plural(len(unknown), 'image id')} of the loader's file"
        )
    if renamed := [number for number in ours if _stem(ours[number]) != _stem(theirs[number])]:
        return _Difference(
            ERROR, f'which has another image under {plural(len(renamed), "image id")}'
        )
    if not source.format.in_document:
        return None
    if further := len(theirs) - len(ours):
        return _Difference(
            WARNING, f'which has {plural(further, "image")} more, all scored as missed'
        )

    def order(data: Annotations) -> tuple[str, ...]:
        return tuple(c.name for c in data.categories if c.name in loaded.label_names)

    if order(own) != order(loaded.data) == source.classes.names:
        return _Difference(
            ERROR, 'which lists its categories in another order, so the scores are near zero'
        )
    return None


def _find_left_out(scoring: _Scoring) -> Results:
    """The metric scores every image of its file, whether or not the dataset has given it."""
    loaded = scoring.loaded
    missed = int(np.isin(loaded.fate, (Fate.IMAGE_LEFT_OUT, Fate.BELOW_MIN_IMAGE_SIZE)).sum())
    if missed > _FEW_MISSED * len(loaded.fate):
        settings = [dropped.setting for dropped in loaded.dropped_images]
        images = plural(int((~loaded.image_kept).sum()), f'{loaded.source.split} image')
        yield EVALUATOR_FILE_DIFFERS.found(
            WARNING,
            f'{listed(one.name for one in settings)} leaves out {images}, but the evaluator counts '
            f'their {plural(missed, "object")} as missed',
            [loaded.source],
            config=[*settings, scoring.file],
            notes=[
                f'That is {share(missed, len(loaded.fate))} of all. '
                'Remove that setting, or use a smaller file.'
            ],
        )


def _follow_the_evaluator(setup: Setup, scoring: _Scoring) -> Patch:
    """Where test still has the loader of val, the evaluator names what the user meant."""
    source, file = scoring.loaded.source, scoring.file.value
    if (
        not repeats_val(source, setup.sources)
        or scoring.data.error
        or not source.annotations.setting
    ):
        return {}
    if any(e.split == 'val' and e.file and e.file.value == file for e in setup.evaluators):
        return {}
    setting = source.annotations.setting
    return setting.to(
        changed_part(setting.value, source.annotations.file or '', file) or os.path.abspath(file)
    )


def _other_file(setup: Setup, differing: list[tuple[_Scoring, _Difference]]) -> Finding:
    scorings = [scoring for scoring, _ in differing]
    worst, difference = min(differing, key=lambda pair: pair[1].severity != ERROR)
    moved = [_follow_the_evaluator(setup, scoring) for scoring in scorings]
    patch = merge_patches(own or _follow_the_loader(setup, s) for own, s in zip(moved, scorings))
    title = "load the evaluator's images" if all(moved) else "score against the loader's labels"
    return EVALUATOR_FILE_DIFFERS.found(
        difference.severity,
        f'the loader reads {worst.loaded.source.annotations.file}, but the evaluator reads '
        f'{worst.file.value}, {difference.text}',
        [scoring.loaded.source for scoring in scorings],
        config=[one for s in scorings for one in (s.file, s.loaded.source.annotations.setting)],
        count=len(scorings),
        fixes=[Fix(title, patch)],
    )


def _follow_the_loader(setup: Setup, scoring: _Scoring) -> Patch:
    source = scoring.loaded.source
    # A split that is not in use now has the same fault if it has the same two files.
    twins = {twin.key for twin in add_twins(setup, [source], lambda s: s.annotations.file)}
    patch: Patch = {}
    for evaluator in setup.evaluators:
        file = evaluator.file
        if not file or evaluator.source_key not in twins or file.value != scoring.file.value:
            continue
        if source.format.in_document:
            patch.update(file.to(source.annotations.file))
        elif evaluator.without_file is not None:
            patch.update({**file.to(None), **evaluator.without_file})
    return patch


def _report_files(
    rule: Rule,
    severity: Severity,
    problem: str,
    setup: Setup,
    scorings: list[_Scoring],
    recipe: CocoRecipe,
) -> Finding:
    files = [scoring.file for scoring in scorings]
    return rule.found(
        severity,
        f'{files[0].value} {problem}',
        [scoring.loaded.source for scoring in scorings],
        config=files,
        conversions=coco_conversions(setup, [file.value for file in files], recipe),
    )


def _unusable_ids(setup: Setup, scorings: list[_Scoring]) -> Results:
    renumber = CocoRecipe(renumber=True)
    if zero := [scoring for scoring in scorings if 0 in scoring.data.ids]:
        problem = 'has an annotation with id 0, which pycocotools always scores as missed'
        yield _report_files(ANNOTATION_ID_ZERO, WARNING, problem, setup, zero, renumber)
    if named := [scoring for scoring in scorings if any(map(_is_word, scoring.data.ids))]:
        example = next(filter(_is_word, named[0].data.ids))
        problem = (
            f'has annotation ids such as {example!r}, '
            'and pycocotools fails on them as soon as a prediction is right'
        )
        yield _report_files(MALFORMED_ANNOTATIONS, ERROR, problem, setup, named, renumber)


def _missing_keys(setup: Setup, scorings: list[_Scoring]) -> Results:
    lacking, keys = [], []
    for scoring in scorings:
        if scoring.data.flaw(FlawKind.NO_ISCROWD):
            lacking.append(scoring)
            keys.append('iscrowd')
        if scoring.evaluator.needs_info and not scoring.data.has_info:
            lacking.append(scoring)
            keys.append('info')
    if not lacking:
        return
    problem = f'lacks {quoted(dict.fromkeys(keys))}, so evaluation fails with a KeyError'
    finding = _report_files(
        EVALUATION_KEY_MISSING, ERROR, problem, setup, lacking, CocoRecipe(fix_types=True)
    )
    if flaw := lacking[0].data.flaw(FlawKind.NO_ISCROWD):
        samples = tuple(Sample(path, detail) for path, detail in limit(flaw.examples))
        yield replace(finding, count=flaw.total, samples=samples)
    else:
        yield replace(finding, count=1)
