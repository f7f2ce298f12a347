"""What the pipeline's config, and a few samples sent through it, show."""

from __future__ import annotations

from itertools import takewhile

from mmlabelcheck.model.outcome import Evidence
from mmlabelcheck.model.pipeline import Role
from mmlabelcheck.model.report import ERROR, Fix, Sample
from mmlabelcheck.model.setting import Patch, Setting
from mmlabelcheck.model.sources import MaskSource, Source, is_semantic_map
from mmlabelcheck.model.words import listed
from mmlabelcheck.rules.rule import Results, Rule, assign, check, places_of, splits_of

NOT_LOADED = Rule(
    'labels-not-loaded',
    """A split that needs labels loads none.
    Its pipeline has no LoadAnnotations, its data_prefix no seg_map_path, or a mask model's loader
    no with_mask=True.""",
    hides=True,
)
TOO_EARLY = Rule(
    'check-before-loader',
    """CheckLabelRange stands before LoadAnnotations.
    There it has no labels to check.""",
)
RESIZED = Rule(
    'val-mask-resized',
    """The evaluation pipeline changes the size of the mask.
    Predictions are restored to the image's original size, so the metric fails on the shapes.
    LoadAnnotations belongs after Resize there.""",
)
FAILS = Rule(
    'pipeline-fails',
    """A stock transform raised an error on a real sample.
    A few samples are sent through a copy of the pipeline. A failure of your own transform is
    reported as not checked, since it may need the running job.""",
    last_resort=True,
)


def _needs_labels(evidence: Evidence, source: Source) -> bool:
    scored = any(e.split == source.split and e.ignore for e in evidence.setup.evaluators)
    return source.split == 'train' or (scored and source.split == 'val')


@check
def labels_are_loaded(evidence: Evidence) -> Results:
    needy = [
        s for s in evidence.setup.sources if _needs_labels(evidence, s) and not s.pipeline.custom
    ]
    if blind := [source for source in needy if not source.pipeline.loads_labels]:
        yield NOT_LOADED.found(
            ERROR,
            f'{listed(splits_of(blind))}: the pipeline has no LoadAnnotations',
            blind,
            config=[source.pipeline.setting for source in blind],
        )
    masks = [
        s
        for s in needy
        if isinstance(s, MaskSource) and not s.is_semantic_map and s.pipeline.loads_labels
    ]
    if lost := [s for s in masks if s.listing and s.listing.images and not s.listing.labels]:
        yield NOT_LOADED.found(
            ERROR,
            f'{listed(splits_of(lost))}: the dataset lists images, but no masks',
            lost,
            config=[*(source.masks.folder_setting for source in lost), *places_of(lost)],
        )


def _swapped_with_loader(source: Source, what: str) -> Patch:
    """Whichever comes first of ``what`` and the loader moves to right after the other."""
    assert source.pipeline.setting
    steps = list(source.pipeline.setting.value)
    kinds = [str(step.get('type')).rpartition('.')[2] for step in steps]
    if 'LoadAnnotations' not in kinds or what not in kinds:
        return {}
    first, second = sorted([kinds.index('LoadAnnotations'), kinds.index(what)])
    steps.insert(second, steps.pop(first))
    return source.pipeline.setting.to(steps)


def _reordering(sources: list[Source], what: str) -> Patch:
    return {k: v for source in sources for k, v in _swapped_with_loader(source, what).items()}


@check
def check_follows_loader(evidence: Evidence) -> Results:
    if early := [source for source in evidence.setup.sources if _early_check(source)]:
        yield TOO_EARLY.found(
            ERROR,
            'CheckLabelRange stands before LoadAnnotations, where there are no labels yet',
            early,
            config=[_early_check(source) for source in early],
            fixes=[Fix('move it after LoadAnnotations', _reordering(early, 'CheckLabelRange'))],
        )


@check
def trials(evidence: Evidence) -> Results:
    failed: list[tuple[Source, Sample]] = []
    resized: list[tuple[Source, Sample]] = []
    masks = evidence.census.masks
    for source in evidence.setup.sources:
        for trial in evidence.census.samples(source):
            if trial.error_is_proof:
                failed.append((source, Sample(trial.path, trial.error)))
            elif trial.error:
                yield f'{source.key}: a sample could not be tried, as {trial.error}'
            elif isinstance(source, MaskSource) and source.split != 'train' and trial.size:
                file = masks(source).get(trial.path)
                intact = file and (file.width, file.height) == trial.original_size
                scored = any(
                    e.split == source.split and e.ignore for e in evidence.setup.evaluators
                )
                if intact and scored and trial.size != trial.original_size:
                    detail = 'leaves the pipeline as {} x {}'.format(*trial.size)
                    resized.append((source, Sample(trial.path, detail)))
    if failed:
        sources = [source for source, _ in failed]
        yield FAILS.found(
            ERROR,
            failed[0][1].detail,
            sources,
            config=[source.pipeline.setting for source in sources],
            samples=[sample for _, sample in failed],
        )
    if resized:
        sources = list(dict.fromkeys(source for source, _ in resized))
        yield RESIZED.found(
            ERROR,
            f'{listed(splits_of(sources))}: the pipeline resizes the mask, but predictions are '
            'scored at the original size',
            sources,
            config=[source.pipeline.setting for source in sources],
            samples=[sample for _, sample in resized],
            fixes=[Fix('load the mask after Resize', _reordering(sources, 'Resize'))],
        )


@check
def masks_are_loaded(evidence: Evidence) -> Results:
    heads = [head.size for head in evidence.setup.heads if head.needs_instance_masks]
    blind = [
        s
        for s in evidence.setup.boxes
        if s.split == 'train'
        and s.instance_masks
        and not s.loads_instance_masks
        and not s.pipeline.custom
    ]
    if heads and blind:
        flags = [source.instance_masks.flag for source in blind if source.instance_masks]
        yield NOT_LOADED.found(
            ERROR,
            'the model has a mask head, but LoadAnnotations has no with_mask=True',
            blind,
            config=[*flags, *heads],
            fixes=[Fix('load the instance masks', assign(flags, True))],
        )


def _early_check(source: Source) -> Setting | None:
    if not source.pipeline.has(Role.LOADS_LABELS) or is_semantic_map(source):
        return None
    before = takewhile(lambda step: step.role is not Role.LOADS_LABELS, source.pipeline.transforms)
    return next((step.setting for step in before if step.role is not Role.FILTERS_BOXES), None)
