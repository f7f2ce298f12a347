"""The class names that a dataset ends up with."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Mapping, Sequence

from mmlabelcheck.core.classes import ClassList, MisplacedNames, Palette
from mmlabelcheck.core.setting import UNSET, Setting
from mmlabelcheck.hosts.openmmlab.code.classes import accepts, definer, is_stock, lineage, overrides
from mmlabelcheck.hosts.openmmlab.data.datasets import Leaf

if TYPE_CHECKING:
    from mmengine.dataset import BaseDataset


def class_list(leaf: Leaf, built: BaseDataset, required: bool) -> ClassList:
    metainfo, builtin = leaf.node['metainfo'], getattr(leaf.cls, 'METAINFO', None) or {}
    effective = getattr(built, '_metainfo', None) or getattr(leaf.sketch, '_metainfo', None)
    if effective is None:
        given = metainfo.value if isinstance(metainfo.value, dict) else {}
        effective = {**builtin, **given}
    if 'HRSCDataset' in lineage(leaf.cls) and not leaf.attribute('classwise'):
        effective = dict(classes=('ship',))  # it replaces its names while it loads
    value = effective.get('classes')
    names = _names(value)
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
        misplaced=_misplaced(leaf, names),
        required=required,
        superset=_names(builtin.get('classes')) if closed else None,
        palette=Palette(
            metainfo['palette'].here(palette, leaf.node.type_name),
            accepted=_palette_fits(leaf, names, palette, builtin),
        ),
        things=_names(effective.get('thing_classes')),
        stuff=_names(effective.get('stuff_classes')),
    )


def _names(value: object) -> tuple[str, ...] | None:
    if isinstance(value, str):
        return (value,)
    if not hasattr(value, '__iter__'):
        return None
    return tuple(str(name) if isinstance(name, (list, dict, set)) else name for name in value)


def _palette_fits(
    leaf: Leaf, names: tuple[str, ...] | None, palette: object, builtin: Mapping[str, Sequence[str]]
) -> bool:
    if not names or not isinstance(palette, (list, tuple)) or len(palette) in (0, len(names)):
        return True
    if not leaf.is_segmentation:
        return len(palette) > len(names)
    # A subset picks its colours from the full palette.
    every = list(builtin.get('classes') or ())
    subset = every != list(names) and set(names) <= set(every)
    return subset and len(palette) > max(map(every.index, names))


def _misplaced(leaf: Leaf, names: tuple[str, ...] | None) -> MisplacedNames | None:
    node = leaf.node
    if node['classes'] and not accepts(leaf.cls, 'classes'):
        return MisplacedNames(node['classes'].here(), stops_the_build=True)
    for wrapper in leaf.wrappers:
        if wrapper['metainfo'] and not accepts(wrapper.resolve('DATASETS'), 'metainfo'):
            return MisplacedNames(
                wrapper['metainfo'].here(), stops_the_build=True, neighbours=paths_on_wrappers(leaf)
            )
    if node['metainfo']['classes'].value is UNSET and overrides(leaf.cls, 'CLASSES') and not names:
        origin = f'class attribute of {node.type_name}'
        setting = Setting('CLASSES', leaf.cls.CLASSES, origin=origin, editable=False)
        return MisplacedNames(setting, stops_the_build=False)
    for key in node.get('metainfo') or ():
        spelled = key != 'classes' and str(key).lower() == 'classes'
        if spelled and _names(node['metainfo'].get(key)) != names:
            own, lower = node['metainfo'][key].here(), node['metainfo']['classes'].here()
            # Next to a lower-case list of the same file, it is only a leftover.
            if lower.default or (own.file != lower.file and lower.file):
                return MisplacedNames(own, stops_the_build=False)
    return None


def paths_on_wrappers(leaf: Leaf) -> tuple[Setting, ...]:
    """Paths that were meant for the dataset, on a wrapper that does not take them."""
    return tuple(
        wrapper[name].here()
        for wrapper in leaf.wrappers
        for name in ('data_root', 'ann_file', 'data_prefix')
        if wrapper[name] and not accepts(wrapper.resolve('DATASETS'), name)
    )
