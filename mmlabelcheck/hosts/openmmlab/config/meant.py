"""The nearest thing that exists: the name, the place or the value that the user may have meant."""

from __future__ import annotations

import inspect
import sys
from collections import Counter
from dataclasses import replace
from typing import Any, Iterable, Sequence

from mmlabelcheck.core.keys import Tree, is_within, lookup
from mmlabelcheck.core.likeness import list_alike, list_alike_classes
from mmlabelcheck.core.misfits import Cure
from mmlabelcheck.core.place import CROP_SIZES
from mmlabelcheck.core.setting import UNSET
from mmlabelcheck.core.sources import SPLITS
from mmlabelcheck.hosts.openmmlab.config import shipped
from mmlabelcheck.hosts.openmmlab.config.node import Node, list_registered
from mmlabelcheck.hosts.openmmlab.config.own_code import part_name
from mmlabelcheck.hosts.openmmlab.config.parts import Part

# The names of MMSegmentation 0.x, MMDetection 2.x and the other library, and those of today.
_RENAMED = {
    'flip_ratio': ('prob',),
    'img_scale': ('scale', 'scales'),
    'samples_per_gpu': ('batch_size',),
    'imgs_per_gpu': ('batch_size',),
    'workers_per_gpu': ('num_workers',),
    'grad_clip': ('clip_grad',),
    'learning_rate': ('lr',),
    'min_lr': ('eta_min',),
    'step': ('milestones',),
    'split': ('ann_file',),
    'metric': ('iou_metrics',),
    'to_rgb': ('bgr_to_rgb',),
    'size_divisor': ('pad_size_divisor',),
    'pad_size_divisor': ('size_divisor',),
    'pad_val': ('pad_value',),
    'pad_value': ('pad_val',),
}
IMAGE_SIZES = ('size', 'crop_size', 'img_size', 'image_size', 'input_size')
_MOST_TYPES = 3
_MOST_EXAMPLES = 4
_MOST_HELD = 2


def move(old: Node, new: Node, why: str) -> Cure:
    """Return the change that gives a value another key."""
    summary = f'rename {old.name} to {new.name}'
    if old.name == new.name:
        summary = f'move {old.name} to {new.key.rpartition(".")[0]}'
    return Cure({old.key: UNSET, new.key: old.value}, why=why, summary=summary)


def find_argument(part: Part, wrong: str) -> str | None:
    """Return the argument of which this is a misspelling or an old name.

    One that the dict has already counts too, since a base may have set it.
    """
    names = part.signature.names
    found = [name for name in _RENAMED.get(wrong, ()) if name in names]
    found += list_alike(str(wrong), names)
    return min(found, key=lambda name: name in part.node.value, default=None)


def find_longer_argument(part: Part, wrong: str) -> str | None:
    """Return the only argument that adds words to this name, as dropout_ratio does to dropout."""
    words = set(str(wrong).split('_'))
    found = [name for name in part.signature.names if words < set(name.split('_'))]
    return found[0] if len(found) == 1 else None


def find_related_type(part: Part, argument: str) -> str | None:
    """Return a type that takes this argument and extends the name, as RandomResize does."""
    related = [name for name in list_types_at(part.node) if part.name in name]
    return next((name for name in related if argument in retype(part, name).signature.names), None)


def retype(part: Part, type_name: str) -> Part:
    return replace(part, node=replace(part.node, value={**part.node.value, 'type': type_name}))


def list_neighbours_that_take(part: Part, name: str, parts: Iterable[Part]) -> list[Node]:
    """Return the dicts right above and below this one that lack an argument of this name."""
    above = [part.holder] if part.holder else []
    below = [one for one in parts if one.holder is part]
    parts = sorted([*above, *below], key=lambda one: name not in one.signature.required)
    takers = [one.node for one in parts if name in one.signature.names]
    plain = [part.node[key] for key in part.node.value if not part.node[key]['type']]
    takers += [
        one for one in plain if isinstance(one.value, dict) and name in list_usual_values(one)
    ]
    return [node for node in takers if name not in node.value]


def find_dataset_with(argument: Node, parts: Iterable[Part]) -> Node | None:
    """Return a dataset of the same split that has this argument too, with the same value."""
    split = argument.key.partition('_')[0]
    datasets = [part.node for part in parts if part.registry == 'DATASETS']
    own = [node for node in datasets if is_within(node.key, f'{split}_dataloader')]
    return next((node for node in own if node[argument.name].value == argument.value), None)


def find_one_level_deeper(node: Node, name: str) -> Node | None:
    """Return this key in a dict inside, unless shipped configs have it there too."""
    for inner in (node[key] for key, value in node.value.items() if isinstance(value, dict)):
        if name in inner.value and name not in list_usual_values(inner):
            return inner[name]
    return None


def list_usual_values(node: Node) -> dict[str, list[Any]]:
    """Return the keys that shipped configs give to a dict like this one, with their values."""
    name = shipped.name_alike(part_name(node.key))
    return shipped.find_usual_values(node.scope, node.type_name, '' if node.type_name else name)


def list_alike_types(part: Part) -> list[str]:
    given = part.node.get('type')
    known = [] if '.' in given else list_registered(part.registry, part.node.scope)
    return list_alike_classes(given, known)


def is_exported_function(part: Part) -> bool:
    package = sys.modules.get(f'{part.node.scope}.models')
    return inspect.isfunction(getattr(package, part.node.type_name, None))


def list_types_at(node: Node) -> list[str]:
    """Return the types that shipped configs have at such a place, the commonest first."""
    counts = Counter(one.type_name for one in _list_at(node))
    return [name for name, _ in counts.most_common()]


def _list_at(node: Node) -> list[shipped.ShippedDict]:
    name = shipped.name_alike(part_name(node.key))
    dicts = shipped.list_shipped_dicts(node.scope)
    return [one for one in dicts if one.name == name and one.type_name]


def list_fitting_types(part: Part) -> list[str]:
    """Return the types that shipped configs have at this place, and that take these arguments."""
    given = part.node.arguments()
    likeness: dict[str, list[int]] = {}
    for one in _list_at(part.node):
        equal = sum(one.values.get(name, UNSET) == value for name, value in given.items())
        differing_keys = len((given.keys() ^ one.values.keys()) - {'backend_args'})
        likeness.setdefault(one.type_name, []).append(equal - differing_keys)
    beside = part.holder.node['pipeline'].each() if part.holder else []
    unused = [name for name in likeness if name not in [step.type_name for step in beside]]
    fitting = [name for name in unused if _takes(part, name)]
    fitting.sort(key=lambda name: (max(likeness[name]), len(likeness[name])), reverse=True)
    return fitting[:_MOST_TYPES]


def _takes(part: Part, type_name: str) -> bool:
    typed = retype(part, type_name)
    names, required, takes_any = typed.signature
    given = part.node.arguments().keys()
    return bool(typed.cls) and given >= set(required) and (takes_any or given <= set(names))


def list_examples(root: Node, owner: Node, name: str) -> list[Any]:
    """Return values for an argument that is missing. Those that the job holds come first."""
    key = owner[name].key
    if name in ('max_epochs', 'max_iters'):  # No example says how long the user wants to train.
        by_epoch = name == 'max_epochs'
        phases = [one for one in root['param_scheduler'].each() if one['end']]
        ends = [one.get('end') for one in phases if one.get('by_epoch', True) == by_epoch]
        return ends[-1:]
    values = [lookup(root.value, twin) for twin in list_twins(key)]
    held = [node.get(name) for node in root.walk() if name in node.value]
    if name in ('num_classes', *CROP_SIZES):  # These hold for the whole job.
        values += held
    values += [lookup(tree, key) for tree in list_example_configs(root) if _has_type(tree, owner)]
    values += [*held[:1], *list_usual_values(owner).get(name, [])]
    return drop_repeats(one for one in values if one is not UNSET)[:_MOST_EXAMPLES]


def list_held_values(root: Node, place: Node) -> list[Any]:
    """Return what the job holds in the other splits, and for a size, that of its crops."""
    values = [lookup(root.value, twin) for twin in list_twins(place.key)]
    if place.name in IMAGE_SIZES:
        sizes = [node.get(name) for node in root.walk() for name in CROP_SIZES]
        pairs = [size for size in sizes if isinstance(size, (list, tuple)) and len(size) == 2]
        values += [pair[0] if type(place.value) is int else pair for pair in pairs]
    return drop_repeats(one for one in values if one not in (UNSET, place.value))[:_MOST_HELD]


def _has_type(tree: Tree, owner: Node) -> bool:
    theirs = lookup(tree, owner.key)
    return isinstance(theirs, dict) and theirs.get('type') == owner.get('type')


def list_example_configs(root: Node) -> Sequence[Tree]:
    """Return the user's bases, and then the shipped config that is most like theirs."""
    nearest = shipped.find_nearest_config(root.scope, root.get('model'))
    return [*root.provenance.list_ancestors(), nearest]


def list_twins(key: str) -> list[str]:
    """Return the same key in the other splits."""
    for split in SPLITS:
        for section in ('dataloader', 'evaluator'):
            if is_within(key, f'{split}_{section}'):
                return [other + key[len(split) :] for other in SPLITS if other != split]
    return []


def drop_repeats(values: Iterable[Any]) -> list[Any]:
    return list({repr(value): value for value in values}.values())
