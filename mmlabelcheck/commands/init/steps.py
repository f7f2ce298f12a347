"""The steps of `init`, in order."""

from __future__ import annotations

import os
import shutil
from dataclasses import dataclass, replace
from typing import Iterator, Sequence

from mmlabelcheck.commands.fix.child_config import path_from
from mmlabelcheck.commands.fix.steps import Repairs
from mmlabelcheck.commands.init.boxes import box_data, with_chosen_classes, with_crowds_settled
from mmlabelcheck.commands.init.masks import mask_data, painted_data
from mmlabelcheck.commands.init.new_config import SHARED, new_config
from mmlabelcheck.commands.init.output_folder import Workshop
from mmlabelcheck.core.classes import is_background
from mmlabelcheck.core.errors import CannotRun, OpenChoice
from mmlabelcheck.core.exports import Export, NamedClasses, NewData, Task
from mmlabelcheck.core.keys import Tree, lookup, patched
from mmlabelcheck.core.recipes import Stored
from mmlabelcheck.core.report import Report
from mmlabelcheck.core.setting import Patch
from mmlabelcheck.core.shell import as_argument, shell
from mmlabelcheck.core.words import plural
from mmlabelcheck.engine.options import Options
from mmlabelcheck.engine.session import Session
from mmlabelcheck.formats.common.class_lists import rival_lists
from mmlabelcheck.formats.common.export_folder import ExportFolder
from mmlabelcheck.formats.common.output import overlap, write_atomically
from mmlabelcheck.formats.common.per_image import with_names
from mmlabelcheck.formats.recognition import find_export, no_export, serves
from mmlabelcheck.hosts.openmmlab.adaptation import data_patch, plugin_patch
from mmlabelcheck.hosts.openmmlab.bases import Base, open_base, training_script
from mmlabelcheck.hosts.openmmlab.project import OpenMMLabProject
from mmlabelcheck.hosts.openmmlab.runtime.environment import installed
from mmlabelcheck.hosts.registry import open_project
from mmlabelcheck.labels.patches import new_classes_patch, reduce_zero_patch, void_patch
from mmlabelcheck.scan.scanner import Scanner

_SMALL_MODELS: dict[Task, str] = {
    'masks': 'mmseg::segformer/segformer_mit-b0_8xb2-160k_ade20k-512x512.py',
    'boxes': 'mmdet::rtmdet/rtmdet_tiny_8xb32-300e_coco.py',
    'instances': 'mmdet::rtmdet/rtmdet-ins_tiny_8xb32-300e_coco.py',
}
_NEEDS = {'masks': 'masks or outlines', 'boxes': 'boxes', 'instances': 'the outline of each object'}


@dataclass(frozen=True)
class Wishes:
    """The arguments of `init`."""

    data: str
    output: str
    base: str | None = None
    classes: NamedClasses | None = None
    ignore: Stored | None = None
    val_share: float = 0.2
    labels: str = ''
    force: bool = False
    imports: Sequence[str] = ()
    crowds: str | None = None

    @property
    def folder(self) -> str:
        return os.path.splitext(self.output)[0] + '_labels'


@dataclass(frozen=True)
class Initialised:
    """What `init` did."""

    notes: Sequence[str]
    report: Report  # of the new config
    command: str  # starts the training


def init(wishes: Wishes, options: Options) -> Initialised:
    _check_places(wishes)
    folder = ExportFolder(os.path.normpath(wishes.data), wishes.labels)
    base = open_base(wishes.base, tuple(wishes.imports)) if wishes.base else None
    export = find_export(folder, base.task if base else None)
    if export is None:
        raise no_export(folder)
    if not export.items:
        raise CannotRun(f'{folder.root} has {export.labels}, but none of their images')
    notes = [f'found {plural(len(export.items), "image")} with {export.labels} in {folder.root}']
    if base is None:
        base = open_base(_SMALL_MODELS[_task_for(export)], tuple(wishes.imports))
        notes.append(f'chose the small model {base.name}; --base gives another')
    _check_base(base, export, wishes)
    export = _without_doubtful_names(export, folder, wishes)
    scanner = Scanner(options.workers, options.use_cache, options.progress)
    progress = options.progress or (lambda done, total: None)
    shop = Workshop(
        folder.root, wishes.folder, wishes.val_share, wishes.force, scanner, progress, notes
    )
    is_new = not os.path.lexists(wishes.folder)
    try:
        tree = _adapted(base, _new_data(export, base.task, wishes, shop), shop, options)
        text = _text(base, tree, wishes.output)
    except BaseException:
        if is_new:
            shutil.rmtree(wishes.folder, ignore_errors=True)
        raise
    write_atomically(wishes.output, text.encode())
    # The verdict is on the file as written, not on what we meant it to say.
    result = Session(open_project(wishes.output, imports=wishes.imports), options, scanner=scanner)
    script = training_script(tree.get('default_scope') or 'mmseg')
    return Initialised(
        notes, result.report(), shell(['python', script, as_argument(wishes.output)])
    )


def _check_places(wishes: Wishes) -> None:
    output = wishes.output
    if not output.endswith('.py'):
        raise CannotRun(f'the new config has to be a .py file, not {output}')
    if not 0 < wishes.val_share < 1:
        raise CannotRun(f'--val-share is a number between 0 and 1, not {wishes.val_share}')
    if overlap(output, wishes.data) or overlap(wishes.folder, wishes.data):
        raise CannotRun(
            f'{output} and {wishes.folder} have to lie outside {wishes.data}, which stays as it is'
        )
    if os.path.exists(output) and not wishes.force:
        raise CannotRun(f'{output} exists; --force replaces it')


def _task_for(export: Export) -> Task:
    if export.has_masks or (export.has_outlines and not installed('mmdet')):
        return 'masks'
    return 'instances' if export.has_outlines and not export.has_only_rectangles else 'boxes'


def _check_base(base: Base, export: Export, wishes: Wishes) -> None:
    files = base.project.files() if os.path.exists(wishes.output) else ()
    if any(os.path.samefile(wishes.output, file) for file in files):
        raise CannotRun(f'{wishes.output} is the base or one of its bases; choose a new name')
    if not serves(export, base.task):
        bare = sum(not shape.outline for item in export.items for shape in item.shapes)
        has = (
            'masks of classes' if export.has_masks else f'{plural(bare, "object")} with only a box'
        )
        raise CannotRun(
            f'{base.name} needs {_NEEDS[base.task]}, and the export has {has}. Without --base, a '
            'model is chosen that suits it.'
        )
    if not export.has_masks and (
        wishes.ignore is not None or (wishes.classes and wishes.classes.values)
    ):
        raise CannotRun(f'{export.format} labels have no stored values to ignore or to name')


def _without_doubtful_names(export: Export, folder: ExportFolder, wishes: Wishes) -> Export:
    """Masks and YOLO files hold ids, so the order of the names decides what they mean."""
    rivals = rival_lists(folder) if export.has_masks or export.stores_ids else []
    if rivals and not wishes.classes:
        readings = [(['--classes', ','.join(one.names)], f'as in {one.origin}') for one in rivals]
        raise OpenChoice('the export lists its classes in two orders', readings)
    return replace(export, classes=None) if rivals else export


def _new_data(export: Export, task: Task, wishes: Wishes, shop: Workshop) -> NewData:
    given = wishes.classes
    if export.has_masks:
        shop.notes += export.notes
        return mask_data(export, given, wishes.ignore, shop)
    if export.stores_ids:
        counts_from_0 = export.classes and 0 in (export.classes.values or [0])
        listed = export.classes.names if export.classes and counts_from_0 else ()
        selects = given and set(given.names) <= set(listed)
        export = with_names(export, given if given and not selects else export.classes)
        given = given if selects else None
    if given and task == 'masks':
        given = given._replace(names=[name for name in given.names if not is_background(name)])
    export = with_chosen_classes(export, given)
    if task != 'masks':
        export = with_crowds_settled(export, wishes.crowds)
    shop.notes += export.notes
    if not any(item.shapes for item in export.items):
        raise CannotRun(f'no image in {shop.data} has a labelled object')
    return painted_data(export, shop) if task == 'masks' else box_data(export, shop)


def _adapted(base: Base, data: NewData, shop: Workshop, options: Options) -> Tree:
    root = base.project.root({})
    try:
        with base.project.host():
            tree = patched(
                root.value, {**plugin_patch(root), **data_patch(root, data, base.task, shop.data)}
            )
    except CannotRun as error:
        raise CannotRun(f'cannot adapt {base.name}: {error}') from None
    for patch in _label_patches(tree, data):
        tree = patched(tree, patch)
    session = Session(OpenMMLabProject(tree, None), options, scanner=shop.scanner)
    repairs = Repairs(session, (), shop.folder, shop.force, by_contents=False)
    shop.notes += [f'repaired {change.comment}' for change in repairs.run()] + repairs.notes
    return patched(tree, repairs.patch)


def _label_patches(tree: Tree, data: NewData) -> Iterator[Patch]:
    setup = OpenMMLabProject(tree, None).setup({}, with_data=False)
    yield new_classes_patch(setup, len(data.names))
    if setup.masks:
        yield reduce_zero_patch(setup, setup.masks, data.reduce_zero)
        yield void_patch(setup, data.void, len(data.names))


def _text(base: Base, tree: Tree, output: str) -> str:
    dataset = tree['train_dataloader']
    while 'dataset' in dataset:
        dataset = dataset['dataset']
    variables = {name: dataset[name] for name in SHARED if dataset[name] is not None}
    name = base.name if base.is_shipped else path_from(output, base.name)
    remarks = ['Written by `mmlabelcheck init`. Its paths start at the folder in which that ran.']
    for key, unit in (('max_iters', 'iteration'), ('max_epochs', 'epoch')):
        if isinstance(length := lookup(tree, f'train_cfg.{key}'), int):
            remarks.append(f'The schedule is that of the base: {plural(length, unit)}.')
    return new_config(name, base.project.tree, tree, variables, remarks)
