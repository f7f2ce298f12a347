"""What the pipeline's config, and a few samples sent through it, show."""

from __future__ import annotations

from itertools import takewhile

from mmlabelcheck.core.outcome import Evidence
from mmlabelcheck.core.pipeline import Role
from mmlabelcheck.core.report import ERROR, Fix
from mmlabelcheck.core.setting import Patch, Setting
from mmlabelcheck.core.setup import Setup
from mmlabelcheck.core.sources import MaskSource, Source, is_semantic_map, splits_of
from mmlabelcheck.core.words import listed
from mmlabelcheck.labels.patches import assign, merge_patches
from mmlabelcheck.rules.boxes.instance_masks import has_only_boxes
from mmlabelcheck.rules.judging import Results, check
from mmlabelcheck.rules.rule import Rule, places_of

LABELS_NOT_LOADED = Rule(
    'labels-not-loaded',
    """A split that needs labels loads none.
    Its pipeline has no LoadAnnotations, its data_prefix no seg_map_path, or a mask model's loader
    no with_mask=True.""",
    example='The val pipeline was copied from an inference script.',
    repair="Add dict(type='LoadAnnotations').",
    blocks_checks=True,
    hides=['pipeline-fails'],
)
CHECK_BEFORE_LOADER = Rule(
    'check-before-loader',
    """CheckLabelRange stands before LoadAnnotations.
    There it has no labels to check.""",
    example='CheckLabelRange is the first step of the pipeline.',
    repair='Move it behind LoadAnnotations.',
)
PIPELINE_FAILS = Rule(
    'pipeline-fails',
    """A transform cannot be built, or raised an error on a real sample.
    The oddest samples are sent through the real pipeline, with its random steps forced on. If a
    transform of your own fails on all of them, it is reported as not checked, since it may need the
    running job.""",
    example='RandomMosaic stands in the pipeline of a plain dataset.',
    repair='Mend the step that the finding names; here, add a MultiImageMixDataset.',
)


def _scores_masks(setup: Setup, source: Source) -> bool:
    return any(e.split == source.split and e.ignore for e in setup.evaluators)


@check('whether labels are loaded', emits=[LABELS_NOT_LOADED])
def check_labels_are_loaded(evidence: Evidence) -> Results:
    setup = evidence.setup
    no_loader, no_masks = [], []
    for source in setup.sources:
        needs_labels = source.split == 'train' or (
            source.split == 'val' and _scores_masks(setup, source)
        )
        if not needs_labels or source.pipeline.custom:
            continue
        listing, setting = source.listing, source.pipeline.setting
        if source.failure and setting and setting.default:
            continue  # it may be a wrapper that lacks its datasets
        if not source.pipeline.loads_labels:
            no_loader.append(source)
        elif isinstance(source, MaskSource) and listing and listing.images and not listing.labels:
            no_masks.append(source)
    if no_loader:
        yield LABELS_NOT_LOADED.found(
            ERROR,
            f'{listed(splits_of(no_loader))}: the pipeline has no LoadAnnotations',
            no_loader,
            config=[source.pipeline.setting for source in no_loader],
        )
    if no_masks:
        yield LABELS_NOT_LOADED.found(
            ERROR,
            f'{listed(splits_of(no_masks))}: the dataset lists images, but no masks',
            no_masks,
            config=[*(source.masks.folder_setting for source in no_masks), *places_of(no_masks)],
        )


@check('whether instance masks are loaded', emits=[LABELS_NOT_LOADED])
def check_instance_masks_are_loaded(evidence: Evidence) -> Results:
    heads = [head.size for head in evidence.setup.heads if head.needs_instance_masks]
    without_outlines = [outcome.source for outcome in evidence.boxes if has_only_boxes(outcome)]
    flags = {
        source: source.instance_masks.flag
        for source in evidence.setup.boxes
        if source.split == 'train' and not source.pipeline.custom
        if source.instance_masks and not source.loads_instance_masks
        if source not in without_outlines
    }
    if heads and flags:
        yield LABELS_NOT_LOADED.found(
            ERROR,
            'the model has a mask head, but LoadAnnotations has no with_mask=True',
            flags,
            config=[*flags.values(), *heads],
            fixes=[Fix('load the instance masks', assign(flags.values(), True))],
        )


def _swapped_with_loader(source: Source, what: str) -> Patch:
    """Whichever comes first of ``what`` and the loader moves to right after the other."""
    pipeline = source.pipeline.setting
    assert pipeline
    steps = list(pipeline.value)
    types = [str(step.get('type')).rpartition('.')[2] for step in steps]
    if 'LoadAnnotations' not in types or what not in types:
        return {}
    first, second = sorted([types.index('LoadAnnotations'), types.index(what)])
    steps.insert(second, steps.pop(first))
    return pipeline.to(steps)


def _early_check(source: Source) -> Setting | None:
    if not source.pipeline.has(Role.LOADS_LABELS) or is_semantic_map(source):
        return None
    before = takewhile(lambda step: step.role is not Role.LOADS_LABELS, source.pipeline.transforms)
    return next((step.setting for step in before if step.role is not Role.FILTERS_BOXES), None)


@check('the place of CheckLabelRange', emits=[CHECK_BEFORE_LOADER])
def check_place_of_our_transform(evidence: Evidence) -> Results:
    early = {s: setting for s in evidence.setup.sources if (setting := _early_check(s))}
    if early:
        patch = merge_patches(_swapped_with_loader(source, 'CheckLabelRange') for source in early)
        yield CHECK_BEFORE_LOADER.found(
            ERROR,
            'CheckLabelRange stands before LoadAnnotations, where there are no labels yet',
            early,
            config=early.values(),
            fixes=[Fix('move it after LoadAnnotations', patch)],
        )
