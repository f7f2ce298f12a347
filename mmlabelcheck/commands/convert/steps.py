"""Convert labels, and work out the config change that goes with it."""

from __future__ import annotations

import os
from dataclasses import dataclass, field, replace
from typing import Any, Callable, Mapping, Sequence

from mmlabelcheck.commands.convert.mask_survey import Survey
from mmlabelcheck.commands.convert.masks import destinations, write_masks
from mmlabelcheck.commands.convert.previews import write_previews
from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.core.recipes import CocoRecipe, MaskRecipe, make_rgb, spelled
from mmlabelcheck.core.report import Table
from mmlabelcheck.core.setting import Patch
from mmlabelcheck.core.setup import Setup
from mmlabelcheck.core.shell import shell
from mmlabelcheck.core.sources import MaskSource
from mmlabelcheck.core.words import alternatives, listed, plural, share
from mmlabelcheck.formats.coco import repair
from mmlabelcheck.formats.common.folders import IMAGE_SUFFIXES, files_under
from mmlabelcheck.formats.common.new_folder import find_free_name, open_draft
from mmlabelcheck.formats.common.output import overlap, write_draft_file
from mmlabelcheck.formats.masks.stored import holds_ids
from mmlabelcheck.formats.voc import rename_objects
from mmlabelcheck.labels.conversions import (
    drop_merged_names,
    moved_file,
    moved_masks,
    moved_voc_folder,
)
from mmlabelcheck.labels.encodings.judge import guess_colours
from mmlabelcheck.labels.encodings.levels import palette_mapping
from mmlabelcheck.labels.patches import merge_patches
from mmlabelcheck.sandbox.outside import run_outside
from mmlabelcheck.scan.machine import default_workers
from mmlabelcheck.scan.scanner import Progress

_TABLE_ROWS = 40


@dataclass(frozen=True)
class Request:
    """What to convert, and where to."""

    source: str
    destination: str
    dry_run: bool = False
    force: bool = False

    def __post_init__(self) -> None:
        if not os.path.exists(self.source):
            raise CannotRun(f'{self.source} does not exist')
        if overlap(self.source, self.destination):
            raise CannotRun(f'{self.destination} overlaps {self.source}; choose a new place')

    def locate(self, path: str) -> str:
        """Return the new place of a file of the source folder."""
        return os.path.join(self.destination, os.path.relpath(path, self.source))


def name_copy(source: str, folder: str, ending: str = '') -> str:
    """Return a free path in ``folder`` for a copy of this source. A file keeps its own ending."""
    stem = os.path.basename(os.path.abspath(source))
    if os.path.isfile(source):
        stem, ending = os.path.splitext(stem)
    return find_free_name(os.path.join(folder, stem), ending)


def write_result(request: Request, write: Callable[..., None], *arguments: Any) -> None:
    """Let ``write`` fill a draft, whose request it is given, and then move that into its place."""
    place = request.destination
    if os.path.exists(place) and not (os.path.isfile(place) or os.path.isdir(place)):
        raise CannotRun(f'{place} is neither a file nor a folder')
    with open_draft(place) as draft:
        write(replace(request, destination=draft.path), *arguments)
        draft.merge(request.force)


def write_file(request: Request, data: bytes) -> None:
    write_draft_file(request.destination, data)


@dataclass(frozen=True)
class Converted:
    """What `convert` did."""

    lines: list[str]
    advice: str  # the config change in words, for when no config names the source
    table: Table | None = None
    patch: Patch = field(default_factory=dict)
    cfg_options: str | None = None  # This is the patch, as --cfg-options.


def convert_document(request: Request, recipe: CocoRecipe, setup: Setup) -> Converted:
    if os.path.isdir(request.source):
        return _rename_in_voc_files(request, recipe, setup)
    target = request.destination
    if recipe.categories_like and overlap(recipe.categories_like, target):
        raise CannotRun(f'{target} is the file of --categories-like; choose a new place')
    patch = moved_file(setup, request.source, target)
    patch.update(drop_merged_names(setup, recipe.renames) if patch else {})
    data, changes = repair.convert_coco(request.source, recipe)
    if not request.dry_run:
        run_outside(write_result, request, write_file, data)
    advice = f'Point ann_file at {target}, on the dataset and on its evaluator.'
    return Converted([*changes, outcome_line(request, '1 file')], advice, patch=patch)


def _rename_in_voc_files(request: Request, recipe: CocoRecipe, setup: Setup) -> Converted:
    if recipe != CocoRecipe(rename=recipe.rename):
        raise CannotRun('a folder of VOC files takes only --rename')
    paths = files_under(request.source, ('.xml',))
    count = sum(rename_objects(path, recipe.renames)[1] for path in paths)
    if not count:
        raise CannotRun(f'no VOC file in {request.source} has {alternatives(recipe.renames)}')
    if not request.dry_run:
        run_outside(write_result, request, _write_voc_files, paths, recipe)
    lines = [
        f'{plural(count, "object")} renamed',
        outcome_line(request, plural(len(paths), 'file')),
    ]
    patch = moved_voc_folder(setup, request.source, request.destination)
    patch.update(drop_merged_names(setup, recipe.renames) if patch else {})
    return Converted(lines, f'Point ann_subdir at {request.destination}.', patch=patch)


def _write_voc_files(request: Request, paths: Sequence[str], recipe: CocoRecipe) -> None:
    for path in paths:
        write_draft_file(request.locate(path), rename_objects(path, recipe.renames)[0])


def outcome_line(request: Request, what: str) -> str:
    return f'{"would write" if request.dry_run else "wrote"} {what} to {request.destination}'


def convert_folder(
    request: Request, recipe: MaskRecipe, setup: Setup, workers: int | None, progress: Progress
) -> Converted:
    readers = _readers(setup, request.source)
    recipe = _suited(recipe, readers or list(setup.masks))
    targets, workers = _targets(request, recipe.suffix), workers or default_workers()
    done = run_outside(convert_files, request, targets, recipe, workers, progress)
    patch = merge_patches(moved_masks(one, request.source, request.destination) for one in readers)
    return replace(done, patch=patch)


def convert_files(
    request: Request, targets: dict[str, str], recipe: MaskRecipe, workers: int, progress: Progress
) -> Converted:
    """``targets`` has the new path of each mask."""
    parts = []
    for paths, own_recipe in _parts(list(targets), recipe):
        survey = Survey(paths, own_recipe, workers, progress)
        completed = _completed(own_recipe, survey)
        survey.refuse_losses(completed)
        parts.append((survey, completed))
    lines = [outcome_line(request, plural(len(targets), 'mask'))]
    if not request.dry_run:
        guesses: list[dict[str, int]] = []

        def write(draft: Request) -> None:
            names = {
                path: os.path.relpath(new, request.destination) for path, new in targets.items()
            }
            moved = {
                p: os.path.normpath(os.path.join(draft.destination, n)) for p, n in names.items()
            }
            guesses.extend(write_masks(moved, *part, workers, progress) for part in parts)

        write_result(request, write)
        for guessed, part in zip(guesses, parts):
            lines += _guesses(request, guessed, *part)
    advice = (
        f'Point the mask folder of your config, or your list of samples, at {request.destination}. '
        'The masks there end in .png.'
    )
    return Converted(lines, advice, _table(*parts[0]))


def _parts(paths: list[str], recipe: MaskRecipe) -> list[tuple[list[str], MaskRecipe]]:
    """Return the groups of masks that each need a recipe of their own."""
    if not recipe.only_colours:
        return [(paths, recipe)]
    plain = {path for path in paths if holds_ids(path, recipe.known)}
    coloured = [path for path in paths if path not in plain]
    parts = [(coloured, recipe), (sorted(plain), MaskRecipe(grey=True))]
    return [part for part in parts if part[0]]


def _readers(setup: Setup, source: str) -> list[MaskSource]:
    """The datasets whose masks lie in this folder."""
    every = [one for one in setup.every_source if isinstance(one, MaskSource)]
    every += [box.semantic for box in setup.boxes if box.semantic]
    inside = os.path.join(os.path.abspath(source), '')
    return [
        one
        for one in every
        if os.path.join(os.path.abspath(one.masks.folder or '/'), '').startswith(inside)
    ]


def _suited(recipe: MaskRecipe, readers: list[MaskSource]) -> MaskRecipe:
    """With all that the config says about the masks."""
    if any(one.decoding.expands_palettes for one in readers):
        recipe = replace(recipe, grey=True)
    if recipe.preset == 'binary':
        return replace(recipe, mapping={0: 0, 255: 1})
    if recipe.preset != 'palette':
        return recipe
    source = next((one for one in readers if one.classes.colours), None)
    if source is None:
        raise CannotRun('--palette needs --config, with a palette in its metainfo')
    return replace(recipe, mapping=palette_mapping(source))


def _targets(request: Request, suffix: str | None) -> dict[str, str]:
    source, paths = request.source, [request.source]
    if os.path.isdir(source):
        paths = files_under(source, (suffix.lower(),) if suffix else IMAGE_SUFFIXES)
    if not paths:
        raise CannotRun(f'{source} holds no file that ends in {suffix or "an image suffix"}')
    targets = destinations(paths, source, request.destination)
    originals = {os.path.realpath(path) for path in paths}
    if linked := [t for t in targets.values() if os.path.realpath(t) in originals]:
        raise CannotRun(f'{linked[0]} is a source file, through a link; choose a new place')
    return targets


def _completed(recipe: MaskRecipe, survey: Survey) -> MaskRecipe:
    """With the mapping that only the masks can give."""
    keys = list(survey.pixels)
    has_colours = any(isinstance(key, tuple) for key in keys)
    strays = survey.weights.find_strays()
    classes = (survey.noisy and survey.weights.find_levels()) or [
        k for k in keys if k not in strays
    ]
    if recipe.preset == 'dense':
        levels = sorted(classes if recipe.stray else keys, key=make_rgb)
        if has_colours or not 0 < len(levels) <= 255:
            raise CannotRun('--dense is for up to 255 grey levels; colours need --map or --palette')
        if survey.noisy and len(levels) > 2 * len(classes):
            raise CannotRun(
                f'the masks have damaged edges, so --dense would make {len(levels)} classes of '
                f'{len(classes)}. Add --stray nearest.'
            )
        if strays and not recipe.stray:
            raise CannotRun(
                f'{survey.describe_strays(strays)}, and --dense would make a class of each value. '
                'Add --stray ignore or --stray nearest, or give each value an id with --map.'
            )
        return replace(recipe, mapping={level: label for label, level in enumerate(levels)})
    if has_colours and recipe.mapping is None and not recipe.preset:
        guess = guess_colours({key: survey.pixels[key] for key in classes}, None, None)
        proposed = guess.make_recipe('nearest' if len(classes) < len(keys) else None)
        raise CannotRun(
            f'the masks hold {plural(len(classes), "colour")}, and each needs an id. Use --palette '
            f'with --config, or check and edit this proposal: {shell(proposed.options())}'
        )
    return recipe


def _guesses(
    request: Request, guessed: Mapping[str, int], survey: Survey, recipe: MaskRecipe
) -> list[str]:
    total = sum(guessed.values())
    if not total:
        return []
    masks = sorted(filter(guessed.get, guessed), key=lambda path: (-guessed[path], path))
    lines = [
        f'guessed the class of {plural(total, "pixel")} ({share(total, survey.area)}) in '
        f'{plural(len(masks), "mask")}: {listed(masks, 5)}'
    ]
    name = os.path.normpath(request.destination)
    folder = (os.path.splitext(name)[0] if os.path.isfile(name) else name) + '_preview'
    # The user has not named this folder, so no file in it is replaced.
    folder = find_free_name(folder)
    if not overlap(folder, request.source):
        with open_draft(folder) as draft:
            write_previews(guessed, recipe, draft.path)
            draft.merge(force=False)
        lines.append(f'{folder} shows some of them before and after, and the guessed pixels in red')
    return lines


def _table(survey: Survey, recipe: MaskRecipe) -> Table:
    restores = recipe.stray == 'nearest'
    keys = [key for key, _ in survey.pixels.most_common() if key in recipe.known or not restores]
    shown = sorted(keys[:_TABLE_ROWS], key=lambda key: (recipe.id_of(key), make_rgb(key)))
    rows = []
    for key in shown:
        stored = '1 or 255' if recipe.preset == 'binary' and key == 255 else spelled(key)
        rows.append((stored, str(recipe.id_of(key)), f'{survey.pixels[key]:,}'))
    if rest := survey.area - sum(survey.pixels[key] for key in shown):
        rows.append(('others', 'nearest' if restores else '', f'{rest:,}'))
    return Table(('stored', 'id', 'pixels'), rows)
