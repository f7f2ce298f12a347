"""Convert labels, and work out the config change that goes with it."""

from __future__ import annotations

import os
from dataclasses import dataclass, field, replace

from mmlabelcheck.hosts.base import Project
from mmlabelcheck.hosts.parsing.lists import IMAGE_SUFFIXES, files_under
from mmlabelcheck.inference.conversions import moved_file, moved_masks
from mmlabelcheck.model.cityscapes import train_ids
from mmlabelcheck.model.errors import CannotRun
from mmlabelcheck.model.reading import ReadAs
from mmlabelcheck.model.recipes import CocoRecipe, MaskRecipe, Stored, spelled
from mmlabelcheck.model.report import Table
from mmlabelcheck.model.setting import Patch
from mmlabelcheck.model.setup import Setup
from mmlabelcheck.model.sources import MaskSource
from mmlabelcheck.model.words import listed, plural, shell
from mmlabelcheck.repair import convert_coco, convert_masks
from mmlabelcheck.repair.convert_masks import new_ids
from mmlabelcheck.repair.output import holds, overlap, write_atomically
from mmlabelcheck.scan.readers.base import Job
from mmlabelcheck.scan.scanner import Progress, Scanner

_TABLE_ROWS = 40


@dataclass(frozen=True)
class Request:
    """What to convert, where to, and for which config."""

    source: str
    destination: str
    project: Project | None = None
    dry_run: bool = False
    force: bool = False

    def __post_init__(self) -> None:
        if not os.path.exists(self.source):
            raise CannotRun(f'{self.source} does not exist')
        if overlap(self.source, self.destination):
            raise CannotRun(f'{self.destination} overlaps {self.source}; choose a new place')

    @property
    def setup(self) -> Setup:
        return self.project.setup({}, with_data=False) if self.project else Setup()


@dataclass(frozen=True)
class Converted:
    """What `convert` did."""

    lines: list[str]
    advice: str  # the config change in words, for when no config names the source
    table: Table | None = None
    patch: Patch = field(default_factory=dict)


def convert_document(request: Request, recipe: CocoRecipe) -> Converted:
    target = request.destination
    if recipe.categories_like and overlap(recipe.categories_like, target):
        raise CannotRun(f'{target} is the file of --categories-like; choose a new place')
    patch = moved_file(request.setup, request.source, target)
    data, changes = convert_coco.converted(request.source, recipe)
    if os.path.exists(target) and not request.force and not holds(target, data):
        raise CannotRun(f'{target} exists with other content; --force replaces it')
    if not request.dry_run:
        write_atomically(target, data)
    advice = f'Point ann_file at {target}, on the dataset and on its evaluator.'
    return Converted([*changes, _outcome(request, '1 file')], advice, patch=patch)


def _outcome(request: Request, what: str) -> str:
    return f'{"would write" if request.dry_run else "wrote"} {what} to {request.destination}'


def convert_folder(
    request: Request,
    recipe: MaskRecipe,
    workers: int | None,
    progress: Progress,
) -> Converted:
    source, setup, suffix = request.source, request.setup, recipe.suffix
    paths = [source]
    if os.path.isdir(source):
        paths = files_under(source, (suffix.lower(),) if suffix else IMAGE_SUFFIXES)
    if not paths:
        raise CannotRun(f'{source} holds no file that ends in {suffix or "an image suffix"}')
    targets = convert_masks.destinations(paths, source, request.destination)
    originals = {os.path.realpath(path) for path in paths}
    if linked := [t for t in targets.values() if os.path.realpath(t) in originals]:
        raise CannotRun(f'{linked[0]} is a source file, through a link; choose a new place')
    scanner = Scanner(workers, use_cache=False, progress=progress)
    read_as = ReadAs('mask', 'pillow')
    scanner.scan(Job(read_as, path) for path in paths)
    read = scanner.census().of(read_as)
    files = {path: read[path] for path in paths}
    if broken := [f'{path} ({file.error})' for path, file in files.items() if file.error]:
        raise CannotRun(f'{plural(len(broken), "file")} cannot be read: {listed(broken, 5)}')

    readers = [s for s in setup.every_source if isinstance(s, MaskSource)]
    readers += [box.semantic for box in setup.boxes if box.semantic]
    inside = os.path.join(os.path.abspath(source), '')
    readers = [
        s
        for s in readers
        if os.path.join(os.path.abspath(s.masks.folder or '/'), '').startswith(inside)
    ]
    counts, first = convert_masks.key_counts(files, recipe)
    if recipe.preset:
        recipe = replace(
            recipe, mapping=_preset(list(counts), recipe, readers or list(setup.masks))
        )
    elif recipe.mapping is None and any(isinstance(key, tuple) for key in counts):
        proposed = shell(['--map', convert_masks.proposal(counts)])
        raise CannotRun(
            f'the masks hold {plural(len(counts), "colour")}, and each needs an id. Use --palette '
            f'with --config, or check and edit this proposal: {proposed}'
        )
    keys = [key for key, _ in counts.most_common()]
    labels = new_ids(keys, recipe)
    if lost := [key for key, label in zip(keys, labels) if label is None]:
        raise convert_masks.unmapped(lost, first)
    if not request.dry_run:
        convert_masks.write_masks(targets, files, recipe, scanner.workers, request.force, progress)

    shown = sorted(list(zip(labels, keys))[:_TABLE_ROWS], key=lambda row: row[0] or 0)
    rows = [(spelled(key), str(label), f'{counts[key]:,}') for label, key in shown]
    if rest := keys[_TABLE_ROWS:]:
        rows.append((plural(len(rest), 'other'), '', f'{sum(counts[key] for key in rest):,}'))
    patch = {k: v for s in readers for k, v in moved_masks(s, source, request.destination).items()}
    advice = (
        f'Point the mask folder (data_prefix.seg_map_path, or your list) at {request.destination}. '
        'The masks there end in .png.'
    )
    table = Table(('stored', 'id', 'pixels'), rows)
    return Converted([_outcome(request, plural(len(paths), 'mask'))], advice, table, patch)


def _preset(keys: list[Stored], recipe: MaskRecipe, readers: list[MaskSource]) -> dict[Stored, int]:
    void = recipe.ignore_index
    mapping: dict[Stored, int] = {}
    if recipe.preset == 'binary':
        return {0: 0, 255: 1} if recipe.stray else {0: 0, 1: 1, 255: 1}
    if recipe.preset == 'cityscapes':
        mapping.update([*train_ids(void).items(), (255, void), (-1, void)])
        return mapping
    if recipe.preset == 'dense':
        if any(isinstance(key, tuple) for key in keys) or len(keys) > 255:
            raise CannotRun('--dense is for up to 255 grey levels; colours need --map or --palette')
        return {level: label for label, level in enumerate(sorted(keys))}
    source = next((source for source in readers if source.classes.colours), None)
    if source is None:
        raise CannotRun('--palette needs --config, with a palette in its metainfo')
    first = int(source.mapping.values.reduce_zero)
    if first:
        mapping[0] = 0  # black stays unlabelled
    for label, colour in enumerate(source.classes.colours, first):
        mapping[convert_masks.colour_key(colour)] = label
    return mapping
