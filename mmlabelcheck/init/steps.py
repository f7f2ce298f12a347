"""The steps of `init`, in order."""

from __future__ import annotations

import os
import shutil
import zlib
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from typing import Iterator, Sequence

from mmlabelcheck.commands.fix.child_config import path_from
from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.core.keys import apply_patch
from mmlabelcheck.core.paths import make_relative
from mmlabelcheck.core.record import RECORD_KEY, Record
from mmlabelcheck.core.report import Report, Table
from mmlabelcheck.core.shell import make_path_argument, shell
from mmlabelcheck.core.sources import SPLITS, Source, Split
from mmlabelcheck.engine.options import Options
from mmlabelcheck.engine.session import Session
from mmlabelcheck.formats.common.output import overlap, write_atomically
from mmlabelcheck.formats.record import record_files, spell_record
from mmlabelcheck.hosts.openmmlab.project import OpenMMLabProject
from mmlabelcheck.hosts.registry import open_project
from mmlabelcheck.init.adaptation import plugin_patch
from mmlabelcheck.init.bases import training_script
from mmlabelcheck.init.conversion import Converted, convert_export, open_session
from mmlabelcheck.init.new_config import SHARED, new_config
from mmlabelcheck.init.options import Earlier, InitOptions
from mmlabelcheck.init.recipe.plan import DataProfile, plan_recipe
from mmlabelcheck.labels.tally import tallies
from mmlabelcheck.report.sizes import measure_sizes


@dataclass(frozen=True)
class Initialised:
    """What `init` or `update` did."""

    notes: Sequence[str]
    report: Report  # of the new config
    command: str  # starts the training
    changes: Table | None = None  # against the earlier labels


def init(arguments: InitOptions, options: Options) -> Initialised:
    check_places(arguments)
    if os.path.exists(arguments.output) and not arguments.force:
        raise CannotRun(
            f'{arguments.output} exists. `mmlabelcheck update` gives it new labels and keeps your '
            'edits; --force replaces it'
        )
    earlier = _read_split(arguments, options) if arguments.split_like else Earlier()
    with remove_on_failure(arguments.folder):
        converted = convert_export(arguments, arguments.folder, earlier, options)
        text = _spell_config(arguments, converted)
        write_data_config(arguments, converted, version=1)
    write_atomically(arguments.output, text.encode())
    return check_result(arguments.output, arguments, converted, options)


def check_places(arguments: InitOptions) -> None:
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


@contextmanager
def remove_on_failure(folder: str) -> Iterator[None]:
    """A folder that was there before stays."""
    is_new = not os.path.lexists(folder)
    try:
        yield
    except BaseException:
        if is_new:
            shutil.rmtree(folder, ignore_errors=True)
        raise


def _read_split(arguments: InitOptions, options: Options) -> Earlier:
    """The split of the config that --split-like names, and its classes unless others are listed."""
    assert arguments.split_like
    project = open_project(arguments.split_like, imports=arguments.imports)
    evidence = Session(project, options).evidence()
    listed: list[tuple[Source, Sequence[str]]]
    listed = [(one.source, one.image_paths) for one in evidence.boxes]
    listed += [(s, s.listing.images) for s in evidence.setup.masks if s.listing]
    splits: dict[str, Split] = {}
    for source, paths in sorted(listed, key=lambda pair: SPLITS.index(pair[0].split)):
        for path in paths:
            splits.setdefault(
                make_relative(path, arguments.data).replace(os.sep, '/'), source.split
            )
    if not splits:
        raise CannotRun(f'--split-like {arguments.split_like} lists no images')
    is_listed = arguments.classes and '=' not in arguments.classes
    return Earlier(names=() if is_listed else listed[0][0].classes.names or (), splits=splits)


def compute_text_checksum(text: str) -> int:
    """Git may change the ends of the lines."""
    return zlib.crc32('\n'.join(text.splitlines()).encode())


def write_data_config(arguments: InitOptions, converted: Converted, version: int) -> None:
    """The config is replaced last and at once, so that it always names a whole version."""
    base, output = converted.base, converted.output
    is_converted = os.path.isdir(output.folder) and bool(os.listdir(output.folder))
    record_path = os.path.join(output.folder, 'record.json')
    dataset = converted.tree['train_dataloader']
    while 'dataset' in dataset:
        dataset = dataset['dataset']
    text = new_config(
        base.name if base.is_shipped else path_from(arguments.data_config, base.name),
        base.project.tree,
        {**converted.tree, RECORD_KEY: record_path.replace(os.sep, '/')},
        {name: dataset[name] for name in SHARED if dataset[name] is not None},
        [
            'Written by mmlabelcheck. Its paths start at the folder in which that ran.',
            f'`mmlabelcheck update` replaces this file. Make your changes in {arguments.output}.',
        ],
    )
    paths = dict(data=os.path.normpath(arguments.data), output=arguments.output, base=base.name)
    record = Record(
        version,
        {**asdict(arguments), **{name: path.replace(os.sep, '/') for name, path in paths.items()}},
        compute_text_checksum(text),
        converted.data.datasets['train'].labels.replace(os.sep, '/'),
        is_converted,
        converted.data.names,
        converted.data.values,
        output.images,
        record_files(paths['data'], output.masks),
    )
    write_atomically(record_path, spell_record(record))
    write_atomically(arguments.data_config, text.encode())


def _spell_config(arguments: InitOptions, converted: Converted) -> str:
    """The user's config has the hook and the recipe. It inherits all that `update` may change."""
    tree, notes = converted.tree, converted.output.notes
    project = OpenMMLabProject(tree, None)
    patch = plugin_patch(project.root({}))
    if arguments.keep_schedule:
        notes.append('kept the schedule, the batch size and the image size of the base')
    else:
        with project.host():
            recipe = plan_recipe(project.root({}), converted.base, _profile_data(converted))
        patch.update(recipe.patch)
        notes += recipe.notes
    remarks = [
        'Written by `mmlabelcheck init`. You may edit it, since `update` leaves it alone.',
        f'The data and the classes stand in {arguments.data_config}, which inherits the base.',
    ]
    name = path_from(arguments.output, arguments.data_config)
    return new_config(name, tree, apply_patch(tree, patch), {}, remarks)


def _profile_data(converted: Converted) -> DataProfile:
    tally = tallies(converted.evidence).get('train')
    images = sum(one.split == 'train' for one in converted.output.images.values())
    sizes = measure_sizes(converted.evidence, decodes_masks=True).get('train')
    return DataProfile(max(1, images - (tally.images_dropped if tally else 0)), sizes)


def check_result(
    config: str, arguments: InitOptions, converted: Converted, options: Options
) -> Initialised:
    """The verdict is on the files as they are written, not on what we meant them to say."""
    project = open_project(config, imports=arguments.imports)
    report = open_session(project, options, converted.output).report()
    script = training_script(converted.tree.get('default_scope') or 'mmseg')
    command = shell(['python', script, make_path_argument(config)])
    return Initialised(converted.output.notes, report, command)
