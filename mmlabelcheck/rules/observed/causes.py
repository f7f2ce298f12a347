"""Explain the kinds of crash that no change of a single setting cures."""

from __future__ import annotations

import re
from typing import Callable, Iterator, NamedTuple, Sequence

from mmlabelcheck.core.observations import Crash, Stage
from mmlabelcheck.core.place import Place, find_preprocessor, named, place_at
from mmlabelcheck.core.setting import Setting
from mmlabelcheck.core.setup import Setup
from mmlabelcheck.core.words import listed, plural

_MISSING = re.compile(r"has no attribute '_?(\w+)'|KeyError: '(\w+)'|\.get\('(\w+)'\) is not None")
# A field of a sample, what it is, and what puts it there.
_LABEL_FIELDS = {
    'gt_edge_map': ('edge labels', "Add dict(type='GenerateEdge') before PackSegInputs."),
    'gt_depth_map': ('depth maps', "Add dict(type='LoadDepthAnnotation')."),
    'gt_sem_seg': ('semantic maps', 'LoadAnnotations needs with_seg=True, and data_prefix a seg.'),
    'gt_seg_map': ('a mask', 'LoadAnnotations has to come before it.'),
    'masks': ('instance masks', 'LoadAnnotations needs with_mask=True.'),
    'gt_masks': ('instance masks', 'LoadAnnotations needs with_mask=True.'),
    'bboxes': ('boxes', 'LoadAnnotations needs with_bbox=True.'),
    'gt_bboxes': ('boxes', 'LoadAnnotations has to come before it, with with_bbox=True.'),
    'proposals': ('proposals', "Add dict(type='LoadProposals'), and a proposal_file."),
}
_STAGES_OF_THE_DATA = (Stage.PIPELINE, Stage.BATCH)
_META_KEYS = ('img_id', 'ori_shape', 'img_shape', 'scale_factor', 'pad_shape', 'img_path')


class Explanation(NamedTuple):
    """Why a crash happens, in the config's terms."""

    headline: str
    settings: Sequence[Setting | None] = ()
    advice: str | None = None
    excuse: str | None = None  # a way of running this config in which it does not crash


class CrashContext(NamedTuple):
    """A crash, with the config around it."""

    crash: Crash
    setup: Setup
    root: Place

    @property
    def part(self) -> Place | None:
        """The innermost one that was running."""
        return place_at(self.root, self.crash.keys[-1]) if self.crash.keys else None

    @property
    def loader(self) -> Place:
        return self.root[f'{self.crash.split}_dataloader']

    @property
    def preprocessor(self) -> Place:
        return find_preprocessor(self.root)

    def steps(self, *types: str) -> list[Place]:
        return [node for node in self.loader.walk() if node.type_name in types]

    def is_in(self, *parts: str) -> bool:
        return any(part in key.split('.') for key in self.crash.keys for part in parts)

    def sizes(self) -> list[str]:
        shapes = (sample.shape for sample in self.crash.samples if len(sample.shape) == 3)
        return list(dict.fromkeys(f'{width} x {height}' for _, height, width in shapes))


def _written(place: Place, *names: str) -> Iterator[Setting]:
    return (place.setting(name) for name in names if place[name])


def _bands(context: CrashContext) -> Explanation | None:
    crash, mean = context.crash, context.preprocessor['mean']
    counts = sorted({sample.shape[0] for sample in crash.samples if len(sample.shape) == 3})
    if not counts:
        return None
    means = len(mean.value) if isinstance(mean.value, (list, tuple)) else 1
    if len(counts) > 1:
        headline = f'images with {listed(counts)} channels meet in one batch'
    elif means not in (1, counts[0]) and (
        crash.stage is Stage.BATCH or context.is_in('data_preprocessor')
    ):
        headline = (
            f'an image has {plural(counts[0], "channel")}, but mean has {plural(means, "entry")}'
        )
    elif crash.channels and context.is_in('backbone') and crash.channels[1] in (counts[0], means):
        takes, gets = crash.channels
        headline = f'the images have {plural(gets, "channel")}, but the backbone takes {takes}'
    else:
        return None
    backbone = context.root['model']['backbone']
    readers = [step.setting('color_type', 'color') for step in context.steps('LoadImageFromFile')]
    return Explanation(
        headline,
        [
            *readers,
            backbone.setting('in_channels', 3)
            if backbone['in_channels'] or crash.channels
            else None,
            *_written(context.preprocessor, 'mean', 'std'),
        ],
        "color_type='color' gives three channels, and 'unchanged' gives every band of the file. "
        'in_channels, mean and std all have to suit that number.',
    )


def _sizes_in_a_batch(context: CrashContext) -> Explanation | None:
    in_batching = context.crash.stage is Stage.BATCH or context.is_in('data_preprocessor')
    if not in_batching or len(context.sizes()) < 2 or 'size' not in context.crash.error:
        return None
    advice = 'Evaluate with batch_size=1, or resize every image to one size.'
    if context.crash.split == 'train':
        advice = (
            'The preprocessor pads up to its size, and never crops. Add RandomCrop, or Resize with '
            'keep_ratio=False; or give the preprocessor size=None and a size_divisor.'
        )
    return Explanation(
        f'{context.crash.split}: images of {listed(context.sizes())} '
        'cannot be stacked into one batch',
        [
            *_written(context.preprocessor, 'size', 'size_divisor'),
            context.loader.setting('batch_size', 1),
        ],
        advice,
    )


def _batch_of_one(context: CrashContext) -> Explanation | None:
    if 'more than 1 value per channel' not in context.crash.error:
        return None
    is_last = context.loader.get('batch_size', 1) > 1
    batcher = context.loader['batch_sampler'] or context.loader
    synchronised = any(node.type_name == 'SyncBN' for node in context.root['model'].walk())
    return Explanation(
        f'{"the last batch of an epoch" if is_last else "a batch"} has one sample, and a batch '
        'normalisation after global pooling needs two',
        [
            context.loader.setting('batch_size', 1),
            batcher.setting('drop_last', False) if is_last else None,
        ],
        None if is_last else 'Use a batch_size of 2 or more.',
        excuse='With SyncBN on several GPUs, this is not a fault.' if synchronised else None,
    )


def _labels_that_are_not_loaded(context: CrashContext) -> Explanation | None:
    match = _MISSING.search(context.crash.error)
    field = match and next(filter(None, match.groups()))
    if not field or not context.part:
        return None
    if field in _META_KEYS:
        packers = context.steps('PackDetInputs', 'PackSegInputs')
        return Explanation(
            f'{named(context.part)} needs the {field} of each sample, and the pipeline gives none',
            [setting for step in packers for setting in _written(step, 'meta_keys')],
            'It has to be among the meta_keys. A scale_factor comes from Resize.',
        )
    if field not in _LABEL_FIELDS or (
        field in ('masks', 'bboxes') and context.crash.split != 'train'
    ):
        return None
    what, advice = _LABEL_FIELDS[field]
    if field == 'gt_sem_seg' and context.root['model']['decode_head']:
        what, advice = 'a mask', 'The pipeline needs LoadAnnotations.'
    return Explanation(
        f'{named(context.part)} needs {what} ({field}), which the pipeline does not load',
        [step.here() for step in context.steps('LoadAnnotations')]
        or [context.loader['dataset'].here()],
        advice,
    )


def _mixing_without_its_wrapper(context: CrashContext) -> Explanation | None:
    if not context.crash.mixes_samples or not context.part:
        return None
    return Explanation(
        f'{named(context.part)} mixes several samples, which only MultiImageMixDataset hands to it',
        advice="Wrap the dataset in dict(type='MultiImageMixDataset'), and move this step and "
        "those after it into the wrapper's pipeline.",
    )


def _mask_without_a_class(context: CrashContext) -> Explanation | None:
    samples, crash = context.crash.samples, context.crash
    if not context.is_in('loss_decode') or not re.search(
        r'numel\(\) == 0|no identity', crash.error
    ):
        return None
    assert context.part
    return Explanation(
        f'{named(context.part)} fails on a batch in which every pixel is ignored, such as '
        f'{listed((sample.mask_path or sample.path for sample in samples), 2)}',
        [context.loader.setting('batch_size', 1)],
        'Leave out the masks that have only void, or use two output channels.',
    )


def _uneven_labels(context: CrashContext) -> Explanation | None:
    if not context.crash.uneven or not context.part:
        return None
    return Explanation(
        f'{named(context.part)} leaves {context.crash.uneven}, so a later step fails',
        advice='Each object needs all its labels. Use a step that handles every kind of them.',
    )


def _switch_on_a_wrapper(context: CrashContext) -> Explanation | None:
    crash, dataset = context.crash, context.loader['dataset']
    if not crash.after_hook or not dataset['dataset'] or crash.stage not in _STAGES_OF_THE_DATA:
        return None
    if not place_at(context.root, crash.after_hook)['switch_pipeline']:
        return None
    return Explanation(
        f'the wrapper {dataset.type_name} no longer gives usable samples',
        [dataset.setting('type')],
        "The hook replaces the wrapper's steps, and not those of the dataset inside it.",
    )


def _label_refused(context: CrashContext) -> Explanation | None:
    if context.crash.label is None:
        return None
    return Explanation(
        f'a training step fails as soon as its batch has the label {context.crash.label}',
        advice='The same batch passes with other labels.',
    )


# The most specific cause first; the first that fits is reported.
CAUSES: Sequence[Callable[[CrashContext], Explanation | None]] = (
    _label_refused,
    _uneven_labels,
    _switch_on_a_wrapper,
    _mixing_without_its_wrapper,
    _labels_that_are_not_loaded,
    _bands,
    _sizes_in_a_batch,
    _batch_of_one,
    _mask_without_a_class,
)
