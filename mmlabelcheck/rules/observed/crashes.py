"""Errors that the real code raised on real samples."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import replace

from mmlabelcheck.core.debugging import surviving_a_bug
from mmlabelcheck.core.misfits import Cure
from mmlabelcheck.core.observations import (
    Crash,
    NotChecked,
    SeenSample,
    Stage,
    select_observations,
)
from mmlabelcheck.core.outcome import Evidence
from mmlabelcheck.core.place import CROP_SIZES, Place, named, place_at
from mmlabelcheck.core.report import ERROR, WARNING, Finding, Fix, Sample, Severity
from mmlabelcheck.core.setting import UNSET, Setting
from mmlabelcheck.core.words import brief, listed, plural
from mmlabelcheck.rules.files.datasets import DATASET_BUILD_FAILED
from mmlabelcheck.rules.judging import Results, check
from mmlabelcheck.rules.mmengine.pipelines import PIPELINE_FAILS
from mmlabelcheck.rules.observed.causes import CAUSES, CrashContext, Explanation
from mmlabelcheck.rules.rule import Rule

BATCH_FAILS = Rule(
    'batch-fails',
    """Samples that leave the pipeline cannot be made into a batch.
    The oddest samples were collated, and sent through the data preprocessor. Usual causes are
    images of different sizes, and a mean that does not suit the number of channels.""",
    example='The preprocessor has size=(512, 512), and no step crops larger images to it.',
    repair='Add a RandomCrop of that size, or resize the images.',
)
MODEL_FAILS = Rule(
    'model-fails',
    """The model cannot be built, or fails on a real batch.
    The hook and `check --deep` run it on the oddest samples. A loss that is not finite or is
    negative counts too. An experiment then looks for the setting that is at fault. If your own code
    fails on every sample outside the job, and no other size cures that, it is a warning.""",
    example='The images have four bands, and the backbone has in_channels=3.',
    repair='Change the keys that the finding names; here, in_channels=4.',
)
METRIC_FAILS = Rule(
    'metric-fails',
    """A metric cannot be built, or fails on a few samples.
    The run would end at its first validation.""",
    example="CocoMetric has metric='segm', and the model predicts only boxes.",
    repair="Set metric='bbox'.",
    blocks_checks=True,
)
JOB_FAILS = Rule(
    'job-fails',
    """A sampler, a hook or the optimiser fails.
    They were built by the host's own runner, and tried on a few samples. That includes the changes
    that a hook makes in a later epoch, and the pictures that it draws in validation.""",
    example='DetVisualizationHook draws 90 classes with a palette of 80 colours.',
    repair='Change the keys that the finding names; here, give each class a colour.',
)
_RULES = {
    **dict.fromkeys((Stage.SAMPLER, Stage.SETUP, Stage.HOOK), JOB_FAILS),
    Stage.DATASET: DATASET_BUILD_FAILED,
    Stage.PIPELINE: PIPELINE_FAILS,
    Stage.BATCH: BATCH_FAILS,
    Stage.METRIC: METRIC_FAILS,
}
_MOST_SUSPECTS = 2
_FEW_ARGUMENTS = 4  # A loss with so few is shown with all of them.
_STEPS = (Stage.TRAINING, Stage.UPDATE, Stage.PREDICTION)
_TELLING_ARGUMENTS = ('ann_file', 'metric', 'class_weight')


@check(
    'the errors of the real pipeline, model and metric',
    emits=[DATASET_BUILD_FAILED, PIPELINE_FAILS, BATCH_FAILS, MODEL_FAILS, METRIC_FAILS, JOB_FAILS],
    observes=True,
)
def check_crashes(evidence: Evidence) -> Results:
    root = evidence.setup.config
    findings: dict[str, Finding] = {}
    cause_of_cure: dict[str, str] = {}
    for crash in select_observations(evidence.observed, Crash):
        assert root is not None
        context = CrashContext(crash, evidence.setup, root)
        excused = crash.own_code and not crash.certain
        if excused and crash.stage in (Stage.DATASET, Stage.PIPELINE, Stage.BATCH):
            what = f'{crash.split}: a sample could not be tried, as {_plainly(context)}'
            yield NotChecked(what, '', crash.split, crash.stage, is_gap=True)
            continue
        finding = _finding(context, evidence)
        # Train and val often fail for one cause.
        cause = finding.message if crash.error not in finding.message else crash.error
        if crash.cure and crash.cure.keeps_meaning:
            cause = cause_of_cure.setdefault(repr(crash.cure.patch), cause)
        first = findings.setdefault(cause, finding)
        if first is not finding:
            settings = {setting.key: setting for setting in first.config + finding.config}
            splits = tuple(dict.fromkeys(first.splits + finding.splits))
            findings[cause] = replace(first, splits=splits, config=tuple(settings.values()))
    yield from findings.values()


def _plainly(context: CrashContext) -> str:
    crash = context.crash
    if crash.killed:
        return f'{crash.split}: while {crash.stage.value} ran, {crash.error}'
    subject = named(context.part) if context.part else crash.own_code or crash.stage.value
    if crash.bad_result:
        return f'{subject}: {crash.error}'
    if crash.stage in (Stage.DATASET, Stage.MODEL) and context.part:
        return f'{subject} cannot be built: {crash.error}'
    when = f' in {crash.stage.value}' if crash.stage in _STEPS and context.part else ''
    return f'{subject} fails{when} with {crash.error}'


def _name_cause(context: CrashContext, cure: Cure) -> str:
    """The headline, once an experiment has found the setting."""
    crash = context.crash
    if crash.bad_result or not cure.keeps_meaning:
        return _plainly(context)
    subject = named(context.part) if context.part else 'the job'
    what = f'fails in {crash.stage.value}' if crash.stage in _STEPS else 'fails'
    if crash.stage in (Stage.DATASET, Stage.MODEL, Stage.SETUP):
        what = 'cannot be built'
    return f'{subject} {what}, because of {listed(cure.patch, 2)}'


def _describe_cure(root: Place, cure: Cure) -> str:
    if cure.summary:
        return f'{cure.why} The same trial passes if you {cure.summary}.'.strip()
    changes = []
    for key, value in cure.patch.items():
        if value is UNSET:
            changes.append(f'without {named(place_at(root, key))}')
        else:
            changes.append(f'with {key} = {brief(value)}')
    return f'{cure.why} The same trial passes {listed(changes, 3)}.'.strip()


def _offer_cure(crash: Crash) -> list[Fix]:
    """Dropping a part that the user has chosen is no repair, although the trial then passes."""
    cure = crash.cure
    if not cure or not cure.keeps_meaning:
        return []
    return [replace(Fix.from_cure(cure), needs_model=crash.needs_model)]


def _choose_severity(crash: Crash, evidence: Evidence) -> Severity:
    if not crash.bad_result:
        return ERROR
    if crash.stage is not Stage.PREDICTION:  # Without a cure, our random weights may be the cause.
        return ERROR if crash.cure else WARNING
    # Only the images of this size are scored wrongly.
    images = evidence.scanned.images
    paths = [p for o in evidence.boxes if o.source.split == crash.split for p in o.image_paths]
    sizes = Counter((images[p].width, images[p].height) for p in paths if p in images)
    own = [images[one.path] for one in crash.samples if one.path in images]
    is_common = any(2 * sizes[one.width, one.height] >= len(paths) for one in own)
    return ERROR if is_common else WARNING


def _finding(context: CrashContext, evidence: Evidence) -> Finding:
    crash, part, root = context.crash, context.part, context.root
    cure = crash.cure
    cause = None
    if not crash.bad_result:
        with surviving_a_bug():
            cause = next(filter(None, (explain(context) for explain in CAUSES)), None)
    cause = cause or Explanation(_name_cause(context, cure) if cure else _plainly(context))
    excuse = None if crash.in_a_job else cause.excuse
    if crash.own_code and not crash.certain:
        excuse = (
            f'If {crash.own_code} needs something that only the job sets up, this is not a fault.'
        )
    hook = place_at(root, crash.after_hook) if crash.after_hook else None
    rule = PIPELINE_FAILS if crash.is_of_an_unbuilt_step else _RULES.get(crash.stage, MODEL_FAILS)
    is_explained = bool(cause.settings or (cure and cure.keeps_meaning))
    keys = [
        *(() if is_explained else crash.suspects[:_MOST_SUSPECTS]),
        *(cure.patch if cure else ()),
    ]
    finding = rule.found(
        WARNING if excuse else _choose_severity(crash, evidence),
        f'once {named(hook)} has changed the job, {cause.headline}' if hook else cause.headline,
        config=[
            *(place_at(root, key).here() for key in keys),
            *_find_partner(root, cure),
            *cause.settings,
            *_arguments(context, is_explained),
            part.setting('type') if part and part['type'] else None,
            hook.setting('type') if hook else None,
        ],
        samples=[
            Sample(one.mask_path or one.path, _detail(one)) for one in crash.samples if one.path
        ],
        notes=[
            None
            if crash.error in cause.headline
            else f'{crash.stage.value.capitalize()} fails with {crash.error}',
            crash.detail or (None if cure else _describe_input(context)),
            None if cure and cure.why else cause.advice,
            _describe_cure(root, cure) if cure else None,
            excuse,
        ],
        fixes=_offer_cure(crash),
    )
    return replace(finding, splits=(crash.split,))


def _find_partner(root: Place, cure: Cure | None) -> list[Setting]:
    """Return the setting whose size the cure takes over. The user may change either of the two."""
    sizes = [value for value in (cure.patch.values() if cure else ()) if isinstance(value, tuple)]
    sections = [root['train_dataloader'], root['model']] if sizes else []
    places = [node[name] for one in sections for node in one.walk() for name in CROP_SIZES]
    return [place.here() for place in places if place.value in sizes][:1]


def _arguments(context: CrashContext, explained: bool) -> list[Setting]:
    """Those of the failing part that the error names, and those that often matter."""
    part, crash = context.part, context.crash
    if not part or not isinstance(part.value, dict):
        return []
    places = [part[name] for name in _TELLING_ARGUMENTS]
    if not explained:
        words = set(re.findall(r'\w+', crash.error)) - {'type'}
        arguments = [part[name] for name in part.value if name != 'type']
        is_small = len(arguments) <= _FEW_ARGUMENTS and 'loss' in part.key
        places += [one for one in arguments if is_small or words & _words_of(one)]
        if crash.split != 'train' and crash.stage in (Stage.BATCH, Stage.PREDICTION):
            places.append(
                (part if crash.stage is Stage.BATCH else context.root['model'])['test_cfg']
            )
    return [place.here() for place in {place.key: place for place in places}.values() if place]


def _describe_input(context: CrashContext) -> str | None:
    shape = context.crash.part_input
    if len(shape) < 2 or not context.part or context.part.key == 'model':
        return None
    return f'{context.part.type_name} is given {plural(shape[1], "channel")}, in the shape {shape}.'


def _words_of(argument: Place) -> set[str]:
    values = argument.value if isinstance(argument.value, (list, tuple)) else [argument.value]
    telling = [str(one) for one in values if isinstance(one, str) or (type(one) is int and one > 4)]
    return {argument.key.rpartition('.')[2], *telling}


def _detail(sample: SeenSample) -> str:
    parts = [sample.why, f'the mask of {sample.path}' if sample.mask_path else '']
    if len(sample.shape) == 3:
        parts.append('the image leaves the pipeline as {2} x {1} x {0}'.format(*sample.shape))
    return '; '.join(filter(None, parts)) or 'was being loaded'
