"""Which class does each value of an export's masks stand for? With two answers, it asks."""

from __future__ import annotations

from typing import Collection, Mapping, NamedTuple, Sequence

from mmlabelcheck.core.classes import is_background
from mmlabelcheck.core.errors import CannotRun, OpenChoice
from mmlabelcheck.core.exports import NamedClasses
from mmlabelcheck.core.recipes import Stored, make_rgb, spelled
from mmlabelcheck.core.regions import distance
from mmlabelcheck.core.words import agreeing, listed, plural, quoted, spans
from mmlabelcheck.labels.encodings.colours import ids_in_one_channel
from mmlabelcheck.labels.encodings.judge import Ids, guess_colours, judge_grey_levels
from mmlabelcheck.labels.encodings.levels import map_by_palette, voc_mapping

VOID = 255
_VOID_NAMES = ('void', 'ignore', 'ignored', 'unlabelled', 'unlabeled')


class Meaning(NamedTuple):
    """The classes, and the label of each stored value."""

    names: Sequence[str]
    ids: Mapping[Stored, int]


def meaning_of(
    levels: Collection[Stored],
    classes: NamedClasses | None,
    ignore: Stored | None,
    slack: float,
    earlier: Mapping[Stored, str],
) -> Meaning:
    """Return the class of each level.

    ``slack`` is how far compression may have moved a level. ``earlier`` has the class that each
    level had before an update.
    """
    voids = [level for level in levels if ignore is not None and distance(level, ignore) <= slack]
    rest = sorted(set(levels) - set(voids), key=make_rgb)
    if len(rest) > VOID:
        raise CannotRun(f'the masks hold {len(rest):,} values, and at most {VOID} can be classes')
    if len(levels) < 2 or not rest:
        raise CannotRun(f'the masks hold nothing but {listed(map(spelled, levels))}')
    if classes and classes.values and _speaks_of(rest, classes, slack):
        meaning = _name_by_value(rest, classes, ignore, slack)
    elif any(isinstance(level, tuple) for level in rest):
        meaning = _interpret_colours(rest, classes, slack)
    else:
        numbers = [make_rgb(level)[0] for level in rest]
        names = list(classes.names) if classes else []
        kept = _keep_grey_levels(numbers, names, earlier, slack)
        palette = {value: at for at, value in enumerate(classes.values if classes else ())}
        meaning = kept or _interpret_numbers(numbers, names, palette, ignore, slack)
    return meaning._replace(ids={**meaning.ids, **dict.fromkeys(voids, VOID)})


def _speaks_of(levels: Sequence[Stored], classes: NamedClasses, slack: float) -> bool:
    """A list with colours may also lie beside masks of ids."""
    if classes.origin == '--classes' or not any(isinstance(one, tuple) for one in classes.values):
        return True
    are_listed = all(min(distance(v, one) for one in classes.values) <= slack for v in levels)
    return are_listed or any(isinstance(level, tuple) for level in levels)


def _name_by_value(
    levels: Sequence[Stored], classes: NamedClasses, ignore: Stored | None, slack: float
) -> Meaning:
    named = {value: name for value, name in zip(classes.values, classes.names) if value != ignore}
    names = list(dict.fromkeys(named.values()))
    ids = {value: names.index(name) for value, name in named.items()}
    unknown = [one for one in levels if all(distance(one, value) > slack for value in ids)]
    if unknown == [VOID] and len(levels) > 2:
        return Meaning(names, {**ids, VOID: VOID})
    if not unknown:
        return Meaning(names, ids)
    more = {**named, **{one: _made_up(one) for one in unknown}}
    answers = [(_classes_option(more), 'they are classes too; change their names in it')]
    if len(unknown) == 1 and ignore is None:
        answers.insert(0, (['--ignore-index', spelled(unknown[0])], 'it is void'))
    values = listed(map(spelled, unknown))
    raise OpenChoice(f'the masks hold {values}, for which {classes.origin} has no name', answers)


def _made_up(level: Stored) -> str:
    return f'class_{spelled(level).lstrip("#")}'


def _classes_option(named: Mapping[Stored, str]) -> list[str]:
    return ['--classes', ','.join(f'{spelled(value)}={name}' for value, name in named.items())]


def _name_in_order(levels: Sequence[Stored], names: Sequence[str] = ()) -> Meaning:
    if not names and len(levels) == 2 and distance(levels[0], 0) < 16:
        names = ('background', 'foreground')
    return Meaning(names or [*map(_made_up, levels)], {v: at for at, v in enumerate(levels)})


def _interpret_colours(
    levels: Sequence[Stored], classes: NamedClasses | None, slack: float
) -> Meaning:
    if classes is None:
        voc = map_by_palette(levels, voc_mapping(VOID), 0) or {}
        ordered = sorted((v for v in levels if voc.get(v) != VOID), key=lambda v: voc.get(v, 0))
        meaning = _name_in_order(ordered)
        return meaning._replace(ids={**dict.fromkeys(levels, VOID), **meaning.ids})
    names, on_black = list(classes.names), distance(levels[0], 0) <= slack
    if len(levels) == 2 and on_black and len(names) <= 2:
        return _name_in_order(levels, ['background', *names][-2:])
    points = [make_rgb(level) for level in levels]
    ids = map_by_palette(levels, voc_mapping(len(names)), slack)
    if ids := ids or ids_in_one_channel(points, len(names) - 1, VOID):
        return Meaning(names, ids)
    if on_black and len(names) < len(levels) and not is_background(names[0]):
        names.insert(0, 'background')
    guess = guess_colours(dict.fromkeys(levels, 1), len(names), VOID)
    answers = [_spell_answer(ids, names) for ids in guess.mappings]
    raise OpenChoice(
        f'nothing says which of the {plural(len(levels), "colour")} of the masks is which class',
        [(words, f'{remark}; check each pair in it first') for words, remark in answers],
    )


def _keep_grey_levels(
    levels: Sequence[float], names: list[str], earlier: Mapping[Stored, str], slack: float
) -> Meaning | None:
    """Return the meaning of grey levels of which some have come or gone since the last delivery.

    Their order no longer says which class is which. None if nothing has to be kept.
    """
    are_renamed = any(name not in names and not is_background(name) for name in earlier.values())
    are_ids = _are_ids([value for value in (*levels, *earlier) if value != VOID], len(names))
    if not earlier or not names or are_renamed or are_ids:
        return None
    kept: dict[Stored, str] = {
        level: name
        for level in levels
        for old, name in earlier.items()
        if distance(level, old) <= slack
    }
    new = [level for level in levels if level not in kept]
    spare = [name for name in names if name not in earlier.values()]
    is_complete = len(kept) == len(earlier)
    if is_complete and not spare and new in ([], [VOID]):
        return None
    named = dict(kept)
    named.update(zip(new, [*spare, *map(_made_up, new[len(spare) :])]))
    every = list(dict.fromkeys([*earlier.values(), *names, *named.values()]))
    ids: Ids = {level: every.index(name) for level, name in named.items()}
    if not new or (is_complete and len(new) == len(spare) == 1 and new != [VOID]):
        return Meaning(every, ids)
    answers = [(_classes_option(named), 'the old values keep their classes; check the new ones')]
    if len(kept) > 1:
        answers += [_spell_answer({**ids, new[-1]: VOID}, every)]
    if not is_complete and len(levels) == len(names):
        in_order = _classes_option(dict(zip(levels, names)))
        answers += [(in_order, 'the names are in the order of the values')]
    raise OpenChoice(f'the masks now also hold {spans(new)}', answers)


def _interpret_numbers(
    values: Sequence[float], names: list[str], palette: Ids, ignore: Stored | None, slack: float
) -> Meaning:
    *others, highest = values
    if highest == VOID and len(others) > 1 and _are_ids(others, max(len(names), len(others))):
        if len(values) == len(names) and others[-1] < len(others) and ignore is None:
            named: dict[Stored, str] = dict(zip(values, names))
            answers = [
                (['--ignore-index', '255'], f'255 is void, and no mask has {names[-1]!r}'),
                (_classes_option(named), f'255 is {names[-1]!r}'),
            ]
            raise OpenChoice(f'the masks hold {spans(values)}', answers)
        meaning = _interpret_numbers(others, names, palette, ignore, slack)
        return meaning._replace(ids={**meaning.ids, VOID: VOID})
    if not names:
        return _name_in_order(values)
    if len(values) == 2 and len(names) == 1 and values[0] <= slack:
        return _name_in_order(values, ['background', *names])
    if _are_ids(values, len(names)) and (as_ids := _interpret_as_ids(values, names, ignore)):
        return as_ids
    found = judge_grey_levels(values, len(names), palette, VOID if ignore is None else None)
    if not found or len(values) > len(names) or _are_ids(values, len(names)):
        raise _which(values, names, ignore)
    if len(found.mappings) > 1:
        question = f'the masks hold {spans(values)}, which fit the classes in more than one way'
        raise OpenChoice(question, [_spell_answer(ids, names) for ids in found.mappings])
    meaning = Meaning(names, found.mappings[0])
    if values[0] <= slack:
        _ask_unless_black_is_background(values, meaning)
    return meaning


def _spell_answer(ids: Ids, names: Sequence[str]) -> tuple[list[str], str]:
    """Return the options that give these ids, and what they mean. An absent class is left out."""
    name_of = {**{label: _made_up(key) for key, label in ids.items()}, **dict(enumerate(names))}
    named = {key: name_of[label] for key, label in ids.items() if label != VOID}
    voids = [spelled(key) for key in ids if key not in named]
    words, remarks = _classes_option(named), [f'{void} is void' for void in voids]
    if voids:
        words += ['--ignore-index', voids[0]]
    if absent := [name for name in names if name not in named.values()]:
        remarks.append(f'no mask has {quoted(absent)}')
    return words, listed(remarks) or 'each value is a class'


def _ask_unless_black_is_background(values: Sequence[float], meaning: Meaning) -> None:
    """Nothing but their order links names to grey levels, and a list may be in any order."""
    rising: dict[Stored, str] = {
        value: meaning.names[meaning.ids[value]] for value in values if meaning.ids[value] != VOID
    }
    names = list(rising.values())
    if any(map(is_background, names[1:])) and not is_background(names[0]):
        names.sort(key=lambda name: not is_background(name))
        answers = [
            (_classes_option(dict(zip(rising, names))), 'black is the background'),
            (_classes_option(rising), 'the names are in the order of the values'),
        ]
        raise OpenChoice(f'the masks hold {spans(values)}, and {names[0]!r} is not first', answers)


def _are_ids(values: Sequence[Stored], count: int) -> bool:
    return all(value in range(count + 1) for value in values)


def _interpret_as_ids(
    values: Sequence[float], names: list[str], ignore: Stored | None
) -> Meaning | None:
    count, highest = len(names), values[-1]
    if isinstance(ignore, int) and ignore in range(count) and highest < count:
        is_named = is_background(names[ignore]) or names[ignore].lower() in _VOID_NAMES
        if ignore or is_named:  # the list has a name for void too
            del names[ignore]
        return Meaning(names, {value: int(value) - (value > ignore) for value in values})
    if highest < count:
        as_stored: Ids = {value: int(value) for value in values}
        if values[0] > 0 and ignore is None:
            from_one = {value: label - 1 for value, label in as_stored.items()}
            answers = [_spell_answer(ids, names) for ids in (as_stored, from_one)]
            raise OpenChoice(f'the masks hold {spans(values)}, which may count from 1', answers)
        return Meaning(names, as_stored)
    if isinstance(ignore, int) and 0 < ignore < count:  # Void has an id between the classes.
        return Meaning(names, {value: int(value) - (value > ignore) for value in values})
    if values[0] > 0 and ignore in (None, 0, VOID):
        return Meaning(names, {value: int(value) - 1 for value in values})
    return None


def _which(values: Sequence[float], names: list[str], ignore: Stored | None) -> OpenChoice:
    count = f'{plural(len(names), "class")} {agreeing(len(names), "is", "are")}'
    question = f'the masks hold {spans(values)}, but {count} named'
    more: dict[Stored, str] = dict(zip(values, [*names, *map(_made_up, values[len(names) :])]))
    by_hand = (_classes_option(more), 'name each value yourself; check each pair in it first')
    is_one_more = len(values) == len(names) + 1 or _are_ids(values, len(names))
    if not is_one_more or ignore not in (None, VOID):
        return OpenChoice(question, [by_hand])
    first, last = spelled(values[0]), spelled(values[-1])
    answers = [(['--ignore-index', last], f'{last} is void, and {first} is {names[0]!r}')]
    second = (
        f'{spelled(values[1])} is {names[0]!r}' if len(values) > len(names) else 'ids start at 1'
    )
    answers.append((['--ignore-index', first], f'{first} is unlabelled, and {second}'))
    if is_background(names[0]):
        return OpenChoice(question, [*answers, by_hand])
    with_background = ['--classes', ','.join(['background', *names])]
    answers.append((with_background, f'{first} is a background to be learned, and {second}'))
    return OpenChoice(question, answers)
