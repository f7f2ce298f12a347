"""Take the wrappers off a dataset config, and build the dataset without its pipeline."""

from __future__ import annotations

import os
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Iterator

from mmlabelcheck.hosts.openmmlab.config.loading import as_tree
from mmlabelcheck.hosts.openmmlab.config.node import (
    Node,
    accepts,
    definer,
    derives_from_package,
    is_stock,
    overrides,
    package_of,
)
from mmlabelcheck.hosts.openmmlab.runtime.environment import require
from mmlabelcheck.model.errors import describe
from mmlabelcheck.model.keys import lookup
from mmlabelcheck.model.setup import UNSET, ClassList, Patch, Setting

LISTING_METHODS = ('load_data_list', 'parse_data_info', 'filter_data', 'full_init', 'get_data_info')
_MEANING_ONLY = ('metainfo', 'reduce_zero_label', 'ignore_index')


@dataclass(frozen=True)
class Leaf:
    node: Node
    split: str
    wrappers: tuple[Node, ...]  # innermost first

    @cached_property
    def cls(self) -> Any:
        return self.node.must_resolve('DATASETS')

    @cached_property
    def is_segmentation(self) -> bool:
        if derives_from_package(self.cls, 'mmdet'):
            return False
        return derives_from_package(self.cls, 'mmseg') or self.node.scope == 'mmseg'

    @property
    def pipelines(self) -> list[Node]:
        return [node['pipeline'] for node in (self.node, *self.wrappers) if node['pipeline']]

    @property
    def custom_wrappers(self) -> list[str]:
        return [w.type_name for w in self.wrappers if not is_stock(w.must_resolve('DATASETS'))]

    @property
    def own_loading(self) -> bool:
        return overrides(self.cls, '__getitem__', 'prepare_data')

    def arguments(self, **extra: Any) -> dict[str, Any]:
        arguments = self.node.arguments()
        if 'pipeline' in arguments:
            arguments['pipeline'] = []
        arguments.update({k: v for k, v in extra.items() if accepts(self.cls, k)})
        return dict(require('mmengine.config').ConfigDict(as_tree(arguments)))

    @cached_property
    def _sketch(self) -> tuple[Any, Exception | None]:
        # Many classes assert that their folders exist, but only after they have set what we need.
        if not accepts(self.cls, 'lazy_init'):
            return None, None
        dataset = self.cls.__new__(self.cls)
        try:
            dataset.__init__(**self.arguments(lazy_init=True))
        except Exception as error:
            return dataset, error
        return dataset, None

    @property
    def sketch(self) -> Any:
        """The dataset as far as its constructor gets without reading data."""
        return self._sketch[0]

    def failure(self, with_data: bool) -> str | None:
        error = self._sketch[1]
        certain = isinstance(error, TypeError) and 'keyword argument' in str(error)
        certain = certain and 'lazy_init' not in str(error)
        return describe(error) if error and (with_data or certain) else None

    def attribute(self, name: str, fallback: Any = None) -> Any:
        return getattr(self.sketch, name, self.node.get(name, fallback))

    def setting(self, name: str, fallback: Any) -> Setting:
        """An argument's value in effect, which a subclass may default or hard-wire."""
        value, node = self.attribute(name, fallback), self.node[name]
        setting = node.here(value, self.node.type_name)
        if setting.value == value and (not setting.default or self._takes(name, value)):
            return setting
        origin = f'hard-wired in the class {self.node.type_name}; change it there'
        return Setting(node.key, value, setting.file, setting.line, origin, True, editable=False)

    def _takes(self, name: str, value: Any) -> bool:
        if self.sketch is None:
            return accepts(self.cls, name)
        try:
            self.cls(**{**self.arguments(lazy_init=True), name: value})
        except Exception as error:
            return not (isinstance(error, TypeError) and name in str(error))
        return True

    def identity(self) -> str:
        """Equal for leaves that list the same samples."""
        plain = self.is_segmentation and not (
            overrides(self.cls, *LISTING_METHODS) or self.own_loading
        )
        left_out = ('pipeline', *(_MEANING_ONLY if plain else ()))
        return repr({k: v for k, v in self.node.value.items() if k not in left_out})


def leaves(node: Node, split: str, wrappers: tuple[Node, ...] = ()) -> Iterator[Leaf]:
    inner = node['datasets'].each() or node['dataset'].each()
    if not inner and 'type' in node.value:
        yield Leaf(node, split, wrappers)
    for child in inner:
        yield from leaves(child, split, (node, *wrappers))


def live_leaves(dataset: Any) -> list[Any]:
    for name in ('_dataset', 'datasets', 'dataset'):
        inner = vars(dataset).get(name)
        children = inner if isinstance(inner, (list, tuple)) else [inner]
        if children and all(hasattr(child, 'get_data_info') for child in children):
            return [leaf for child in children for leaf in live_leaves(child)]
    return [dataset]


class Builder:
    """Builds each dataset once, however many patches are tried."""

    def __init__(self) -> None:
        self._built: dict[str, tuple[Any, Exception | None]] = {}
        self.derived: dict[str, Any] = {}  # listings, by the same identity

    def adopt(self, leaf: Leaf, dataset: Any) -> None:
        """Use the runner's dataset, unless looking at it would run code that may keep state."""
        stateless = not leaf.own_loading and not overrides(leaf.cls, 'get_data_info')
        if type(dataset) is leaf.cls and stateless:
            self._built[leaf.identity()] = dataset, None

    def has(self, leaf: Leaf) -> bool:
        return leaf.identity() in self._built

    def build(self, leaf: Leaf) -> tuple[Any, Exception | None]:
        identity = leaf.identity()
        if identity not in self._built:
            built = _build(leaf, leaf.arguments(serialize_data=False))
            if built[1] and not is_stock(leaf.cls):  # our changes to its arguments may be to blame
                built = _build(leaf, leaf.node.arguments())
            if built[1] and leaf.failure(with_data=True):
                return built  # it may depend on an argument outside the identity
            self._built[identity] = built
        return self._built[identity]


def _build(leaf: Leaf, arguments: dict[str, Any]) -> tuple[Any, Exception | None]:
    try:
        dataset = leaf.cls(**require('mmengine.config').ConfigDict(as_tree(arguments)))
        if hasattr(dataset, 'full_init'):
            dataset.full_init()
    except Exception as error:
        return None, error
    return dataset, None


def data_infos(dataset: Any) -> Iterator[dict[str, Any]]:
    """Every sample's description, not to be changed."""
    plain = package_of(definer(type(dataset), 'get_data_info')) == 'mmengine'
    if plain and not dataset.serialize_data:
        return iter(dataset.data_list)  # get_data_info would deep-copy each one
    return (dataset.get_data_info(index) for index in range(len(dataset)))


def concat_conflict(leaf: Leaf, others: list[Leaf]) -> tuple[str | None, Patch]:
    """Why MMEngine's ConcatDataset refuses this child, and the repair if it is harmless."""
    for wrapper in leaf.wrappers:
        strict = package_of(definer(wrapper.resolve('DATASETS'), '__init__')) == 'mmengine'
        if not (strict and wrapper['datasets']):
            continue
        first = next(o for o in others if wrapper.key in [node.key for node in o.wrappers])
        ours, theirs = (getattr(one.sketch, '_metainfo', None) for one in (leaf, first))
        excused = wrapper.get('ignore_keys') or ()
        for name in sorted({*ours, *theirs}) if ours and theirs else ():
            if name not in excused and repr(lookup(ours, name)) != repr(lookup(theirs, name)):
                cause = (
                    f'its metainfo differs from that of {first.node.key} in {name!r}. Make them '
                    f'equal, or list {name!r} in {wrapper.key}.ignore_keys'
                )
                harmless = name in ('reduce_zero_label', 'palette') and not isinstance(excused, str)
                return cause, {wrapper['ignore_keys'].key: [*excused, name]} if harmless else {}
    return None, {}


def class_list(leaf: Leaf, built: Any, required: bool) -> ClassList:
    metainfo, builtin = leaf.node['metainfo'], getattr(leaf.cls, 'METAINFO', None) or {}
    effective = getattr(built, '_metainfo', None) or getattr(leaf.sketch, '_metainfo', None)
    if effective is None:
        given = metainfo.value if isinstance(metainfo.value, dict) else {}
        effective = {**builtin, **given}
    value = effective.get('classes')
    names = _names(value)
    misplaced, crashes = _misplaced(leaf, names)
    closed = leaf.is_segmentation and hasattr(leaf.cls, 'get_label_map')
    closed = closed and not overrides(leaf.cls, 'get_label_map')
    palette = effective.get('palette')
    owner = leaf.node.type_name if names else ''
    return ClassList(
        setting=metainfo['classes'].here(value, owner),
        names=names,
        stock_default=(
            is_stock(definer(leaf.cls, 'METAINFO'))
            and metainfo['classes'].value is UNSET
            and names == _names(builtin.get('classes'))
        ),
        bare_string=isinstance(value, str) and not os.path.isfile(value),
        misplaced=misplaced,
        misplaced_with=tuple(
            wrapper[name].here()
            for wrapper in leaf.wrappers
            for name in ('data_root', 'ann_file', 'data_prefix')
            if wrapper[name] and not accepts(wrapper.resolve('DATASETS'), name)
        ),
        misplaced_crashes=crashes,
        required=required,
        superset=_names(builtin.get('classes')) if closed else None,
        palette=metainfo['palette'].here(palette, leaf.node.type_name),
        palette_fits=_palette_fits(leaf, names, palette, builtin),
        things=_names(effective.get('thing_classes')),
        stuff=_names(effective.get('stuff_classes')),
    )


def _names(value: Any) -> tuple[str, ...] | None:
    if isinstance(value, str):
        return (value,)
    if not hasattr(value, '__iter__'):
        return None
    return tuple(str(name) if isinstance(name, (list, dict, set)) else name for name in value)


def _palette_fits(leaf: Leaf, names: Any, palette: Any, builtin: dict[str, Any]) -> bool:
    if not names or not isinstance(palette, (list, tuple)) or len(palette) in (0, len(names)):
        return True
    if not leaf.is_segmentation:
        return len(palette) > len(names)
    # A subset picks its colours from the full palette.
    every = list(builtin.get('classes') or ())
    subset = every != list(names) and set(names) <= set(every)
    return subset and len(palette) > max(map(every.index, names))


def _misplaced(leaf: Leaf, names: tuple[str, ...] | None) -> tuple[Setting | None, bool]:
    """Class names at a place that is not read, and whether that place makes the build fail."""
    node = leaf.node
    if node['classes'] and not accepts(leaf.cls, 'classes'):
        return node['classes'].here(), True
    for wrapper in leaf.wrappers:
        if wrapper['metainfo'] and not accepts(wrapper.resolve('DATASETS'), 'metainfo'):
            return wrapper['metainfo'].here(), True
    if node['metainfo']['classes'].value is UNSET and overrides(leaf.cls, 'CLASSES') and not names:
        origin = f'class attribute of {node.type_name}'
        return Setting('CLASSES', leaf.cls.CLASSES, origin=origin, editable=False), False
    for key in node.get('metainfo') or ():
        spelled = key != 'classes' and str(key).lower() == 'classes'
        if spelled and _names(node['metainfo'].get(key)) != names:
            own, lower = node['metainfo'][key].here(), node['metainfo']['classes'].here()
            # Next to a lower-case list of the same file, it is only a leftover.
            if lower.default or (own.file != lower.file and lower.file):
                return own, False
    return None, False


def places(leaf: Leaf, *names: str) -> tuple[Setting, ...]:
    nodes = [leaf.node['data_root'], leaf.node['ann_file']]
    nodes += [leaf.node['data_prefix'][name] for name in names]
    return tuple(node.here() for node in nodes if node and node.value != '')
