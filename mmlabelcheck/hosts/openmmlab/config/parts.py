"""The dicts of a config that the hosts build, each with its class and what that takes."""

from __future__ import annotations

import inspect
import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Iterator, Sequence

from mmlabelcheck.core.sources import Split
from mmlabelcheck.hosts.openmmlab.code.classes import is_stock, overrides
from mmlabelcheck.hosts.openmmlab.code.signatures import Signature, read_signature
from mmlabelcheck.hosts.openmmlab.config.node import Node
from mmlabelcheck.hosts.openmmlab.runtime.environment import require

# Inside a model, the name of a key tells the registry. Other typed dicts are left alone, since
# their owners give `type` a meaning of their own, as in nms=dict(type='nms').
_REGISTRY_BY_NAME = {
    'MODELS': re.compile(
        r'backbone|neck|data_preprocessor|batch_augments|head_module|detector'
        r'|\w+_head|\w*roi_extractor|loss(_\w+)?'
    ),
    'TASK_UTILS': re.compile(r'\w+_generator|\w+_coder|\w*assigner|match_costs|sampler'),
}
_LAYERS = ('norm_cfg', 'act_cfg', 'conv_cfg')  # Their owners add the arguments.
_WRAPPERS_OF_STEPS = ('RandomChoice', 'RandomApply', 'TestTimeAug', 'Compose', 'RandomOrder')
_OF_THE_RUNNER = ('num_batch_per_epoch', 'disable_subprocess_warning')  # in a data loader's dict


@dataclass(frozen=True)
class Part:
    """A dict from which one object is built."""

    node: Node
    registry: str  # It is empty for a data loader.
    supplied: Sequence[str] | None = ()  # The host adds these. With None, it may add any.
    taken_out: Sequence[str] = ()  # The host takes these out before it builds.
    default_type: str = ''
    holder: Part | None = None
    is_always_built: bool = True

    @property
    def name(self) -> str:
        """The name of its class, as a message gives it."""
        return self.node.type_name or self.default_type

    @cached_property
    def cls(self) -> Any:
        if not self.registry:
            return require('torch.utils.data').DataLoader
        typed = replace(self.node, value={'type': self.default_type, **self.node.value})
        return typed.resolve(self.registry) if typed.get('type') else None

    @cached_property
    def signature(self) -> Signature:
        names, required, takes_any = read_signature(
            getattr(self.cls, 'load_class', lambda: self.cls)()
        )
        if not self.registry:
            required = [*required, 'sampler']
        if self.cls is require('mmengine.hooks').CheckpointHook:  # It hands on its other keywords.
            saving = inspect.signature(require('mmengine.runner').Runner.save_checkpoint)
            names, takes_any = [*names, *saving.parameters], False
        if self.supplied is None:
            return Signature(names)
        own = [name for name in names if name not in self.supplied]
        return Signature([*own, *self.taken_out], [n for n in required if n in own], takes_any)

    @property
    def is_built_by_own_code(self) -> bool:
        """Return True if a class of the user's holds it, and so may change it first."""
        holder = self.holder
        if holder is None:
            return False
        is_own = not is_stock(holder.cls) or overrides(holder.cls, '__init__')
        return (is_own and bool(holder.registry)) or holder.is_built_by_own_code


def list_parts(root: Node, splits: Sequence[Split], of_the_model: bool = True) -> Iterator[Part]:
    """Yield the parts that these splits need. Without ``of_the_model``, only their data."""
    for split in splits:
        for loader in _if_dict(root[f'{split}_dataloader']):
            yield from _list_loader(loader)
        yield from _list_evaluator(root[f'{split}_evaluator'])
    if not of_the_model:
        return
    for name in ('model', 'data_preprocessor'):
        for node in _if_dict(root[name]):
            yield from _list_model(Part(node, 'MODELS'))
    for split in splits:
        yield from (_make_loop(node, split) for node in _if_dict(root[f'{split}_cfg']))
    if 'train' in splits:
        yield from _list_optimiser(root)
    defaults = root['default_hooks']
    named = [defaults[name] for node in _if_dict(defaults) for name in node.value]
    for hooks in (*named, root['custom_hooks']):
        yield from (Part(hook, 'HOOKS', taken_out=['priority']) for hook in hooks.each())


def _if_dict(node: Node) -> list[Node]:
    return [node] if isinstance(node.value, dict) else []


def _list_loader(node: Node) -> Iterator[Part]:
    if node['type']:  # MMEngine's own loaders have none.
        return
    loader = Part(node, '', taken_out=_OF_THE_RUNNER, default_type='DataLoader')
    yield loader
    for sampler in _if_dict(node['sampler']):
        yield Part(sampler, 'DATA_SAMPLERS', ['dataset'], holder=loader)
    for sampler in _if_dict(node['batch_sampler']):
        yield Part(sampler, 'DATA_SAMPLERS', ['sampler', 'batch_size'], ['batch_size'], '', loader)
    for dataset in _if_dict(node['dataset']):
        yield from _list_dataset(Part(dataset, 'DATASETS', holder=loader))


def _list_dataset(dataset: Part) -> Iterator[Part]:
    yield dataset
    for name in ('dataset', 'datasets'):
        if name in dataset.signature.names:
            for inner in dataset.node[name].each():
                yield from _list_dataset(Part(inner, 'DATASETS', holder=dataset))
    yield from _list_steps(dataset.node['pipeline'], dataset)


def _list_steps(steps: Node, holder: Part) -> Iterator[Part]:
    """A wrapper such as RandomChoice has lists of lists."""
    if isinstance(steps.value, (list, tuple)):
        for position in range(len(steps.value)):
            yield from _list_steps(steps[position], holder)
    elif isinstance(steps.value, dict):
        step = Part(steps, 'TRANSFORMS', holder=holder)
        yield step
        if step.name in _WRAPPERS_OF_STEPS:
            yield from _list_steps(steps['transforms'], step)


def _list_evaluator(node: Node) -> Iterator[Part]:
    holder = None
    if isinstance(node.value, dict) and node['metrics'] and not Part(node, 'METRICS').cls:
        holder, node = Part(node, 'EVALUATOR', default_type='Evaluator'), node['metrics']
        yield holder
    yield from (Part(metric, 'METRICS', holder=holder) for metric in node.each())


def _list_model(part: Part) -> Iterator[Part]:
    yield part
    yield from _list_inside(part.node, part, part.is_always_built)


def _list_inside(node: Node, holder: Part, is_built: bool) -> Iterator[Part]:
    for name in (name for name in node.value if isinstance(name, str)):
        kinds = (kind for kind, names in _REGISTRY_BY_NAME.items() if names.fullmatch(name))
        registry = next(kinds, None)
        # A head need not look at a train_cfg that it has inherited, or at any other spare key.
        is_taken = is_built and node is holder.node and name in holder.signature.names
        for inner in node[name].each():
            if registry:
                yield from _list_model(Part(inner, registry, (), (), '', holder, is_taken))
            elif name in _LAYERS:
                yield Part(inner, 'MODELS', None, holder=holder, is_always_built=False)
            elif not inner['type']:
                yield from _list_inside(inner, holder, is_built=False)


def _make_loop(node: Node, split: Split) -> Part:
    supplied = ['runner', 'dataloader', 'evaluator']
    if split != 'train':
        return Part(node, 'LOOPS', supplied, default_type=f'{split.capitalize()}Loop')
    if node['type'] or not node['by_epoch']:
        return Part(node, 'LOOPS', supplied)
    kind = 'EpochBasedTrainLoop' if node.get('by_epoch') else 'IterBasedTrainLoop'
    return Part(node, 'LOOPS', supplied, ['by_epoch'], kind)


def _list_optimiser(root: Node) -> Iterator[Part]:
    for node in _if_dict(root['optim_wrapper']):
        is_usual = not node['constructor']  # Another one may read the dict in any way.
        taken_out = ['constructor', 'paramwise_cfg']
        wrapper = Part(node, 'OPTIM_WRAPPERS', (), taken_out, 'OptimWrapper', None, is_usual)
        yield wrapper
        for optimiser in _if_dict(node['optimizer']):
            yield Part(optimiser, 'OPTIMIZERS', ['params', 'model'], (), '', wrapper, is_usual)
    taken_out = ['convert_to_iter_based', 'epoch_length']
    for node in root['param_scheduler'].each():
        # A dict without a type may name the schedulers of several optimisers.
        is_one = bool(node['type']) or node.key != 'param_scheduler'
        yield Part(node, 'PARAM_SCHEDULERS', ['optimizer'], taken_out, is_always_built=is_one)
