"""The command line: one file per command."""

from __future__ import annotations

import argparse
import gc
import importlib
import os
import sys
import traceback
from contextlib import contextmanager
from typing import Iterator, Sequence

from mmlabelcheck.cli import run
from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.version import __version__

COMMANDS = (
    'init',
    'update',
    'check',
    'scan',
    'fix',
    'convert',
    'stats',
    'audit',
    'run',
    'explain',
    'demo',
)


def _parser(names: Sequence[str]) -> argparse.ArgumentParser:
    from mmlabelcheck.formats.masks.png import AVAILABLE

    parser = argparse.ArgumentParser(
        prog='mmlabelcheck',
        description='Find labels that do not fit the config, before the first step.',
        epilog='Exit status: 0 no errors, 1 errors, 2 could not run.',
    )
    reader = 'C extension with libdeflate' if AVAILABLE else 'Pillow, no C extension'
    parser.add_argument(
        '--version', action='version', version=f'mmlabelcheck {__version__} (PNG: {reader})'
    )
    commands = parser.add_subparsers(required=True, dest='command', metavar='COMMAND')
    for name in names:
        module = importlib.import_module(f'{__name__}.{name}')
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.add_arguments(command)
        command.set_defaults(execute=module.execute)
    return parser


@contextmanager
def _pause_garbage_collection() -> Iterator[None]:
    """Imports make many objects and little garbage."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    if words[:1] == ['run'] and words[1:2] and not words[1].startswith('-'):
        # argparse would take some of the script's own arguments, and its errors are its own too.
        arguments = argparse.Namespace(execute=run.execute, script=words[1], arguments=words[2:])
        if os.path.isfile(words[1]) and run.has_torch():
            return run.execute(arguments)
    with _pause_garbage_collection():
        parser = _parser([name for name in words[:1] if name in COMMANDS] or COMMANDS)
    return _execute(parser.parse_args(words))


def _execute(arguments: argparse.Namespace) -> int:
    from mmlabelcheck.cli.terminal import CANNOT_RUN, INTERRUPTED, complain

    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, 'reconfigure'):  # a console that is not UTF-8 gets escapes
            stream.reconfigure(errors='backslashreplace')
    try:
        return int(arguments.execute(arguments))
    except CannotRun as error:
        complain(str(error))
    except KeyboardInterrupt:
        complain('interrupted')
        return INTERRUPTED
    except Exception:
        traceback.print_exc()
        complain('this is a bug in mmlabelcheck; nothing was checked')
    return CANNOT_RUN


def program() -> int:
    """``main`` for a process that ends with it."""
    if sys.argv[1:2] == ['scan']:  # NumPy's idle threads would spin, and slow the start
        os.environ.setdefault('OPENBLAS_THREAD_TIMEOUT', '4')
    try:
        return main()
    finally:
        if sys.argv[1:2] != ['run']:
            gc.freeze()  # otherwise Python searches all objects for garbage while it exits
