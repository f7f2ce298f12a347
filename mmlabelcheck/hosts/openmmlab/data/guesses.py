"""Changes that may let a dataset find its files. The engine tests each on those files."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from difflib import get_close_matches
from functools import partial
from pathlib import PurePath
from typing import Any, Callable, Iterator, Sequence

from mmlabelcheck.core.likeness import list_alike
from mmlabelcheck.core.misfits import Cure
from mmlabelcheck.core.paths import changed_part
from mmlabelcheck.core.place import place_at
from mmlabelcheck.core.sources import Split
from mmlabelcheck.core.words import listed
from mmlabelcheck.hosts.openmmlab.config import meant
from mmlabelcheck.hosts.openmmlab.config.evaluators import metrics
from mmlabelcheck.hosts.openmmlab.config.node import Node
from mmlabelcheck.hosts.openmmlab.config.step_changes import add_needed_steps
from mmlabelcheck.hosts.openmmlab.data.datasets import Leaf, leaves_of_split

# These dicts take any key, and the datasets read only a few.
_KEYS = {
    'data_prefix': ('img', 'img_path', 'seg', 'seg_map_path', 'sub_data_root'),
    'metainfo': ('classes', 'palette'),
}
_OF_THE_DATA = ('data_root', 'ann_file', 'data_prefix', 'metainfo', 'pipeline')
_SPLIT = re.compile('train|val|test')
_LEAST_LIKENESS = 0.4
# It is given a missing name and those beside it, and returns the likely ones in their order.
_Chooser = Callable[[str, Sequence[str]], Sequence[str]]
_MOST_ENTRIES = 1000  # A larger folder holds samples, and not the folders of the splits.


def list_data_guesses(root: Node, splits: Sequence[Split]) -> Iterator[Cure]:
    """Those with a reason come first."""
    leaves = [leaf for split in splits for leaf in leaves_of_split(root, split)]
    for leaf in leaves:
        yield from _rename_keys(leaf.node)
    scorers = [node for split in splits for node in metrics(root[f'{split}_evaluator'])]
    owners = [*(leaf.node for leaf in leaves), *scorers]
    yield from _correct_paths(owners, has_reason=True)
    for leaf in leaves:
        yield from _take_from_twins(root, leaf)
    unloaded = [leaf.node['pipeline'] for leaf in leaves if not _loads_labels(leaf)]
    yield from add_needed_steps(root, unloaded)
    yield from _correct_paths(owners, has_reason=False)


def _loads_labels(leaf: Leaf) -> bool:
    return any('Annotations' in step.type_name for one in leaf.pipelines for step in one.each())


def _rename_keys(dataset: Node) -> Iterator[Cure]:
    for owner, known in ((dataset[name], keys) for name, keys in _KEYS.items()):
        for name in owner.value if isinstance(owner.value, dict) else ():
            absent = [key for key in known if key not in owner.value]
            for right in [] if name in known else list_alike(str(name), absent)[:1]:
                yield meant.move(owner[name], owner[right], f'{name} is misspelt.')


def _correct_paths(owners: Sequence[Node], has_reason: bool) -> Iterator[Cure]:
    """Yield one change for all splits, since they often share the wrong part of their paths.

    With ``has_reason``, only slips of the pen are undone. Otherwise any similar name may serve.
    """
    changes: dict[str, str] = {}
    reasons = []
    for owner in owners:
        prefixes = owner['data_prefix']
        names = prefixes.value if isinstance(prefixes.value, dict) else ()
        root, split = owner.get('data_root') or '', owner.key.partition('_')[0]
        choose: _Chooser = list_alike if has_reason else partial(_find_sibling, split)
        for place in (owner['data_root'], owner['ann_file'], *(prefixes[name] for name in names)):
            if not isinstance(place.value, str) or not isinstance(root, str):
                continue
            path = place.value if place.name == 'data_root' else os.path.join(root, place.value)
            nearby = _find_nearby(path, choose)
            if nearby and (new := changed_part(place.value, path, nearby)) is not None:
                changes[place.key] = new
                reasons.append(f'{path} does not exist, but {nearby} does.')
                root = new if place.name == 'data_root' else root
    if changes:
        summary = f'use {listed(dict.fromkeys(changes.values()), 2)}, where the files are'
        yield Cure(dict(changes), why=reasons[0] if has_reason else '', summary=summary)


def _find_nearby(path: str, choose: _Chooser) -> str | None:
    """Return a path that exists, with a name that ``choose`` likes for each missing one."""
    if not path or '://' in path or os.path.exists(path):
        return None
    found, rest = '', path
    for name in PurePath(path).parts:
        before, _, rest = rest.partition(name)
        found += before
        if not os.path.exists(found + name):
            others = choose(name, _list_entries(found))
            name = next((one for one in others if os.path.exists(found + one + rest)), '')
            name = name or next(iter(others), '')
        if not name:
            return None
        found += name
    return found + rest


def _find_sibling(split: str, name: str, entries: Sequence[str]) -> list[str]:
    """Return the entries that resemble the name. Those named after this split come first."""
    found = []
    for wanted in (_SPLIT.sub(split, name), name):
        words = _SPLIT.findall(wanted.lower())
        alike = [one for one in entries if _SPLIT.findall(one.lower()) == words]
        found += get_close_matches(wanted, alike, cutoff=_LEAST_LIKENESS)
    return found


def _list_entries(folder: str) -> list[str]:
    with suppress(OSError), os.scandir(folder or '.') as entries:
        return [entry.name for entry, _ in zip(entries, range(_MOST_ENTRIES))]
    return []


def _take_from_twins(root: Node, leaf: Leaf) -> Iterator[Cure]:
    """A key that only this split lacks gets the value of another, with its own name in it."""
    for twin in (place_at(root, key) for key in meant.list_twins(leaf.node.key)):
        if twin.get('type') != leaf.node.get('type'):
            continue
        pairs = [(leaf.node[name], twin[name]) for name in _OF_THE_DATA]
        for name in (name for name in _KEYS if leaf.node[name]):
            pairs += [(leaf.node[name][key], twin[name][key]) for key in _KEYS[name]]
        for own, theirs in pairs:
            if theirs and not own:
                value = _rename_split(theirs.value, twin.key.partition('_')[0], leaf.split)
                yield Cure({own.key: value}, summary=f'add {own.name}')


def _rename_split(value: Any, old: str, new: str) -> Any:
    if isinstance(value, dict) and 'classes' not in value:
        return {name: _rename_split(item, old, new) for name, item in value.items()}
    return re.sub(rf'(?<![a-z]){old}(?![a-z])', new, value) if isinstance(value, str) else value
