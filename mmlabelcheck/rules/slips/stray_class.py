"""A class that is a slip: it has the name of another, or is very rare and has nearly that."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import replace
from typing import Mapping

from mmlabelcheck.core.outcome import Evidence
from mmlabelcheck.core.report import WARNING
from mmlabelcheck.core.words import listed, plural
from mmlabelcheck.labels.conversions import TWO_CLASSES, rename_conversions
from mmlabelcheck.labels.names import plain_name, resembling
from mmlabelcheck.labels.tally import tallies
from mmlabelcheck.rules.boxes.hits import Hits, select_annotated
from mmlabelcheck.rules.classes.name_matching import and_others, count_names, have_names
from mmlabelcheck.rules.judging import Results, check
from mmlabelcheck.rules.rule import Rule, Stock

STRAY_CLASS = Rule(
    'stray-class',
    """A class seems to be a slip for another one.
    Either their names differ only in case or in spaces, or it has only one or two objects and a
    common class has nearly its name. Such a class cannot be learned, and its score lowers the
    mean.""",
    example="213 boxes are 'WBC', and one is 'wbc'.",
    repair='Correct the label, or convert the files with --rename wbc=WBC.',
    assumes=Stock.PIPELINE,
)
_ADVICE = "Correct it in your labelling tool. `init` merges classes with --classes 'old=new'."
_MOST_OBJECTS = 2
_COMMON = 10  # The other class has so many times as many objects.
_SHORTEST_SLIP = 5  # Shorter names, such as 'car' and 'cat', often differ in one letter.
_LONG_TAIL = 0.1  # A dataset in which more of the classes are so rare has them on purpose.


def _split_words(name: str) -> set[str]:
    return set(re.findall(r'[^\W_]+', name.casefold()))


def _sort_letters(name: object) -> str:
    return ''.join(sorted(plain_name(name)))


def _find_twins(counts: Mapping[str, int]) -> dict[str, str]:
    """Return the names that differ from a commoner one only in case or in spaces, each with that.

    Single letters, such as 'a' and 'A', are classes of their own.
    """
    commonest: dict[str, str] = {}
    used = [name for name in sorted(counts, key=lambda name: -counts[name]) if counts[name]]
    twins = {name: commonest.setdefault(plain_name(name), name) for name in used}
    return {name: twin for name, twin in twins.items() if twin != name and len(name.strip()) > 1}


def _find_meant(name: str, counts: Mapping[str, int]) -> list[str]:
    """The common names that it misspells, or of which it is only a part."""
    common = [other for other, count in counts.items() if count >= _COMMON * counts[name]]
    near = resembling([name], common).get(name)
    if near and (_sort_letters(name) == _sort_letters(near) or len(name) >= _SHORTEST_SLIP):
        return [near]
    longer = [other for other in common if set() < _split_words(name) < _split_words(other)]
    # 'dog' beside 'hot dog' is a class of its own, unlike 'bishop' beside a black and a white one.
    return longer if len(longer) > 1 else []


@check('whether a rare class is a slip', emits=[STRAY_CLASS], reads=['labels'])
def check_stray_classes(evidence: Evidence) -> Results:
    outcomes = select_annotated(evidence)
    if not outcomes or any(one.checked < one.total for one in outcomes):
        return
    listed_names = {name for one in outcomes for name in one.source.classes.names or ()}
    counts = {name: n for name, n in count_names(outcomes).items() if name in listed_names}
    rare = [name for name, count in counts.items() if count <= _MOST_OBJECTS]
    meant = {name: found for name in rare[:100] if (found := _find_meant(name, counts))}
    if len(rare) > max(2, _LONG_TAIL * len(counts)):
        meant = {n: found for n, found in meant.items() if plain_name(n) == plain_name(found[0])}
    meant.update({name: [twin] for name, twin in _find_twins(counts).items()})
    if not meant:
        return
    name, others = next(iter(meant.items()))
    likeness = 'a misspelling of' if len(others) == 1 else 'an unfinished label for'
    amounts = listed((f'{other!r} ({plural(counts[other], "box")})' for other in others), 3, 'or')
    renames = {name: found[0] for name, found in meant.items() if len(found) == 1}
    conversions = rename_conversions(evidence.setup, outcomes, renames)
    if any(counts[name] > _MOST_OBJECTS for name in renames):
        conversions = tuple(replace(one, doubt=TWO_CLASSES) for one in conversions)
    yield STRAY_CLASS.found(
        WARNING,
        f'{name!r} ({plural(counts[name], "box")}) looks like {likeness} {amounts}'
        f'{and_others(len(meant))}',
        affected=Hits.where(outcomes, lambda one: have_names(one, meant)).affected(),
        config=[outcomes[0].source.classes.setting],
        notes=[_ADVICE],
        conversions=conversions,
    )


@check('whether a rare class of the masks is a slip', emits=[STRAY_CLASS], reads=['labels'])
def check_stray_mask_classes(evidence: Evidence) -> Results:
    """Only the same letters count here, since a rare 'train' beside 'terrain' is usual in masks."""
    sources = [one.source for one in evidence.masks if one.source.split != 'test']
    if not sources or not all(one.complete for one in evidence.masks):
        return
    by_letters: dict[str, list[str]] = {}
    for name in sources[0].classes.names or ():
        by_letters.setdefault(_sort_letters(name), []).append(str(name))
    groups = [names for names in by_letters.values() if len(names) > 1]
    if not groups:
        return
    counts: Counter[str] = Counter()
    for split, tally in tallies(evidence).items():
        if split != 'test':
            counts.update(dict(zip(tally.classes, tally.images)))
    for names in groups:
        other, *_, name = sorted(names, key=lambda name: -counts[name])
        is_rare = 0 < counts[name] <= min(_MOST_OBJECTS, counts[other] / _COMMON)
        if name in _find_twins(counts) or (is_rare and resembling([name], [other])):
            yield STRAY_CLASS.found(
                WARNING,
                f'{name!r} (in {plural(counts[name], "mask")}) looks like a misspelling of '
                f'{other!r} (in {plural(counts[other], "mask")})',
                sources,
                config=[sources[0].classes.setting],
                notes=[_ADVICE],
            )
            return
