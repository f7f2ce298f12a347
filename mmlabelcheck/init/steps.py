"""The steps of `init`, in order."""

from __future__ import annotations

import os
import zlib
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import partial
from typing import Callable, Iterator, Sequence

from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.core.paths import make_relative
from mmlabelcheck.core.record import Record
from mmlabelcheck.core.report import Report
from mmlabelcheck.core.shell import make_path_argument, shell
from mmlabelcheck.core.sources import SPLITS, Source, Split
from mmlabelcheck.engine.check import Checker, CheckTask
from mmlabelcheck.engine.options import Options
from mmlabelcheck.engine.records import record_files
from mmlabelcheck.engine.variant import Variant
from mmlabelcheck.engine.workplace import Subject, Workplace, open_workplace
from mmlabelcheck.formats.common.new_folder import Draft, choose_folder, open_draft
from mmlabelcheck.formats.common.output import overlap, write_atomically, write_draft_file
from mmlabelcheck.formats.record import spell_record
from mmlabelcheck.hosts.base import Project
from mmlabelcheck.init.bases import training_script
from mmlabelcheck.init.conversion import Converted, convert_export
from mmlabelcheck.init.options import Earlier, InitOptions, Places
from mmlabelcheck.scan.scanner import Share


@dataclass(frozen=True)
class Initialised:
    """What `init` did."""

    notes: Sequence[str]
    report: Report  # of the new config
    command: str  # starts the training


def init(arguments: InitOptions, options: Options) -> Initialised:
    if not arguments.output.endswith('.py'):
        raise CannotRun(f'the new config has to be a .py file, not {arguments.output}')
    if not 0 < arguments.val_share < 1:
        raise CannotRun(f'--val-share is a number between 0 and 1, not {arguments.val_share}')
    if os.path.exists(arguments.output) and not arguments.force:
        raise CannotRun(
            f'{arguments.output} exists. `mmlabelcheck update` gives it new labels and keeps your '
            'edits; --force replaces it'
        )
    with open_workplace() as workplace:
        earlier = Earlier()
        if arguments.split_like:
            subject = Subject.from_config(arguments.split_like, imports=arguments.imports)
            earlier = workplace.run(subject, partial(_read_split, arguments), options)
        folder, replaces = choose_folder(arguments.output, arguments.force)
        check_places(arguments, folder)
        with open_draft(folder) as draft, respelling_errors(draft):
            places = Places(draft.place, draft)
            converted = convert_export(arguments, places, earlier, workplace, options)
            write_record(arguments, places, converted, version=1)
            converted.output.notes += draft.publish(replaces)
        write_atomically(arguments.output, draft.respell(converted.configs.own_config).encode())
        return check_result(arguments.output, arguments, draft, converted, workplace, options)


def check_places(arguments: InitOptions, folder: str) -> None:
    if overlap(arguments.output, arguments.data) or overlap(folder, arguments.data):
        raise CannotRun(
            f'{arguments.output} and {folder} have to lie outside {arguments.data}, '
            'which stays as it is'
        )


@contextmanager
def respelling_errors(draft: Draft) -> Iterator[None]:
    """Keep the name of the draft out of an error about an unpacked file."""
    try:
        yield
    except CannotRun as error:
        error.args = (draft.respell(str(error)),)
        raise


def _read_split(arguments: InitOptions, project: Project, options: Options) -> Earlier:
    """The split of the config that --split-like names, and its classes unless others are listed."""
    evidence = Variant.open(project, options).evidence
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


def write_record(arguments: InitOptions, places: Places, converted: Converted, version: int) -> str:
    """Complete the draft with its record and its data config. Return the text of that config."""
    base, output, draft = converted.base, converted.output, places.draft
    text = draft.respell(converted.configs.data_config)
    paths = dict(data=os.path.normpath(arguments.data), output=arguments.output, base=base.name)
    options = {**asdict(arguments), **{n: path.replace(os.sep, '/') for n, path in paths.items()}}
    options['corrections'] = [
        one._replace(folder=draft.respell(one.folder).replace(os.sep, '/'))
        for one in converted.corrections
    ]
    record = Record(
        version,
        options,
        compute_text_checksum(text),
        os.path.isdir(draft.path) and bool(os.listdir(draft.path)),
        converted.data.names,
        converted.data.values,
        output.images,
        record_files(paths['data'], output.masks.__contains__, output.scanner),
    )
    write_draft_file(places.record, spell_record(record).encode())
    # An update keeps a copy, by whose checksum the config above its folder is known as ours.
    name = 'data.txt' if places.is_an_update else 'data.py'
    write_draft_file(os.path.join(draft.path, name), text.encode())
    return text


def check_result(
    config: str,
    arguments: InitOptions,
    draft: Draft,
    converted: Converted,
    workplace: Workplace,
    options: Options,
    open_config: Callable[[Callable[[], Project]], Project] | None = None,
) -> Initialised:
    """The verdict is on the files as they are written, not on what we meant them to say.

    ``open_config`` may change the config. It is given the function that opens it.
    """
    subject = Subject.from_config(config, imports=arguments.imports)
    if open_config:
        subject = subject._replace(open=partial(open_config, subject.open))
    already_read = [Share(dict(converted.output.scanner.results))]
    task = CheckTask(already_read=already_read, plan=converted.configs.plan)
    report = Checker(workplace).report(subject, options, task)
    script = training_script(converted.configs.scope)
    command = shell(['python', script, make_path_argument(config)])
    return Initialised([*map(draft.respell, converted.output.notes)], report, command)
