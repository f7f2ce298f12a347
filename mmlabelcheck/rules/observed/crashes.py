"""Errors that the real code raised on real samples."""

from __future__ import annotations

import re
from dataclasses import replace

from mmlabelcheck.core.observations import Crash, SeenSample, Stage, select_observations
from mmlabelcheck.core.outcome import Evidence
from mmlabelcheck.core.place import Place, named
from mmlabelcheck.core.report import ERROR, WARNING, Finding, Sample
from mmlabelcheck.core.setting import Setting
from mmlabelcheck.rules.files.datasets import DATASET_BUILD_FAILED
from mmlabelcheck.rules.judging import Results, Undecided, check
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
    The hook and `check --deep` run it on the oddest samples. The finding names the part that fails,
    and the keys behind it where they are known. If your own code fails on every sample outside the
    job, it is a warning.""",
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
_RULES = {
    Stage.DATASET: DATASET_BUILD_FAILED,
    Stage.PIPELINE: PIPELINE_FAILS,
    Stage.BATCH: BATCH_FAILS,
    Stage.METRIC: METRIC_FAILS,
}
_TELLING_ARGUMENTS = ('ann_file', 'metric', 'class_weight')


@check(
    'the errors of the real pipeline, model and metric',
    emits=[DATASET_BUILD_FAILED, PIPELINE_FAILS, BATCH_FAILS, MODEL_FAILS, METRIC_FAILS],
    observes=True,
)
def check_crashes(evidence: Evidence) -> Results:
    root = evidence.setup.config
    findings: dict[str, Finding] = {}
    samples = (one for s in evidence.setup.sources for one in evidence.scanned.samples(s))
    listed_already = {sample.error for sample in samples}
    for crash in select_observations(evidence.observed, Crash):
        assert root is not None
        context = CrashContext(crash, evidence.setup, root)
        excused = crash.own_code and not crash.certain
        if excused and crash.stage in (Stage.DATASET, Stage.PIPELINE, Stage.BATCH):
            if not any(crash.error in error for error in listed_already):
                yield Undecided(
                    f'{crash.split}: a sample could not be tried, as {_plainly(context)}'
                )
            continue
        finding = _finding(context)
        # Train and val often fail for one cause.
        cause = finding.message if crash.error not in finding.message else crash.error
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
    if crash.stage in (Stage.DATASET, Stage.MODEL) and context.part:
        return f'{subject} cannot be built: {crash.error}'
    when = f' in {crash.stage.value}' if crash.stage in (Stage.TRAINING, Stage.PREDICTION) else ''
    return f'{subject} fails{when if context.part else ""} with {crash.error}'


def _finding(context: CrashContext) -> Finding:
    crash, part = context.crash, context.part
    cause = next(filter(None, (find(context) for find in CAUSES)), None) or Explanation(
        _plainly(context)
    )
    excuse = None if crash.in_a_job else cause.excuse
    if crash.own_code and not crash.certain:
        excuse = (
            f'If {crash.own_code} needs something that only the job sets up, this is not a fault.'
        )
    finding = _RULES.get(crash.stage, MODEL_FAILS).found(
        WARNING if excuse else ERROR,
        cause.headline,
        config=[
            *cause.settings,
            *_arguments(context, explained=bool(cause.settings)),
            part.setting('type') if part and part['type'] else None,
        ],
        samples=[
            Sample(one.mask_path or one.path, _detail(one)) for one in crash.samples if one.path
        ],
        notes=[
            None
            if crash.error in cause.headline
            else f'{crash.stage.value.capitalize()} fails with {crash.error}',
            cause.advice,
            excuse,
        ],
        fixes=filter(None, [cause.fix]),
    )
    return replace(finding, splits=(crash.split,))


def _arguments(context: CrashContext, explained: bool) -> list[Setting]:
    """Those of the failing part that the error names, and those that often matter."""
    part, crash = context.part, context.crash
    if not part or not isinstance(part.value, dict):
        return []
    places = [part[name] for name in _TELLING_ARGUMENTS]
    if not explained:
        words = set(re.findall(r'\w+', crash.error)) - {'type'}
        arguments = [part[name] for name in part.value if name != 'type']
        places += [one for one in arguments if words & _words_of(one)]
        if crash.split != 'train' and crash.stage in (Stage.BATCH, Stage.PREDICTION):
            places.append(
                (part if crash.stage is Stage.BATCH else context.root['model'])['test_cfg']
            )
    return [place.here() for place in {place.key: place for place in places}.values() if place]


def _words_of(argument: Place) -> set[str]:
    values = argument.value if isinstance(argument.value, (list, tuple)) else [argument.value]
    return {argument.key.rpartition('.')[2], *(one for one in values if isinstance(one, str))}


def _detail(sample: SeenSample) -> str:
    parts = [sample.why, f'the mask of {sample.path}' if sample.mask_path else '']
    if len(sample.shape) == 3:
        parts.append('the image leaves the pipeline as {2} x {1} x {0}'.format(*sample.shape))
    return '; '.join(filter(None, parts)) or 'was being loaded'
