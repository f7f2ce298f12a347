"""Read an export, convert what the host cannot read, and point a base config at the result."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from functools import partial
from typing import Sequence

from mmlabelcheck.core.errors import CannotRun, OpenChoice
from mmlabelcheck.core.exports import Export, NewData, Omission, Task
from mmlabelcheck.core.words import plural
from mmlabelcheck.engine.options import Options
from mmlabelcheck.engine.workplace import Workplace
from mmlabelcheck.formats.archive import is_packed, unpack_export
from mmlabelcheck.formats.common.class_lists import parse_stored_value, rival_lists
from mmlabelcheck.formats.common.export_folder import ExportFolder, left_out
from mmlabelcheck.formats.common.output import write_draft_file
from mmlabelcheck.formats.labelme import list_inner_images
from mmlabelcheck.formats.recognition import explain_missing_export, find_export, serves
from mmlabelcheck.formats.record import name_within
from mmlabelcheck.hosts.openmmlab.runtime.environment import is_installed
from mmlabelcheck.init.bases import Base, open_base
from mmlabelcheck.init.boxes import box_data, settle_crowds
from mmlabelcheck.init.class_names import name_classes, name_stored_values
from mmlabelcheck.init.configs import Configs, WriteConfigs
from mmlabelcheck.init.corrections import apply_corrections
from mmlabelcheck.init.masks import mask_data
from mmlabelcheck.init.options import Correction, Earlier, InitOptions, Places
from mmlabelcheck.init.output_folder import OutputFolder
from mmlabelcheck.init.painting import paint_masks
from mmlabelcheck.scan.scanner import Scanner, Share

_SMALL_MODELS: dict[Task, str] = {
    'masks': 'mmseg::segformer/segformer_mit-b0_8xb2-160k_ade20k-512x512.py',
    'boxes': 'mmdet::rtmdet/rtmdet_tiny_8xb32-300e_coco.py',
    'instances': 'mmdet::rtmdet/rtmdet-ins_tiny_8xb32-300e_coco.py',
}
_NEEDS = {'masks': 'masks or outlines', 'boxes': 'boxes', 'instances': 'the outline of each object'}
# To leave out more than this share of the files, and more than so many, needs the user's consent.
_LARGE_SHARE, _FEW_FILES = 0.25, 4


@dataclass(frozen=True)
class Converted:
    """An export, made ready for one base."""

    base: Base
    data: NewData
    configs: Configs
    output: OutputFolder
    corrections: Sequence[Correction]  # These still hold.


def convert_export(
    arguments: InitOptions, places: Places, earlier: Earlier, workplace: Workplace, options: Options
) -> Converted:
    """All new files go into the draft."""
    target = places.draft.path
    load = partial(open_base, imports=arguments.imports, workplace=workplace, options=options)
    base = load(arguments.base) if arguments.base else None
    folder, notes = _open_folder(arguments, target)
    task = base.task if base else None
    export = find_export(folder, task)
    if export is None:
        raise explain_missing_export(folder)
    if not export.items:
        why = '; '.join(export.notes)
        raise CannotRun(f'{folder.root} has {export.labels}, but none of their images: {why}')
    notes.append(
        f'found {plural(len(export.items), "image")} with {export.labels} in {folder.root}'
    )
    corrections: list[Correction] = []
    if arguments.corrections:
        export, corrections = apply_corrections(export, folder, arguments.corrections, task)
    if base is None:
        base = load(_SMALL_MODELS[_task_for(export)])
        notes.append(f'chose the small model {base.name}; --base gives another')
    _check_base(base, export, arguments)
    export = _drop_loose_images(_drop_doubtful_names(export, folder, arguments), folder, earlier)
    if not arguments.leave_out:
        _ask_about_omissions(export)
    output = OutputFolder(
        folder.root,
        target,
        arguments.val_share,
        Scanner(options.workers, options.use_cache, options.progress),
        options.progress or (lambda done, total: None),
        earlier,
        notes,
    )
    data = make_labels(export, base.task, arguments, output)
    trained = sum(one.split == 'train' for one in output.images.values())
    already_read = Share(dict(output.scanner.results))
    write = WriteConfigs(arguments, base, data, output.data, places, trained, already_read)
    configs = workplace.run(base.subject, write, options)
    output.notes += configs.notes
    return Converted(base, data, configs, output, corrections)


def _open_folder(arguments: InitOptions, target: str) -> tuple[ExportFolder, list[str]]:
    """Images that lie in a zip file, or inside their label files, are unpacked first."""
    given, unpacked = os.path.normpath(arguments.data), os.path.join(target, 'unpacked')
    if is_packed(given):
        unpack_export(given, unpacked)
    folder = ExportFolder(unpacked if os.path.isdir(unpacked) else given, arguments.answers)
    for path, image in list_inner_images(folder):
        if not os.path.isdir(unpacked):
            unpack_export(given, unpacked)
        write_draft_file(os.path.join(unpacked, folder.relative(path)), image)
    if not os.path.isdir(unpacked):
        return folder, []
    return ExportFolder(unpacked, arguments.answers), [f'unpacked {given} into {unpacked}']


def _task_for(export: Export) -> Task:
    if (
        export.has_masks
        or export.is_semantic
        or (export.has_outlines and not is_installed('mmdet'))
    ):
        return 'masks'
    return 'instances' if export.has_outlines and not export.has_only_rectangles else 'boxes'


def _check_base(base: Base, export: Export, arguments: InitOptions) -> None:
    files = base.files if os.path.exists(arguments.output) else ()
    if any(os.path.samefile(arguments.output, file) for file in files):
        raise CannotRun(f'{arguments.output} is the base or one of its bases; choose a new name')
    if not serves(export, base.task):
        bare = export.count_bare_boxes()
        has = (
            'masks of classes' if export.has_masks else f'{plural(bare, "object")} with only a box'
        )
        raise CannotRun(
            f'{base.name} needs {_NEEDS[base.task]}, and the export has {has}. Without --base, a '
            'model is chosen that suits it.'
        )
    if not export.has_masks and arguments.ignore is not None:
        raise CannotRun(f'{export.format} labels have no stored values to ignore')


def _drop_doubtful_names(export: Export, folder: ExportFolder, arguments: InitOptions) -> Export:
    """Masks and YOLO files hold ids, so the order of the names decides what they mean."""
    rivals = rival_lists(folder) if export.has_masks or export.stores_ids else []
    if rivals and not arguments.classes:
        answers = [(['--classes', ','.join(one.names)], f'as in {one.origin}') for one in rivals]
        raise OpenChoice('the export lists its classes in two orders', answers)
    return replace(export, classes=None) if rivals else export


def _drop_loose_images(export: Export, folder: ExportFolder, earlier: Earlier) -> Export:
    """Where the export has train and val, nothing says what its other images are for."""
    if not {'train', 'val'} <= {item.split for item in export.items}:
        return export
    loose = [
        item.image
        for item in export.items
        if not item.split and name_within(folder.root, item.image) not in earlier.splits
    ]
    unused = set(loose)
    items = [item for item in export.items if item.image not in unused]
    notes = [*export.notes, *left_out('image', 'of no split', loose)]
    return replace(export, items=items, notes=notes)


def is_a_large_loss(lost: int, total: int) -> bool:
    return lost > max(_FEW_FILES, _LARGE_SHARE * total)


def _ask_about_omissions(export: Export) -> None:
    omissions = [note for note in export.notes if isinstance(note, Omission) and note.files]
    files = sum(note.files for note in omissions)
    if unread := [one for one in export.notes if isinstance(one, Omission) and one.needs_consent]:
        raise OpenChoice(
            f'not all labels can be used: {"; ".join(unread)}',
            [(['--leave-out'], 'go on without those labels; otherwise correct the export first')],
        )
    if is_a_large_loss(files, files + len(export.items)):
        raise OpenChoice(
            f'only {plural(len(export.items), "image")} can be used: {"; ".join(omissions)}',
            [(['--leave-out'], 'go on without those files; otherwise complete the export first')],
        )


def make_labels(
    export: Export, task: Task, arguments: InitOptions, output: OutputFolder
) -> NewData:
    if export.has_masks:
        output.notes += export.notes
        listed, given = name_stored_values(export, arguments, output.earlier)
        ignore = None if arguments.ignore is None else parse_stored_value(arguments.ignore)
        return mask_data(replace(export, classes=listed), given, ignore, arguments.stray, output)
    export = name_classes(export, arguments, task, output.earlier)
    if task != 'masks':
        export = settle_crowds(export, arguments.crowds)
    output.notes += export.notes
    if not any(item.shapes for item in export.items):
        raise CannotRun(
            '; '.join([f'no image in {output.data} has a labelled object', *export.notes])
        )
    return paint_masks(export, output) if task == 'masks' else box_data(export, output)
