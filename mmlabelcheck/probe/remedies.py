"""Changes that cure a known kind of crash, each with the reason why.

An experiment tries them first, so a remedy is named only after it has worked.
"""

from __future__ import annotations

from typing import Iterator

from mmlabelcheck.core.misfits import Cure
from mmlabelcheck.core.observations import Crash, Stage
from mmlabelcheck.core.place import find_preprocessor
from mmlabelcheck.core.setting import Patch
from mmlabelcheck.hosts.openmmlab.code.classes import accepts
from mmlabelcheck.hosts.openmmlab.config.evaluators import pack_instances
from mmlabelcheck.hosts.openmmlab.config.node import Node
from mmlabelcheck.hosts.openmmlab.data.datasets import leaves_of_split

_LARGEST_STRIDE = 32


def list_remedies(crash: Crash, root: Node) -> Iterator[Cure]:
    for find in _REMEDIES:
        yield from find(crash, root)


def _pack_instances(crash: Crash, root: Node) -> Iterator[Cure]:
    if 'when `ann_file` is not provided' not in crash.error:
        return
    leaves = leaves_of_split(root, crash.split)
    if patch := pack_instances(leaves[0]):
        why = "Without an ann_file, CocoMetric takes the true boxes from each sample's 'instances'."
        yield Cure(patch, why=why)


def _drop_last_batch(crash: Crash, root: Node) -> Iterator[Cure]:
    loader = root[f'{crash.split}_dataloader']
    if crash.split == 'train' and len(crash.samples) == 1 < loader.get('batch_size', 1):
        why = 'It leaves out the last batch of each epoch, which is too small.'
        yield Cure({(loader['batch_sampler'] or loader)['drop_last'].key: True}, why=why)


def _enlarge_batch(crash: Crash, root: Node) -> Iterator[Cure]:
    loader = root[f'{crash.split}_dataloader']
    if 'value per channel' in crash.error and loader.get('batch_size', 1) == 1:
        yield Cure({loader['batch_size'].key: 2})


def _decode_boxes(crash: Crash, root: Node) -> Iterator[Cure]:
    if crash.bad_result and 'offsets' in crash.error and len(crash.keys) > 1:
        why = 'An IoU loss compares boxes, so the head has to decode its offsets first.'
        yield Cure({f'{crash.keys[-2]}.reg_decoded_bbox': True}, why=why)


def _close_gaps(crash: Crash, root: Node) -> Iterator[Cure]:
    window = root['model']['test_cfg']
    pairs = [window.get(name) for name in ('stride', 'crop_size')]
    if crash.stage is not Stage.PREDICTION or not all(isinstance(p, (list, tuple)) for p in pairs):
        return
    if any(stride > side for stride, side in zip(*pairs)):
        why = 'The stride is larger than the window, so the windows leave gaps between them.'
        yield Cure({window['stride'].key: tuple(2 * side // 3 for side in pairs[1])}, why=why)


def _keep_one_channel(crash: Crash, root: Node) -> Iterator[Cure]:
    node = find_preprocessor(root)
    lists = {name: node.get(name) for name in ('mean', 'std')}
    is_grey = bool(crash.samples) and all(one.shape[:1] == (1,) for one in crash.samples)
    if is_grey and all(isinstance(one, (list, tuple)) and len(one) == 3 for one in lists.values()):
        patch: Patch = {node[name].key: [round(sum(one) / 3, 3)] for name, one in lists.items()}
        patch.update({node[name].key: False for name in ('bgr_to_rgb',) if node.get(name)})
        why = 'The images have one channel, and the 3 values of mean and std spread it to three.'
        yield Cure(patch, why=why)


def _pad_images(crash: Crash, root: Node) -> Iterator[Cure]:
    """The two hosts have different keys for this."""
    node = find_preprocessor(root)
    sides = [side for sample in crash.samples for side in sample.shape[1:]]
    if crash.stage not in (Stage.TRAINING, Stage.PREDICTION) or not sides or crash.bad_result:
        return
    cls = node.resolve('MODELS')
    in_evaluation = crash.split != 'train' and accepts(cls, 'test_cfg')
    window = root['model']['test_cfg']['crop_size']
    if in_evaluation and isinstance(window.value, (list, tuple)) and min(sides) < max(window.value):
        why = 'The image is smaller than the sliding window, and this network takes only one size.'
        yield Cure({node['test_cfg'].key: dict(size=tuple(window.value))}, why=why)
    if any(side % _LARGEST_STRIDE for side in sides):
        why = "The sides of an image have to be a multiple of the network's stride."
        if in_evaluation:
            yield Cure({node['test_cfg'].key: dict(size_divisor=_LARGEST_STRIDE)}, why=why)
        elif crash.split == 'train' and accepts(cls, 'size') and node['size']:
            size = tuple(side + -side % _LARGEST_STRIDE for side in node.get('size'))
            yield Cure({node['size'].key: size}, why=why)
        elif accepts(cls, 'pad_size_divisor'):
            yield Cure({node['pad_size_divisor'].key: _LARGEST_STRIDE}, why=why)


_REMEDIES = (
    _pack_instances,
    _drop_last_batch,
    _enlarge_batch,
    _decode_boxes,
    _close_gaps,
    _keep_one_channel,
    _pad_images,
)
