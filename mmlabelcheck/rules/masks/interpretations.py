"""Readings of the stored values, as fixes."""

from __future__ import annotations

from typing import Sequence

from mmlabelcheck.core.report import Fix
from mmlabelcheck.core.words import label_range, share
from mmlabelcheck.labels.encodings.interpretations import Interpretation
from mmlabelcheck.labels.encodings.mask_group import MaskGroup
from mmlabelcheck.rules.masks.wording import class_name, class_names

MORE_THAN_ONE = 'these values can mean more than one thing'
_USUAL_VOIDS = (-100, -1, *range(250, 256), 65535)


def offer_interpretations(
    group: MaskGroup, interpretations: Sequence[Interpretation], doubt: str = ''
) -> list[Fix]:
    """Where several fit, none is applied unasked, even if it is the only one that works."""
    if len(interpretations) > 1:
        doubt = doubt or MORE_THAN_ONE
    return [
        Fix(
            _title(group, interpretation),
            interpretation.patch,
            name=interpretation.name,
            cost=_cost(group, interpretation),
            doubt=doubt
            or _discards_most(group, interpretation)
            or _may_erase_a_class(interpretation),
        )
        for interpretation in interpretations
    ]


def choice_note(interpretations: int) -> str | None:
    if interpretations < 2:
        return None
    return 'These values can mean more than one thing. Look at a mask, and choose an option.'


def _title(group: MaskGroup, interpretation: Interpretation) -> str:
    has_zero = 0 in group.levels
    meanings = []
    if interpretation.name == 'more-classes':
        meanings.append(f'there are {interpretation.classes} classes')
    elif interpretation.name == 'background':
        meanings.append("0 is a background that the class list lacks: add 'background' to it")
    elif interpretation.name == 'reduce-zero':
        start = '0 is unlabelled and the classes' if has_zero else 'the ids'
        meanings.append(f'{start} start at 1: set reduce_zero_label=True')
    elif any(key.endswith('reduce_zero_label') for key in interpretation.patch):
        start = '0 is a class' if has_zero else 'the ids start at 0'
        meanings.append(f'{start}: set reduce_zero_label=False')
    if interpretation.void is not None:
        meanings.append(f'{interpretation.void} marks pixels without a label: ignore it everywhere')
    return '; '.join(meanings) or 'use one ignore value everywhere'


def _cost(group: MaskGroup, interpretation: Interpretation) -> str:
    if interpretation.name == 'more-classes':
        return f'trains each of {label_range(interpretation.classes)} as a class'
    costs = [f'ignores {share(interpretation.fit.ignored, group.pixel_count)} of the pixels']
    first, last = class_name(group, 0), class_name(group, group.size - 1)
    empty = interpretation.fit.empty
    if interpretation.name == 'background':
        costs.append(f"0 trains as 'background' and 1 as {first}")
        empty = [label - 1 for label in empty]
    elif interpretation.name == 'reduce-zero':
        costs.append(f'1 trains as {first} and {group.size} as {last}')
    elif 0 in group.levels:
        costs.append(f'0 trains as {first}')
    if empty:
        costs.append(f'never trains {class_names(group, empty, 3)}')
    return '; '.join(costs)


def _may_erase_a_class(interpretation: Interpretation) -> str:
    """Only a customary value is void for sure. Any other may be a class."""
    if interpretation.void is None or interpretation.void in _USUAL_VOIDS:
        return ''
    return f'{interpretation.void} may be a class that the list lacks'


def _discards_most(group: MaskGroup, interpretation: Interpretation) -> str:
    """Pixels that are stored as 255 were meant to be ignored under any interpretation."""
    ignored = interpretation.fit.ignored - group.pixels[255]
    return 'it ignores most of the pixels' if 2 * ignored > group.pixel_count else ''
