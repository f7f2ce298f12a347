"""The kinds of mistake that `mutants.py` makes.

Each is given a valid config and a key of it. It returns the patch that makes the mistake there, or
None where it does not apply. The first key of the patch is the place of the mistake.
"""

from __future__ import annotations

import re
from random import Random
from typing import Any, Callable, Dict, Iterator, Optional

from mmlabelcheck.core.keys import Tree, lookup
from mmlabelcheck.core.setting import UNSET

Patch = Dict[str, Any]
Mistake = Callable[[Tree, str, Random], Optional[Patch]]
# Users put one of these in the place of another, and keep the arguments.
_RIVALS = (
    ('SGD', 'AdamW', 'RMSprop'),
    ('PolyLR', 'MultiStepLR', 'CosineAnnealingLR', 'LinearLR'),
    ('Resize', 'RandomResize', 'RandomChoiceResize'),
    ('DefaultSampler', 'InfiniteSampler'),
    ('EpochBasedTrainLoop', 'IterBasedTrainLoop'),
    ('CrossEntropyLoss', 'FocalLoss', 'OhemCrossEntropy'),
    ('L1Loss', 'GIoULoss', 'SmoothL1Loss'),
    ('BN', 'GN', 'LN'),
    ('FCNHead', 'PSPHead', 'UPerHead'),
    ('FPN', 'ChannelMapper', 'PAFPN'),
)


def list_keys(value: object, key: str) -> Iterator[str]:
    """Yield the keys below this one. The items of a list of plain values have none."""
    is_list = isinstance(value, list) and any(isinstance(item, dict) for item in value)
    if isinstance(value, dict) or is_list:
        for name, item in enumerate(value) if is_list else value.items():
            yield f'{key}.{name}'
            yield from list_keys(item, f'{key}.{name}')


def _split(config: Tree, key: str) -> tuple[str, str, Any]:
    """Return the key of the owner, the last part of the key, and the value."""
    owner, _, name = key.rpartition('.')
    return owner, name, lookup(config, key)


def other_class(config: Tree, key: str, random: Random) -> Patch | None:
    owner, name, value = _split(config, key)
    rivals = [one for group in _RIVALS if value in group for one in group if one != value]
    return {key: random.choice(rivals)} if name == 'type' and rivals else None


def value_is_none(config: Tree, key: str, random: Random) -> Patch | None:
    _, name, value = _split(config, key)
    return {key: None} if value is not None and name != 'type' and not name.isdigit() else None


def switch_turned(config: Tree, key: str, random: Random) -> Patch | None:
    value = lookup(config, key)
    return {key: not value} if isinstance(value, bool) else None


def fraction_for_a_count(config: Tree, key: str, random: Random) -> Patch | None:
    """This is what `/` gives in the place of `//`."""
    value = lookup(config, key)
    if isinstance(value, (list, tuple)) and value and all(type(one) is int for one in value):
        return {key: type(value)(map(float, value))}
    return {key: float(value)} if type(value) is int else None


def one_item_too_many(config: Tree, key: str, random: Random) -> Patch | None:
    value = lookup(config, key)
    if isinstance(value, (list, tuple)) and value and type(value[-1]) in (int, float):
        return {key: type(value)([*value, value[-1]])}
    return None


def part_in_brackets(config: Tree, key: str, random: Random) -> Patch | None:
    """A comma after the closing bracket of a dict makes it a tuple."""
    _, name, value = _split(config, key)
    return {key: (value,)} if isinstance(value, dict) and not name.isdigit() else None


def step_doubled(config: Tree, key: str, random: Random) -> Patch | None:
    owner, name, value = _split(config, key)
    if not owner.endswith('pipeline'):
        return None
    steps = list(lookup(config, owner))
    steps.insert(random.randint(int(name) + 1, len(steps)), value)
    return {owner: steps}


def key_one_level_too_high(config: Tree, key: str, random: Random) -> Patch | None:
    owner, name, value = _split(config, key)
    above = owner.rpartition('.')[0]
    holder = lookup(config, above) if above else None
    if name == 'type' or name.isdigit() or not isinstance(holder, dict) or name in holder:
        return None
    return {f'{above}.{name}': value, key: UNSET}


def name_in_camel_case(config: Tree, key: str, random: Random) -> Patch | None:
    owner, name, value = _split(config, key)
    wrong = re.sub('_([a-z])', lambda match: match[1].upper(), name)
    return {f'{owner}.{wrong}': value, key: UNSET} if wrong != name else None


MISTAKES: list[Mistake] = [
    other_class,
    value_is_none,
    switch_turned,
    fraction_for_a_count,
    one_item_too_many,
    part_in_brackets,
    step_doubled,
    key_one_level_too_high,
    name_in_camel_case,
]
