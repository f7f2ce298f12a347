"""`update`: convert an export again, and keep the splits, the class ids and the user's config."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from typing import Any, Iterable, Mapping, NamedTuple, Sequence

from mmlabelcheck.core.errors import CannotRun, OpenChoice
from mmlabelcheck.core.exports import NewData
from mmlabelcheck.core.outcome import Evidence
from mmlabelcheck.core.record import RECORD_KEY, EmptiedImages, Record
from mmlabelcheck.core.report import Finding, Report, Table
from mmlabelcheck.core.scan_results import ScanResults
from mmlabelcheck.core.setup import Setup
from mmlabelcheck.core.shell import make_path_argument, shell
from mmlabelcheck.core.words import plural, quoted
from mmlabelcheck.engine.options import Options
from mmlabelcheck.engine.workplace import Subject, Workplace, open_workplace
from mmlabelcheck.formats.archive import is_packed, unpack_export
from mmlabelcheck.formats.common.new_folder import Draft, open_draft
from mmlabelcheck.formats.common.output import overlap, write_atomically
from mmlabelcheck.formats.common.text import read_text
from mmlabelcheck.formats.record import locate_labels_folder, read_record
from mmlabelcheck.hosts.base import Project
from mmlabelcheck.init.class_names import add_class_option
from mmlabelcheck.init.conversion import convert_export, is_a_large_loss
from mmlabelcheck.init.delivery import ChangedImage, Delivery
from mmlabelcheck.init.dry_run import open_updated
from mmlabelcheck.init.options import Correction, Earlier, InitOptions, Places
from mmlabelcheck.init.steps import (
    Initialised,
    check_places,
    check_result,
    compute_text_checksum,
    respelling_errors,
    write_record,
)
from mmlabelcheck.rules.files.export_changed import check_emptied_images


class Request(NamedTuple):
    """The arguments of `update`."""

    config: str
    given: Mapping[str, Any]  # These are the arguments of `init` that the user now sets anew.
    force: bool = False
    dry_run: bool = False
    keeps_val: bool = False
    patch: str | None = None


@dataclass(frozen=True)
class Updated(Initialised):
    """What `update` did, or would do."""

    images: Sequence[ChangedImage]
    classes: Table
    draft: Draft  # The report of a dry run names the files in it.


def update(request: Request, options: Options) -> Updated:
    config, given = request.config, request.given
    with open_workplace() as workplace:
        subject = Subject.from_config(config, imports=given.get('imports') or ())
        path = workplace.run(subject, _find_record, options)
        record = _read_record(config, path)
        folder = os.path.normpath(locate_labels_folder(path or '', record))
        # A saved config may still read an earlier version.
        folders = ((n, os.path.join(folder, f'v{n}')) for n in count(record.version + 1))
        version, target = next(one for one in folders if not os.path.lexists(one[1]))
        with open_draft(target) as draft, respelling_errors(draft):
            return _update(request, record, version, Places(folder, draft), workplace, options)


def _update(
    request: Request,
    record: Record,
    version: int,
    places: Places,
    workplace: Workplace,
    options: Options,
) -> Updated:
    config, given, draft = request.config, request.given, places.draft
    arguments = _merge_arguments(record, given)
    check_places(arguments, places.folder)
    old_text = read_text(places.data_config)
    if compute_text_checksum(old_text) != record.data_config and not request.force:
        raise CannotRun(
            f'{places.data_config} was edited, and an update replaces it. Move those edits '
            f'into {config}, and add --force'
        )
    if request.patch:
        correction = _copy_patch(request.patch, draft)
        arguments = replace(arguments, corrections=[*arguments.corrections, correction])
    earlier = replace(_recall(record, given.get('classes')), keeps_val=request.keeps_val)
    try:
        converted = convert_export(arguments, places, earlier, workplace, options)
    except CannotRun as error:
        if request.patch:  # The user knows the delivery, and not its copy.
            error.args = (str(error).replace(arguments.corrections[-1].folder, request.patch),)
        raise
    renames = _find_renames(record, converted.data, earlier)
    delivery = Delivery(record.images, converted.output.images, renames)
    if not given.get('leave_out'):
        _ask_about_removals(len(delivery.select('removed')), len(record.images), arguments.data)
    text = write_record(arguments, places, converted, version)
    if request.dry_run:
        opener = partial(open_updated, places.data_config, converted.configs.tree)
        done = check_result(config, arguments, draft, converted, workplace, options, opener)
        notes = [re.sub('^wrote ', 'would write ', note) for note in done.notes]
    else:
        if read_text(places.data_config) != old_text:
            raise CannotRun(f'{places.data_config} has changed meanwhile; run this again')
        draft.publish()
        write_atomically(places.data_config, text.encode())
        done = check_result(config, arguments, draft, converted, workplace, options)
        switch = f'{places.data_config} now names the new labels; no old labels were deleted'
        notes = [*done.notes, switch]
    names = converted.data.names
    dropped = [name for name in record.names if renames.get(name, name) not in names]
    notes += [delivery.summarise(), *_describe_classes(record, names, renames, dropped)]
    notes += delivery.describe_emptied_classes(names)
    unit = 'masks' if converted.data.values else 'objects'
    report = _warn_of_lost_labels(done.report, delivery, arguments.data)
    table = delivery.tabulate_classes([*names, *dropped], unit)
    return Updated(notes, report, done.command, delivery.images, table, draft)


def _copy_patch(path: str, draft: Draft) -> Correction:
    """Later updates read the copy, so the delivery itself may be deleted."""
    if not (os.path.isdir(path) or (os.path.isfile(path) and is_packed(path))):
        raise CannotRun(f'--patch takes a folder or a zip file, and {path} is neither')
    if overlap(path, draft.path):
        raise CannotRun(f'{path} holds the labels that are in use; give the patch its own folder')
    copy = os.path.join(draft.path, 'patch')
    os.makedirs(copy)
    unpack_export(path, copy)
    return Correction(copy, None)


def _describe_classes(
    record: Record, names: Sequence[str], renames: Mapping[str, str], dropped: Sequence[str]
) -> list[str]:
    notes = [f'the class {old!r} is now called {new!r}' for old, new in renames.items()]
    if dropped:
        notes.append(f'removed {quoted(dropped)}; the classes that follow get lower ids')
    if added := [name for name in names if name not in (*record.names, *renames.values())]:
        notes.append(f'added {plural(len(added), "class")} after the old ones: {quoted(added)}')
    return notes


def _warn_of_lost_labels(report: Report, delivery: Delivery, export: str) -> Report:
    images = {os.path.join(export, one.path): one.split for one in delivery.select('emptied')}
    evidence = Evidence(Setup(), ScanResults(), observed=(EmptiedImages(images),))
    found = [one for one in check_emptied_images.run(evidence) if isinstance(one, Finding)]
    return replace(report, findings=(*report.findings, *found))


def _merge_arguments(record: Record, given: Mapping[str, Any]) -> InitOptions:
    arguments = InitOptions(**{**record.options, **given, 'classes': record.options['classes']})
    if given.get('classes') is not None:
        arguments = add_class_option(arguments, given['classes'], record.names)
    corrections = [Correction(*one) for one in arguments.corrections]
    return replace(arguments, force=False, split_like=None, corrections=corrections)


def _recall(record: Record, option: str | None) -> Earlier:
    """``option`` is the text of --classes, if the user now gives that."""
    splits = {name: image.split for name, image in record.images.items()}
    listed = [name.strip() for name in option.split(',')] if option and '=' not in option else ()
    return Earlier(record.names, record.values, splits, bool(option), listed)


def _find_renames(record: Record, data: NewData, earlier: Earlier) -> dict[str, str]:
    """Return the new name of each class that has got one."""
    pairs: Iterable[tuple[str, str]] = zip(record.names, data.names)
    if earlier.listed:  # A class may have gone, so only a stored value links two names.
        pairs = [
            (old, data.values[key]) for key, old in record.values.items() if key in data.values
        ]
    return {old: new for old, new in pairs if old not in data.names}


def _find_record(project: Project, options: Options) -> str | None:
    setting = project.current(RECORD_KEY)
    return setting.value if setting and isinstance(setting.value, str) else None


def _read_record(config: str, path: str | None) -> Record:
    if path is not None:
        if not os.path.isfile(path):
            raise CannotRun(f'{path} is missing; run this from the folder where `init` ran')
        return read_record(path)
    other = os.path.splitext(config)[0] + '_2.py'
    words = ['-o', make_path_argument(other), '--split-like', make_path_argument(config)]
    raise CannotRun(
        f'{config} has no record of its export, since an older `init` wrote it, or a person did. '
        f'It keeps working as it is. To give it new labels, run '
        f'`{shell(["mmlabelcheck", "init", "EXPORT", *words])}` with your earlier options, and '
        'copy your edits into that config. It keeps the split and the class ids'
    )


def _ask_about_removals(removed: int, before: int, export: str) -> None:
    """A delivery of only the new images would replace the dataset."""
    if is_a_large_loss(removed, before):
        raise OpenChoice(
            f'{export} lacks {removed:,} of the {before:,} images that are in use',
            [
                (
                    ['--leave-out'],
                    'go on without them; otherwise put old and new files into one export',
                ),
                (['--patch', export], 'instead of --data, if it holds only corrected labels'),
            ],
        )
