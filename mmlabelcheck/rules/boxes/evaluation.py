"""The COCO file that a metric reads on its own."""

from __future__ import annotations

import os

from mmlabelcheck.model.annotations import Annotations, FlawKind
from mmlabelcheck.model.box_formats import COCO, VOC
from mmlabelcheck.model.outcome import BoxOutcome, Evidence
from mmlabelcheck.model.report import ERROR, WARNING, Finding, Fix, Sample, Severity
from mmlabelcheck.model.setting import Patch, Setting
from mmlabelcheck.model.setup import Evaluator
from mmlabelcheck.model.sources import BoxSource
from mmlabelcheck.model.words import listed, plural
from mmlabelcheck.rules.boxes.hits import with_data
from mmlabelcheck.rules.boxes.ids import MALFORMED
from mmlabelcheck.rules.conversions import coco_conversions, same_path
from mmlabelcheck.rules.rule import Results, Rule, check

OTHER_FILE = Rule(
    'evaluator-file-differs',
    """The evaluator reads another annotation file than its data loader.
    CocoMetric has an ann_file of its own, which a child config easily leaves behind. With other
    images in it, evaluation fails or scores against the wrong boxes. The evaluator has to follow
    the loader.""",
    ('categories-differ', 'class-name-mismatch'),
    hides=True,
)
ID_ZERO = Rule(
    'annotation-id-zero',
    """An evaluated COCO file has an annotation with the id 0.
    pycocotools uses 0 for "no match", so a correct detection of that object counts as a miss.""",
)
KEY_MISSING = Rule(
    'evaluation-key-missing',
    """An evaluated COCO file lacks a key that training does without.
    pycocotools needs iscrowd on every annotation, and its versions 2.0.9 and 2.0.10 need info.
    The run would fail at its first validation.""",
)


def _stem(name: str) -> str:
    return os.path.splitext(os.path.basename(name))[0]


def _is_word(value: object) -> bool:
    return isinstance(value, str) and not value.strip().lstrip('-').isdigit()


def _difference(loaded: BoxOutcome, own: Annotations) -> tuple[Severity, str] | None:
    """The severity, and how the evaluator's file differs from the loader's."""
    if own.error:
        return (
            ERROR,
            f'which is {own.error}' if str(own.error) == 'missing' else f'which fails: {own.error}',
        )
    theirs = dict(zip(own.image_ids, own.image_names))
    ours = dict(zip(loaded.data.image_ids, loaded.data.image_names))
    if loaded.source.format is VOC:  # an image's id is its name
        ours = {_stem(name): name for name in loaded.data.image_names}
    if unknown := [number for number in ours if number not in theirs]:
        return ERROR, f"which lacks {plural(len(unknown), 'image id')} of the loader's file"

    if renamed := [number for number in ours if _stem(ours[number]) != _stem(theirs[number])]:
        return ERROR, f'in which {plural(len(renamed), "image id")} stand for other images'
    if loaded.source.format is VOC:
        return None
    if len(theirs) > len(ours):
        return WARNING, f'whose {plural(len(theirs) - len(ours), "further image")} count as missed'
    orders = [
        [c.name for c in data.categories if c.name in loaded.label_names]
        for data in (loaded.data, own)
    ]
    if orders[0] != orders[1] and tuple(orders[0]) == loaded.source.classes.names:
        return ERROR, 'which lists its categories in another order, so the scores are near zero'
    return None


@check
def evaluator_files(evidence: Evidence) -> Results:
    setup, documents = evidence.setup, evidence.census.coco_files
    loaded = {outcome.source.key: outcome for outcome in with_data(evidence, [COCO, VOC])}
    differing: list[tuple[Setting, BoxOutcome, tuple[Severity, str]]] = []
    scored: list[tuple[Evaluator, Setting, BoxOutcome, Annotations]] = []
    for evaluator in setup.evaluators:
        file, outcome = evaluator.file, loaded.get(evaluator.source_key or '')
        if not file or not outcome or file.value not in documents:
            continue
        own = documents[file.value]
        same = same_path(file.value, outcome.source.annotations.file)
        if (
            not same
            and (difference := _difference(outcome, own))
            and not evaluator.sorts_categories
        ):
            differing.append((file, outcome, difference))
        elif not own.error:
            scored.append((evaluator, file, outcome, own))
    if differing:
        yield _other_file(evidence, differing)
    if zero := [entry for entry in scored if 0 in entry[3].ids]:
        files = [file.value for _, file, _, _ in zero]
        yield ID_ZERO.found(
            WARNING,
            f'{files[0]} has an annotation with id 0, which pycocotools always scores as missed',
            [outcome.source for _, _, outcome, _ in zero],
            config=[file for _, file, _, _ in zero],
            conversions=coco_conversions(setup, files, '--renumber'),
        )
    if named := [entry for entry in scored if any(map(_is_word, entry[3].ids))]:
        files = [file.value for _, file, _, _ in named]
        yield MALFORMED.found(
            ERROR,
            f'{files[0]} has annotation ids such as {next(filter(_is_word, named[0][3].ids))!r}, '
            'and pycocotools fails on ids that are no numbers',
            [outcome.source for _, _, outcome, _ in named],
            config=[file for _, file, _, _ in named],
            conversions=coco_conversions(setup, files, '--renumber'),
        )
    lacking = [
        (file, outcome, key)
        for evaluator, file, outcome, own in scored
        for key, absent in (
            ('iscrowd', own.flaw(FlawKind.NO_ISCROWD)),
            ('info', evaluator.needs_info and not own.has_info),
        )
        if absent
    ]
    if lacking:
        files = [file.value for file, _, _ in lacking]
        flaw = documents[files[0]].flaw(FlawKind.NO_ISCROWD)
        yield KEY_MISSING.found(
            ERROR,
            f'{files[0]} lacks {listed({repr(key): 0 for _, _, key in lacking})}, '
            'so evaluation fails with a KeyError',
            [outcome.source for _, outcome, _ in lacking],
            config=[file for file, _, _ in lacking],
            count=flaw.total if flaw else 1,
            samples=[Sample(path, detail) for path, detail in flaw.examples] if flaw else [],
            conversions=coco_conversions(setup, files, '--fix-types'),
        )


def _other_file(
    evidence: Evidence, differing: list[tuple[Setting, BoxOutcome, tuple[Severity, str]]]
) -> Finding:
    patch: Patch = {}
    for file, outcome, _ in differing:
        # Without a file, CocoMetric scores against what the loader hands it.
        right = outcome.source.annotations.file if outcome.source.format.convertible else None
        patch.update(file.to(right))
        # A split that is not in use now has the same fault if it has the same two files.
        for evaluator in evidence.setup.evaluators:
            twin = next(
                (s for s in evidence.setup.unused_sources if s.key == evaluator.source_key), None
            )
            alike = (
                isinstance(twin, BoxSource)
                and twin.annotations.file == outcome.source.annotations.file
            )
            if alike and evaluator.file and evaluator.file.value == file.value:
                patch.update(evaluator.file.to(right))
    file, outcome, (severity, how) = min(differing, key=lambda entry: entry[2][0] != ERROR)
    return OTHER_FILE.found(
        severity,
        f'the loader reads {outcome.source.annotations.file}, '
        f'but the evaluator reads {file.value}, {how}',
        [outcome.source for _, outcome, _ in differing],
        config=[
            s for file, outcome, _ in differing for s in (file, outcome.source.annotations.setting)
        ],
        count=len(differing),
        fixes=[Fix("score against the loader's file", patch)],
    )
