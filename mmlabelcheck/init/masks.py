"""An export's masks as masks of class ids, in a layout that the host can list."""

from __future__ import annotations

import os
from collections import Counter
from dataclasses import replace
from functools import partial
from itertools import combinations
from typing import Mapping, Sequence

from mmlabelcheck.commands.convert.mask_survey import OnlyAlphaDiffers, Survey
from mmlabelcheck.commands.convert.masks import class_colour
from mmlabelcheck.commands.convert.steps import Request, convert_files
from mmlabelcheck.core.classes import is_background
from mmlabelcheck.core.errors import CannotRun, OpenChoice
from mmlabelcheck.core.exports import Export, NamedClasses, NewData
from mmlabelcheck.core.recipes import (
    MaskRecipe,
    Stored,
    Stray,
    colour_key,
    indices_are_arbitrary,
    make_rgb,
    spelled,
)
from mmlabelcheck.core.regions import NOISE, distance
from mmlabelcheck.core.words import listed
from mmlabelcheck.formats.common.class_lists import parse_stored_value
from mmlabelcheck.init.mask_layouts import find_layout, make_dataset, make_layout
from mmlabelcheck.init.mask_meanings import VOID, Meaning, meaning_of
from mmlabelcheck.init.options import Earlier
from mmlabelcheck.init.output_folder import (
    Labels,
    OutputFolder,
)


def mask_data(
    export: Export,
    given: NamedClasses | None,
    ignore: Stored | None,
    stray: Stray | None,
    output: OutputFolder,
) -> NewData:
    classes = _named(export.classes, given)
    survey = _surveyed([item.mask for item in export.items], classes, output)
    levels = survey.weights.find_levels()
    is_damaged = survey.noisy or _has_soft_edges(survey, levels, classes)
    is_damaged &= 1 < len(levels) < len(survey.pixels)
    if is_damaged:
        stray = stray or 'nearest'
    else:
        strays = _find_strays(survey, classes, ignore)
        levels = [value for value in survey.pixels if value not in strays]
        if strays and not stray:
            raise _ask_about_strays(survey, strays)
        output.notes += [survey.describe_strays(strays)] if strays else []
        stray = stray if strays else None
    before = {parse_stored_value(key): name for key, name in output.earlier.values.items()}
    meaning = meaning_of(levels, classes, ignore, 2 * NOISE if is_damaged else 0, before)
    meaning = _keep_earlier_ids(meaning, output.earlier, is_named=bool(classes))
    if not classes:
        output.notes.append('the export names no classes; give their names with --classes')
    if ignore is None and meaning.ids.get(VOID) == VOID and VOID in survey.pixels:
        output.notes.append('took the value 255 as void; if it is a class, name it with --classes')
    recipe = replace(survey.recipe, mapping=meaning.ids, stray=stray)
    held = {
        one.image: _count_pixels(survey.held[one.mask], recipe, meaning) for one in export.items
    }
    splits = output.split(export.items, held)
    values = {spelled(key): meaning.names[n] for key, n in meaning.ids.items() if n != VOID}
    data = NewData({}, meaning.names, _palette(meaning, survey), values=values)
    layouts = {split: find_layout(items) for split, items in splits.items()}
    as_stored = survey.all_plain and not stray and survey.recipe == MaskRecipe()
    if as_stored and all(layouts.values()) and (usable := _reuse_masks(data, meaning, survey)):
        own = {split: layout for split, layout in layouts.items() if layout}
        return replace(usable, datasets={s: make_dataset(s, one, output) for s, one in own.items()})
    new = {split: make_layout(split, items, output) for split, items in splits.items()}
    targets = {
        item.mask: path for split in splits for item, path in zip(splits[split], new[split].masks)
    }
    request = Request(output.data, os.path.join(output.folder, 'masks'))
    output.notes += convert_files(
        request, targets, recipe, output.scanner.workers, output.progress
    ).lines
    output.notes.append(f'in them, {_ids_text(meaning)}')
    return replace(
        data, datasets={split: make_dataset(split, one, output) for split, one in new.items()}
    )


def _has_soft_edges(survey: Survey, levels: Sequence[Stored], classes: NamedClasses | None) -> bool:
    """Return True if some values occur only on the slopes between levels that lie far apart."""
    blends = survey.pixels.keys() - {*levels, *(classes.values if classes else ())}
    if blends <= set(survey.weights.find_strays()) and len(blends) <= len(levels):
        return False  # So few are accidents, which the user should see.
    return all(distance(*pair) > 2 * NOISE for pair in combinations(levels, 2))


def _find_strays(
    survey: Survey, classes: NamedClasses | None, ignore: Stored | None
) -> list[Stored]:
    """Return the accidents. A named value, or an id among ids, is a class however rare it is."""
    strays = survey.weights.find_strays()
    sound = survey.pixels.keys() - {*strays, VOID}
    ids = range(len(classes.names) if classes else len(sound) + 1)
    is_in_ids = all(value in range(len(ids) + 1) for value in sound)
    named = [*(classes.values if classes else ()), *(ids if is_in_ids else ()), ignore, VOID]
    return [value for value in strays if value not in named]


def _ask_about_strays(survey: Survey, strays: Sequence[Stored]) -> OpenChoice:
    question = f'{survey.describe_strays(strays)}. If one is a class, name its value in --classes'
    answers = [
        (['--stray', 'ignore'], 'they become void, and are not learned'),
        (['--stray', 'nearest'], 'each gets the class beside it'),
    ]
    return OpenChoice(question, answers)


def _keep_earlier_ids(meaning: Meaning, earlier: Earlier, is_named: bool) -> Meaning:
    """Each class keeps its id, and new classes come last."""
    if not earlier.names:
        return meaning
    name_of = {key: meaning.names[label] for key, label in meaning.ids.items() if label != VOID}
    if not is_named:  # Made-up names depend on which values occur.
        name_of = {key: earlier.values.get(spelled(key), name) for key, name in name_of.items()}
    unused = meaning.names if is_named else ()
    renames = {earlier.values.get(spelled(key), ''): name for key, name in name_of.items()}
    names = list(
        dict.fromkeys([*earlier.carry_over(renames, meaning.names), *unused, *name_of.values()])
    )
    ids = {key: names.index(name) for key, name in name_of.items()}
    return Meaning(names, {**meaning.ids, **ids})


def _count_pixels(held: Mapping[Stored, int], recipe: MaskRecipe, meaning: Meaning) -> Labels:
    pixels: Counter[int] = Counter()
    for key, count in held.items():
        label = recipe.id_of(key)
        pixels[VOID if label is None else label] += count
    return {meaning.names[label]: [count] for label, count in pixels.items() if label != VOID}


def _named(exported: NamedClasses | None, given: NamedClasses | None) -> NamedClasses | None:
    """Where the export says what the masks store, --classes reorders or renames its classes."""
    if (
        not given
        or given.values
        or given.origin != '--classes'
        or not exported
        or len(given.names) != len(exported.names)
    ):
        return given or exported
    if sorted(given.names) != sorted(exported.names):
        return exported._replace(names=given.names)
    if list(given.names) == list(exported.names):
        return exported
    if not exported.values:
        raise CannotRun(f'{exported.origin} has the names of --classes in another order')
    values = dict(zip(exported.names, exported.values))
    return exported._replace(names=given.names, values=[values[name] for name in given.names])


def _surveyed(masks: Sequence[str], classes: NamedClasses | None, output: OutputFolder) -> Survey:
    survey_with = partial(Survey, masks, workers=output.scanner.workers, progress=output.progress)
    try:
        survey = survey_with(MaskRecipe())
    except OnlyAlphaDiffers:
        return survey_with(MaskRecipe(alpha=True))
    # A palette file has an index and a colour. The colour counts where the index is not reliable.
    colours = {colour_key(_make_colour(colour)) for _, colour in survey.entries}
    are_named = classes and colours <= set(classes.values) and any(map(_is_colour, colours))
    beside_colours = any(map(_is_colour, survey.pixels))
    if colours and (are_named or beside_colours or indices_are_arbitrary(survey.entries)):
        known = dict.fromkeys([*colours, *filter(_is_colour, survey.pixels)], 0)
        return survey_with(MaskRecipe(known))
    return survey


def _make_colour(stored: Stored) -> list[int]:
    return [int(part) for part in make_rgb(stored)]


def _is_colour(stored: Stored) -> bool:
    return isinstance(stored, tuple)


def _palette(meaning: Meaning, survey: Survey) -> list[Sequence[int]]:
    """The colours of the export, where it has any."""
    shown: dict[Stored, Stored] = dict(survey.entries)
    if any(map(_is_colour, meaning.ids)):
        shown = {stored: stored for stored in meaning.ids}
    own = {
        meaning.ids[key]: _make_colour(colour)
        for key, colour in shown.items()
        if key in meaning.ids
    }
    if all(len(set(colour)) == 1 for colour in own.values()):
        own = {}
    first = 0 if is_background(meaning.names[0]) else 1  # only a background is black
    return [own.get(label) or class_colour(label + first) for label in range(len(meaning.names))]


def _reuse_masks(data: NewData, meaning: Meaning, survey: Survey) -> NewData | None:
    """If the settings of a config are enough to give each value its label."""
    ids = {value: meaning.ids[value] for value in survey.pixels}
    voids = [value for value, label in ids.items() if label == VOID]
    shifts = {make_rgb(value)[0] - label for value, label in ids.items() if label != VOID}
    if not all(value in range(256) for value in ids):
        return None
    if shifts == {1} and set(voids) <= {0, VOID}:
        return replace(data, reduce_zero=True)
    void = int(make_rgb(voids[0])[0]) if voids else VOID
    if shifts == {0} and len(voids) < 2 and void >= len(meaning.names):
        return replace(data, void=void)
    return None


def _ids_text(meaning: Meaning) -> str:
    names = {**dict(enumerate(map(repr, meaning.names))), VOID: 'void'}
    return listed(
        (f'{spelled(key)} became {names[label]}' for key, label in meaning.ids.items()), 24
    )
