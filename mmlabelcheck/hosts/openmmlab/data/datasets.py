"""The config of a dataset without its wrappers, and what its constructor makes of it."""

from __future__ import annotations

import math
import os
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Callable, Iterable, Iterator
from weakref import WeakSet

from mmlabelcheck.core.errors import describe
from mmlabelcheck.core.keys import is_within
from mmlabelcheck.core.observations import Stage
from mmlabelcheck.core.paths import similar_paths
from mmlabelcheck.core.setting import Setting
from mmlabelcheck.core.sources import BuildFailure, Split
from mmlabelcheck.hosts.openmmlab.code.classes import (
    accepts,
    definer,
    derives_from_package,
    is_stock,
    overrides,
    package_of,
)
from mmlabelcheck.hosts.openmmlab.code.mentions import constructors_mention
from mmlabelcheck.hosts.openmmlab.config.loading import make_config_dict
from mmlabelcheck.hosts.openmmlab.config.node import Node
from mmlabelcheck.hosts.openmmlab.runtime.intrusions import skip_forced_collections
from mmlabelcheck.sandbox.refusals import Abandoned
from mmlabelcheck.sandbox.trials import as_trial

if TYPE_CHECKING:
    from mmengine.dataset import BaseDataset

LISTING_METHODS = ('load_data_list', 'parse_data_info', 'filter_data', 'full_init', 'get_data_info')
MAPPING_NAMES = ('label_map', 'reduce_zero_label')  # A dataset writes these into each entry.
_MEANING_ONLY = ('metainfo', 'reduce_zero_label', 'ignore_index')
CHILDREN = ('_dataset', 'datasets', 'dataset')  # A built wrapper keeps its datasets in one of them.
# Classes that look stock, and whose entries were seen to carry another mapping than they declare.
_seen_to_differ: WeakSet[type] = WeakSet()


@dataclass(frozen=True)
class Leaf:
    """The config of a dataset that reads files, with the wrappers around it."""

    node: Node
    split: Split
    wrappers: tuple[Node, ...]  # innermost first
    live: Any = None  # the dataset, as the job or the user's own code has built it
    lists_masks: bool | None = None  # None until its entries have been seen

    @cached_property
    def cls(self) -> Any:
        return self.node.must_resolve('DATASETS')

    @cached_property
    def is_segmentation(self) -> bool:
        if derives_from_package(self.cls, 'mmdet'):
            return False
        if derives_from_package(self.cls, 'mmseg'):
            return True
        if self.lists_masks is not None:
            return self.lists_masks
        return self.node.scope == 'mmseg' or bool(self.node['data_prefix']['seg_map_path'])

    @property
    def pipelines(self) -> list[Node]:
        return [node['pipeline'] for node in (self.node, *self.wrappers) if node['pipeline']]

    @property
    def custom_wrappers(self) -> list[str]:
        return [w.type_name for w in self.wrappers if not is_stock(w.must_resolve('DATASETS'))]

    @property
    def has_own_constructor(self) -> bool:
        return overrides(self.cls, '__init__')

    @property
    def own_loading(self) -> bool:
        return overrides(self.cls, '__getitem__', 'prepare_data')

    @property
    def edits_pipeline(self) -> bool:
        """Whether its constructor adds or removes steps."""
        if not self.has_own_constructor or (self.custom_wrappers and self.live is not None):
            return False
        steps = getattr(getattr(self.sketch, 'pipeline', None), 'transforms', None)
        given = self.node.get('pipeline') if self.already_built is not None else ()
        return isinstance(steps, list) and len(steps) != len(given or ())

    @property
    def lists_as_stock(self) -> bool:
        """Whether its samples are sure to carry the mapping that its attributes show."""
        own = overrides(self.cls, '__init__', *LISTING_METHODS) or self.own_loading
        own = own or self.cls in _seen_to_differ
        return self.is_segmentation and not own and not self.custom_wrappers

    def arguments(self, **extra: object) -> dict[str, Any]:
        arguments = self.node.arguments()
        if 'pipeline' in arguments:
            arguments['pipeline'] = []
        arguments.update({k: v for k, v in extra.items() if accepts(self.cls, k)})
        return dict(make_config_dict(arguments))

    @property
    def already_built(self) -> BaseDataset | None:
        """The user's constructor may unpack data, so it does not run again where it has run."""
        provenance, outermost = self.node.provenance, self.node.key
        if self.custom_wrappers:
            outermost = self.wrappers[-1].key
        elif is_stock(self.cls):
            return None
        if any(is_within(k, outermost) or is_within(outermost, k) for k in provenance.patched):
            return self.live
        return provenance.built.get(self.node.key, self.live)

    @cached_property
    def _sketch(self) -> tuple[BaseDataset | None, Exception | None]:
        if self.already_built is not None:
            return self.already_built, None
        # Many classes assert that their folders exist, but only after they have set what we need.
        if not accepts(self.cls, 'lazy_init'):
            return None, None
        dataset = self.cls.__new__(self.cls)
        return dataset, try_constructor(self.cls, dataset.__init__, self.arguments(lazy_init=True))

    @property
    def sketch(self) -> BaseDataset | None:
        """The dataset as far as its constructor gets without reading data."""
        return self._sketch[0]

    def constructor_error(self, with_data: bool) -> Exception | None:
        """Without data, only an argument that the class does not take is sure to fail."""
        error = self._sketch[1]
        text = str(error)
        refused = (
            isinstance(error, TypeError) and 'keyword argument' in text and 'lazy_init' not in text
        )
        return error if with_data or refused else None

    def failure(self, build_error: Exception | None) -> BuildFailure | None:
        error = build_error or self.constructor_error(with_data=False)
        if error is None:
            return None
        cause, root = describe(error), self.node.get('data_root')
        if self.constructor_error(with_data=False):
            return BuildFailure(cause, of_arguments=True)
        if moved := self._moved():
            return BuildFailure(
                cause, hint='{} is missing, but {} exists.'.format(*moved), moved=moved
            )
        if root and str(root) in cause:
            return BuildFailure(cause, hint='ann_file and data_prefix are joined to data_root.')
        return BuildFailure(cause)

    def _moved(self) -> tuple[str, str] | None:
        """The list of samples or the image folder, and the path where it really is."""
        prefix = self.attribute('data_prefix')
        folder = prefix.get('img_path') if isinstance(prefix, dict) else None
        for path in (self.attribute('ann_file'), folder):
            if path and isinstance(path, str) and not os.path.exists(path):
                instead = next(filter(os.path.exists, similar_paths(path)), None)
                return (path, instead) if instead else None
        return None

    @property
    def repeats(self) -> int:
        times = [w.get('times') for w in self.wrappers if w.type_name == 'RepeatDataset']
        return math.prod(count for count in times if type(count) is int and count > 0)

    def attribute(self, name: str, fallback: object = None) -> Any:
        return getattr(self.sketch, name, self.node.get(name, fallback))

    def setting(self, name: str, fallback: object) -> Setting:
        """An argument's value in effect, which a subclass may default or hard-wire."""
        value, node = self.attribute(name, fallback), self.node[name]
        setting = node.here(value, self.node.type_name)
        if setting.value == value and (not setting.default or self._takes(name, value)):
            return setting
        origin = f'hard-wired in the class {self.node.type_name}; change it there'
        return Setting(
            node.key, value, setting.file, setting.line, origin, default=True, editable=False
        )

    def _takes(self, name: str, value: object) -> bool:
        """Return False if the constructor refuses this argument, because it sets it itself."""
        is_of_the_job = self.node.key in self.node.provenance.built
        if self.sketch is None or is_of_the_job or self.custom_wrappers:
            return accepts(self.cls, name)
        if self.live is not None and not constructors_mention(self.cls, name):
            return accepts(self.cls, name)
        arguments = {**self.arguments(lazy_init=True), name: value}
        error = try_constructor(self.cls, self.cls, arguments)
        return not (isinstance(error, TypeError) and name in str(error))

    def compare_first_entry(self, dataset: BaseDataset) -> None:
        """Not every edit of a clone can be told from its code. What the entries say then wins."""
        if self.lists_as_stock and len(dataset):
            entry = dataset.get_data_info(0)
            if any((entry.get(n) or None) != (self.attribute(n) or None) for n in MAPPING_NAMES):
                _seen_to_differ.add(self.cls)

    def identity(self) -> str:
        """Equal for leaves that list the same samples."""
        left_out: tuple[str, ...] = _MEANING_ONLY if self.lists_as_stock else ()
        left_out += () if self.has_own_constructor else ('pipeline',)
        nodes = [self.node, *(self.wrappers if self.custom_wrappers else ())]
        left_out += ('dataset', 'datasets') if self.custom_wrappers else ()
        return repr([{k: v for k, v in n.value.items() if k not in left_out} for n in nodes])


def try_constructor(
    cls: type, construct: Callable[..., object], arguments: dict[str, Any]
) -> Exception | None:
    """Run a dataset's constructor as a trial, and return its error. It may raise Abandoned."""
    try:
        with as_trial(f'the dataset {cls.__name__}', Stage.DATASET), skip_forced_collections():
            construct(**arguments)
    except Abandoned:
        raise
    except Exception as error:
        return error
    return None


def inner_datasets(node: Node) -> list[Node]:
    inner = node['datasets'].each() or node['dataset'].each()
    cls = node.resolve('DATASETS') if inner else None
    # A plain dataset in the place of an inherited wrapper keeps the wrapper's keys.
    is_plain = is_stock(cls) and not accepts(cls, 'dataset') and not accepts(cls, 'datasets')
    return [] if is_plain else inner


def leaves_of(node: Node, split: Split, wrappers: tuple[Node, ...] = ()) -> Iterator[Leaf]:
    inner = inner_datasets(node)
    if not inner and 'type' in node.value:
        yield Leaf(node, split, wrappers)
    for child in inner:
        yield from leaves_of(child, split, (node, *wrappers))


def leaves_of_split(root: Node, split: Split) -> list[Leaf]:
    tops = [
        top for loader in root[f'{split}_dataloader'].each() for top in loader['dataset'].each()
    ]
    return [leaf for top in tops for leaf in leaves_of(top, split)]


def live_children(dataset: BaseDataset) -> list[BaseDataset]:
    """The datasets that a built wrapper holds."""
    for name in CHILDREN:
        inner = vars(dataset).get(name)
        children = list(inner) if isinstance(inner, (list, tuple)) else [inner]
        if children and all(hasattr(child, 'get_data_info') for child in children):
            return children
    return []


def live_leaves(dataset: BaseDataset) -> list[BaseDataset]:
    return [leaf for child in live_children(dataset) for leaf in live_leaves(child)] or [dataset]


def data_infos(
    dataset: BaseDataset, positions: Iterable[int] | None = None
) -> Iterator[dict[str, Any]]:
    """Every sample's description, or that of some. They are not to be changed."""
    if positions is not None:
        return map(dataset.get_data_info, positions)
    plain = package_of(definer(type(dataset), 'get_data_info')) == 'mmengine'
    if plain and not dataset.serialize_data:
        return iter(dataset.data_list)  # get_data_info would deep-copy each one
    return (dataset.get_data_info(index) for index in range(len(dataset)))


def places(leaf: Leaf, *names: str) -> tuple[Setting, ...]:
    nodes = [leaf.node['data_root'], leaf.node['ann_file']]
    nodes += [leaf.node['data_prefix'][name] for name in names]
    return tuple(node.here() for node in nodes if node and node.value != '')
