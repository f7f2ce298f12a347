"""Oddities that show by themselves what was meant. Once the job has failed, they are tried first.

No constructor is sure to refuse them, so they never become a finding without a trial.
"""

from __future__ import annotations

import re
from typing import Any, Iterator, Sequence

from mmlabelcheck.core.likeness import list_alike
from mmlabelcheck.core.misfits import Cure
from mmlabelcheck.core.place import place_at
from mmlabelcheck.core.setting import UNSET
from mmlabelcheck.core.sources import SPLITS
from mmlabelcheck.hosts.openmmlab.code.classes import default_of
from mmlabelcheck.hosts.openmmlab.code.mentions import list_texts
from mmlabelcheck.hosts.openmmlab.config import meant
from mmlabelcheck.hosts.openmmlab.config.misfits import find_misfits
from mmlabelcheck.hosts.openmmlab.config.node import Node
from mmlabelcheck.hosts.openmmlab.config.parts import Part, list_parts

_NUMBER = re.compile(r'-?\d*\.?\d+([eE][-+]?\d+)?')
_NOT_WORDS = ('metainfo', 'data_prefix', 'init_cfg', 'backend_args')  # They hold names and paths.


def list_slips(root: Node, words_of_the_error: Sequence[str]) -> Iterator[Cure]:
    parts = list(list_parts(root, SPLITS))
    for misfit in find_misfits(root, parts, only_certain=False):
        yield from misfit.cures
    by_key = {part.node.key: part for part in parts}
    sections = [part.node for part in parts if part.holder is None]
    nodes = [node for section in sections for node in section.walk()]
    for node in (*nodes, *root['default_hooks'].each()):
        if set(node.key.split('.')).isdisjoint(_NOT_WORDS):
            yield from _Slips(root, node, by_key, words_of_the_error).find()


class _Slips:
    """The oddities of one dict."""

    def __init__(self, root: Node, node: Node, parts: dict[str, Part], said: Sequence[str]) -> None:
        self.root, self.node, self.parts, self.said = root, node, parts, said
        self.cls = parts[node.key].cls if node.key in parts else None
        self.usual = meant.list_usual_values(node)

    def find(self) -> Iterator[Cure]:
        known = self._list_keys(self.node)
        for name, value in self.node.value.items():
            place = self.node[name]
            if name not in known:
                yield from self._find_other_key(place, known)
            if isinstance(value, str):
                yield from self._find_other_text(place)
            elif isinstance(value, tuple) and len(value) == 1 and isinstance(value[0], dict):
                yield _set(place, value[0], 'The comma after a dict makes it a tuple.')
            else:
                yield from self._find_other_kind(place)

    def _list_keys(self, node: Node) -> list[str]:
        """Return the keys that such a dict is known to have."""
        names = self.parts[node.key].signature.names if node.key in self.parts else ()
        return ['type', '_scope_', *names, *meant.list_usual_values(node)]

    def _find_other_key(self, place: Node, known: Sequence[str]) -> Iterator[Cure]:
        absent = [name for name in (*known, *self.said) if name not in self.node.value]
        for name in list_alike(place.name, absent)[:1]:
            yield meant.move(place, self.node[name], f'{place.name} is misspelt.')
        above = place_at(self.root, self.node.key.rpartition('.')[0])
        is_absent = isinstance(above.value, dict) and place.name not in above.value
        if is_absent and place.name in (*self._list_keys(above), *self.said):
            yield meant.move(place, above[place.name], f'{place.name} stands one level too deep.')
        for inner in (self.node[name] for name in self.node.value):
            is_absent = isinstance(inner.value, dict) and place.name not in inner.value
            if is_absent and place.name in self._list_keys(inner):
                yield meant.move(place, inner[place.name], f'{place.name} belongs in {inner.name}.')

    def _find_other_text(self, place: Node) -> Iterator[Cure]:
        text = place.value
        if _NUMBER.fullmatch(text):
            number = int(text) if text.lstrip('-').isdigit() else float(text)
            yield _set(place, number, 'A number in quotation marks is a text.')
            return
        examples = self._list_examples(place)
        known = [one for one in _flatten(examples) if isinstance(one, str)]
        if known and all(isinstance(one, (list, tuple)) for one in examples):
            yield _set(place, [text], f'{place.name} has to be a list.')
        if text not in known:
            for word in list_alike(text, [*known, *list_texts(self.cls), *self.said])[:2]:
                yield _set(place, word, f'{text!r} is misspelt.')

    def _find_other_kind(self, place: Node) -> Iterator[Cure]:
        value, examples = place.value, self._list_examples(place)
        lists = [one for one in examples if isinstance(one, (list, tuple))]
        items = list(value) if isinstance(value, (list, tuple)) else [value]
        if not items or any(type(item) not in (int, float) for item in items):
            return
        if len(items) == 1 and items[0] is not value and len(lists) < max(1, len(examples)):
            yield _set(place, items[0], 'A number in brackets is a list.')
        are_whole = all(type(item) is float and item.is_integer() for item in items)
        if are_whole and not any(type(one) is float for one in _flatten(examples)):
            whole = int(value) if items[0] is value else type(value)(map(int, items))
            yield _set(place, whole, f'{place.name} takes only whole numbers.')
        if 2 * len(lists) <= len(examples):
            return
        if len(items) < min(map(len, lists)):
            yield from (Cure({place.key: one}) for one in self._complete(items, lists))
        elif len(items) > len(lists[0]):
            yield Cure({place.key: value[: len(lists[0])]})

    def _complete(self, items: list[Any], lists: Sequence[Any]) -> list[Any]:
        """Return longer lists that begin with these items. Those that the job holds come first."""
        held = [node.get(name) for node in self.root.walk() for name in node.value]
        length, kind = len(lists[0]), type(lists[0])
        whole = [v for v in (*held, *lists) if isinstance(v, (list, tuple)) and len(v) == length]
        alike = [kind(one) for one in whole if list(one[: len(items)]) == items]
        repeated = kind([*items, *items[-1:] * (length - len(items))])
        return meant.drop_repeats([*alike[:2], repeated])

    def _list_examples(self, place: Node) -> list[Any]:
        """Return the values that this key has elsewhere."""
        if place.name == 'type':
            return meant.list_types_at(self.node)
        default = default_of(self.cls, place.name, UNSET) if isinstance(self.cls, type) else UNSET
        values = [*self.usual.get(place.name, ()), default]
        return [one for one in values if one is not UNSET and one is not None]


def _set(place: Node, value: object, why: str) -> Cure:
    return Cure({place.key: value}, why=why)


def _flatten(values: Sequence[Any]) -> Iterator[Any]:
    for value in values:
        yield from value if isinstance(value, (list, tuple)) else [value]
