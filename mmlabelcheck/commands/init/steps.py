"""The steps of `init`, in order."""

from __future__ import annotations

import os
import shutil
from dataclasses import dataclass, replace
from typing import Iterator, Sequence

from mmlabelcheck.commands.fix.child_config import path_from
from mmlabelcheck.commands.fix.steps import Repairs
from mmlabelcheck.commands.init.boxes import box_data, select_classes, settle_crowds
from mmlabelcheck.commands.init.masks import mask_data, paint_masks
from mmlabelcheck.commands.init.new_config import SHARED, new_config
from mmlabelcheck.commands.init.output_folder import OutputFolder
from mmlabelcheck.core.classes import is_background
from mmlabelcheck.core.errors import CannotRun, OpenChoice
from mmlabelcheck.core.exports import Export, NamedClasses, NewData, Task
from mmlabelcheck.core.keys import Tree, apply_patch, lookup
from mmlabelcheck.core.recipes import Stored
from mmlabelcheck.core.report import Report
from mmlabelcheck.core.setting import Patch
from mmlabelcheck.core.shell import make_path_argument, shell
from mmlabelcheck.core.words import plural
from mmlabelcheck.engine.options import Options
from mmlabelcheck.engine.session import Session
from mmlabelcheck.formats.common.class_lists import rival_lists
from mmlabelcheck.formats.common.export_folder import ExportFolder
from mmlabelcheck.formats.common.output import overlap, write_atomically
from mmlabelcheck.formats.common.per_image import name_shapes
from mmlabelcheck.formats.recognition import explain_missing_export, find_export, serves
from mmlabelcheck.hosts.openmmlab.adaptation import data_patch, plugin_patch
from mmlabelcheck.hosts.openmmlab.bases import Base, open_base, training_script
from mmlabelcheck.hosts.openmmlab.project import OpenMMLabProject
from mmlabelcheck.hosts.openmmlab.runtime.environment import is_installed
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
class InitOptions:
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


def init(arguments: InitOptions, options: Options) -> Initialised:
    _check_places(arguments)
    folder = ExportFolder(os.path.normpath(arguments.data), arguments.labels)
    base = open_base(arguments.base, tuple(arguments.imports)) if arguments.base else None
    export = find_export(folder, base.task if base else None)
    if export is None:
        raise explain_missing_export(folder)
    if not export.items:
        raise CannotRun(f'{folder.root} has {export.labels}, but none of their images')
    notes = [f'found {plural(len(export.items), "image")} with {export.labels} in {folder.root}']
    if base is None:
        base = open_base(_SMALL_MODELS[_task_for(export)], tuple(arguments.imports))
        notes.append(f'chose the small model {base.name}; --base gives another')
    _check_base(base, export, arguments)
    export = _drop_doubtful_names(export, folder, arguments)
    scanner = Scanner(options.workers, options.use_cache, options.progress)
    progress = options.progress or (lambda done, total: None)
    output = OutputFolder(
        folder.root,
        arguments.folder,
        arguments.val_share,
        arguments.force,
        scanner,
        progress,
        notes,
    )
    is_new = not os.path.lexists(arguments.folder)
    try:
        tree = _adapted(base, _new_data(export, base.task, arguments, output), output, options)
        text = _text(base, tree, arguments.output)
    except BaseException:
        if is_new:
            shutil.rmtree(arguments.folder, ignore_errors=True)
        raise
    write_atomically(arguments.output, text.encode())
    # The verdict is on the file as written, not on what we meant it to say.
    result = Session(
        open_project(arguments.output, imports=arguments.imports), options, scanner=scanner
    )
    script = training_script(tree.get('default_scope') or 'mmseg')
    return Initialised(
        notes, result.report(), shell(['python', script, make_path_argument(arguments.output)])
    )


def _check_places(arguments: InitOptions) -> None:
    output = arguments.output
    if not output.endswith('.py'):
        raise CannotRun(f'the new config has to be a .py file, not {output}')
    if not 0 < arguments.val_share < 1:
        raise CannotRun(f'--val-share is a number between 0 and 1, not {arguments.val_share}')
    if overlap(output, arguments.data) or overlap(arguments.folder, arguments.data):
        raise CannotRun(
            f'{output} and {arguments.folder} have to lie outside {arguments.data}, '
            'which stays as it is'
        )
    if os.path.exists(output) and not arguments.force:
        raise CannotRun(f'{output} exists; --force replaces it')


def _task_for(export: Export) -> Task:
    if export.has_masks or (export.has_outlines and not is_installed('mmdet')):
        return 'masks'
    return 'instances' if export.has_outlines and not export.has_only_rectangles else 'boxes'


def _check_base(base: Base, export: Export, arguments: InitOptions) -> None:
    files = base.project.files() if os.path.exists(arguments.output) else ()
    if any(os.path.samefile(arguments.output, file) for file in files):
        raise CannotRun(f'{arguments.output} is the base or one of its bases; choose a new name')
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
        arguments.ignore is not None or (arguments.classes and arguments.classes.values)
    ):
        raise CannotRun(f'{export.format} labels have no stored values to ignore or to name')


def _drop_doubtful_names(export: Export, folder: ExportFolder, arguments: InitOptions) -> Export:
    """Masks and YOLO files hold ids, so the order of the names decides what they mean."""
    rivals = rival_lists(folder) if export.has_masks or export.stores_ids else []
    if rivals and not arguments.classes:
        answers = [(['--classes', ','.join(one.names)], f'as in {one.origin}') for one in rivals]
        raise OpenChoice('the export lists its classes in two orders', answers)
    return replace(export, classes=None) if rivals else export


def _new_data(export: Export, task: Task, arguments: InitOptions, output: OutputFolder) -> NewData:
    given = arguments.classes
    if export.has_masks:
        output.notes += export.notes
        return mask_data(export, given, arguments.ignore, output)
    if export.stores_ids:
        counts_from_0 = export.classes and 0 in (export.classes.values or [0])
        listed = export.classes.names if export.classes and counts_from_0 else ()
        selects = given and set(given.names) <= set(listed)
        export = name_shapes(export, given if given and not selects else export.classes)
        given = given if selects else None
    if given and task == 'masks':
        given = given._replace(names=[name for name in given.names if not is_background(name)])
    export = select_classes(export, given)
    if task != 'masks':
        export = settle_crowds(export, arguments.crowds)
    output.notes += export.notes
    if not any(item.shapes for item in export.items):
        raise CannotRun(f'no image in {output.data} has a labelled object')
    return paint_masks(export, output) if task == 'masks' else box_data(export, output)


def _adapted(base: Base, data: NewData, output: OutputFolder, options: Options) -> Tree:
    root = base.project.root({})
    try:
        with base.project.host():
            tree = apply_patch(
                root.value, {**plugin_patch(root), **data_patch(root, data, base.task, output.data)}
            )
    except CannotRun as error:
        raise CannotRun(f'cannot adapt {base.name}: {error}') from None
    for patch in _label_patches(tree, data):
        tree = apply_patch(tree, patch)
    session = Session(OpenMMLabProject(tree, None), options, scanner=output.scanner)
    repairs = Repairs(session, (), output.folder, output.force, by_contents=False)
    output.notes += [f'repaired {change.comment}' for change in repairs.run()] + repairs.notes
    return apply_patch(tree, repairs.patch)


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
