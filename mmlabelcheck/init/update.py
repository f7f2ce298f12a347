"""`update`: convert an export again, and keep the splits, the class ids and the user's config."""

from __future__ import annotations

import os
from collections import Counter, defaultdict
from dataclasses import replace
from itertools import count
from typing import Any, Iterable, Mapping, Sequence, Tuple

from mmlabelcheck.core.errors import CannotRun, OpenChoice
from mmlabelcheck.core.exports import NewData
from mmlabelcheck.core.record import RECORD_KEY, Record, RecordedImage
from mmlabelcheck.core.report import Table
from mmlabelcheck.core.shell import make_path_argument, shell
from mmlabelcheck.core.words import listed, plural, quoted
from mmlabelcheck.engine.options import Options
from mmlabelcheck.engine.workplace import Subject, Workplace, open_workplace
from mmlabelcheck.formats.common.new_folder import open_draft
from mmlabelcheck.formats.common.output import write_atomically
from mmlabelcheck.formats.common.text import read_text
from mmlabelcheck.formats.record import locate_labels_folder, read_record
from mmlabelcheck.hosts.base import Project
from mmlabelcheck.init.class_names import add_class_option
from mmlabelcheck.init.conversion import convert_export, is_a_large_loss
from mmlabelcheck.init.options import Earlier, InitOptions, Places
from mmlabelcheck.init.output_folder import match_names
from mmlabelcheck.init.steps import (
    Initialised,
    check_places,
    check_result,
    compute_text_checksum,
    respelling_errors,
    write_record,
)

_Images = Mapping[str, RecordedImage]
_Pairs = Sequence[Tuple[RecordedImage, RecordedImage]]  # Each is an image before and after.
_NO_IMAGE = RecordedImage('train', {})


def update(config: str, given: Mapping[str, Any], force: bool, options: Options) -> Initialised:
    """``given`` are the arguments of `init` that the user now sets anew."""
    with open_workplace() as workplace:
        return _update(config, given, force, workplace, options)


def _update(
    config: str, given: Mapping[str, Any], force: bool, workplace: Workplace, options: Options
) -> Initialised:
    subject = Subject.from_config(config, imports=given.get('imports') or ())
    path = workplace.run(subject, _find_record, options)
    record = _read_record(config, path)
    folder = os.path.normpath(locate_labels_folder(path or '', record))
    arguments = _merge_arguments(record, given)
    check_places(arguments, folder)
    # A saved config may still read an earlier version.
    folders = ((n, os.path.join(folder, f'v{n}')) for n in count(record.version + 1))
    version, target = next(one for one in folders if not os.path.lexists(one[1]))
    with open_draft(target) as draft, respelling_errors(draft):
        places = Places(folder, draft)
        old_text = read_text(places.data_config)
        is_edited = compute_text_checksum(old_text) != record.data_config
        if is_edited and not force:
            raise CannotRun(
                f'{places.data_config} was edited, and an update replaces it. Move those edits '
                f'into {config}, and add --force'
            )
        earlier = _recall(record, given.get('classes'))
        converted = convert_export(arguments, places, earlier, workplace, options)
        names = converted.data.names
        renames = _find_renames(record, converted.data, earlier)
        pairs = _pair_images(_rename_labels(record.images, renames), converted.output.images)
        if not given.get('leave_out'):
            _ask_about_removals(pairs, arguments.data)
        text = write_record(arguments, places, converted, version)
        if read_text(places.data_config) != old_text:
            raise CannotRun(f'{places.data_config} has changed meanwhile; run this again')
        draft.publish()
    write_atomically(places.data_config, text.encode())
    done = check_result(config, arguments, draft, converted, workplace, options)
    notes = [*done.notes, _summarise_images(pairs)]
    notes += [f'the class {old!r} is now called {new!r}' for old, new in renames.items()]
    if dropped := [name for name in record.names if renames.get(name, name) not in names]:
        notes.append(f'removed {quoted(dropped)}; the classes that follow get lower ids')
    if added := [name for name in names if name not in (*record.names, *renames.values())]:
        notes.append(f'added {plural(len(added), "class")} after the old ones: {quoted(added)}')
    notes += _describe_emptied_classes(pairs, names)
    notes.append(f'{places.data_config} now names the new labels; no old labels were deleted')
    unit = 'masks' if converted.data.values else 'objects'
    return replace(done, notes=notes, changes=_tabulate_classes(pairs, [*names, *dropped], unit))


def _merge_arguments(record: Record, given: Mapping[str, Any]) -> InitOptions:
    arguments = InitOptions(**{**record.options, **given, 'classes': record.options['classes']})
    if given.get('classes') is not None:
        arguments = add_class_option(arguments, given['classes'], record.names)
    return replace(arguments, force=False, split_like=None)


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


def _pair_images(old: _Images, new: _Images) -> _Pairs:
    old_names = match_names(list(new), old)
    kept = set(old_names.values())
    pairs = [(old.get(old_names.get(name, ''), _NO_IMAGE), image) for name, image in new.items()]
    return pairs + [(image, _NO_IMAGE) for name, image in old.items() if name not in kept]


def _rename_labels(images: _Images, renames: Mapping[str, str]) -> _Images:
    return {
        name: image._replace(labels={renames.get(n, n): one for n, one in image.labels.items()})
        for name, image in images.items()
    }


def _ask_about_removals(pairs: _Pairs, export: str) -> None:
    """A delivery of only the new images would replace the dataset."""
    removed = sum(new is _NO_IMAGE for _, new in pairs)
    before = sum(old is not _NO_IMAGE for old, _ in pairs)
    if is_a_large_loss(removed, before):
        raise OpenChoice(
            f'{export} lacks {removed:,} of the {before:,} images that are in use',
            [
                (
                    ['--leave-out'],
                    'go on without them; otherwise put old and new files into one export',
                )
            ],
        )


def _describe_emptied_classes(pairs: _Pairs, names: Sequence[str]) -> list[str]:
    before, after = ({name for pair in pairs for name in pair[side].labels} for side in (0, 1))
    if not (emptied := [name for name in names if name in before - after]):
        return []
    option = shell(['--classes', ','.join(name for name in names if name not in emptied)])
    return [
        f'no label is left of {quoted(emptied)}, but all ids stay. To remove a class that the '
        f'export no longer has, run `update` again with {option}'
    ]


def _summarise_images(pairs: _Pairs) -> str:
    added = Counter(new.split for old, new in pairs if old is _NO_IMAGE)
    removed = sum(new is _NO_IMAGE for _, new in pairs)
    changed = sum(
        (old.mask, _count_labels(old)) != (new.mask, _count_labels(new))
        for old, new in pairs
        if old is not _NO_IMAGE and new is not _NO_IMAGE
    )
    places = listed(f'{size:,} to {split}' for split, size in sorted(added.items()))
    return (
        f'{plural(sum(added.values()), "image")} added{f" ({places})" if places else ""}, '
        f'{removed:,} removed, and {changed:,} with changed labels'
    )


def _count_labels(image: RecordedImage) -> dict[str, Counter[int]]:
    return {name: Counter(checksums) for name, checksums in image.labels.items()}


def _tabulate_classes(pairs: _Pairs, names: Sequence[str], unit: str) -> Table:
    """A label that goes while another of its class comes counts as changed."""
    totals: dict[str, Counter[str]] = defaultdict(Counter)
    for old, new in pairs:
        for name in {*old.labels, *new.labels}:
            before, after = (Counter(one.labels.get(name, ())) for one in (old, new))
            gone, come = sum((before - after).values()), sum((after - before).values())
            changed = min(gone, come)
            totals[name].update(added=come - changed, removed=gone - changed, changed=changed)
            totals[name].update(before=sum(before.values()), now=sum(after.values()))
    columns = 'before', 'added', 'removed', 'changed', 'now'
    rows = [(n, *(f'{totals[n][column]:,}' for column in columns)) for n in names if n in totals]
    return Table((unit, *columns), rows)
