"""Standard output for results only; progress and the hosts' chatter go to standard error."""

from __future__ import annotations

import json
import os
import sys
import warnings
from contextlib import ExitStack, contextmanager, redirect_stdout, suppress
from typing import Callable, Iterable, Iterator

from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.core.words import printable
from mmlabelcheck.report.lines import Line, plain_text

CANNOT_RUN, INTERRUPTED = 2, 130
LOADING, LISTING = 'loading the config and the libraries that it needs', 'listing the files'
_BAR = 30


def complain(text: str) -> None:
    print(f'mmlabelcheck: {printable(text)}', file=sys.stderr)


@contextmanager
def working(text: str = LOADING) -> Iterator[Callable[[int, int], None]]:
    """Yields a progress callback. On a terminal, ``text`` shows until that is first called."""
    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings())
        warnings.simplefilter('ignore')  # the hosts' deprecations say nothing about labels
        stack.enter_context(_descriptor_diverted())
        stack.enter_context(redirect_stdout(sys.stderr))
        if os.getcwd() not in sys.path:  # for custom_imports, as under `python -m`
            sys.path.append(os.getcwd())
        yield _bar(stack, text) if sys.stderr.isatty() else lambda done, total: None


@contextmanager
def _descriptor_diverted() -> Iterator[None]:
    """For loggers that already hold the stream, and for compiled code."""
    stream = sys.stdout
    try:
        stream.flush()
        saved = os.dup(1)
    except (OSError, AttributeError):
        yield
        return
    os.dup2(2, 1)
    try:
        yield
    finally:
        with suppress(OSError):
            stream.flush()
        os.dup2(saved, 1)
        os.close(saved)


def _bar(stack: ExitStack, text: str) -> Callable[[int, int], None]:
    from rich import progress
    from rich.console import Console

    bar = progress.Progress(
        progress.SpinnerColumn(),
        progress.TextColumn('{task.description}', markup=False),
        progress.TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    task = bar.add_task(text, total=None)
    stack.enter_context(bar)

    def show_progress(done: int, total: int) -> None:
        filled = _BAR * done // max(1, total)
        reading = f'{"#" * filled}{"-" * (_BAR - filled)} {done:,} of {total:,} files'
        bar.update(task, description=reading if done < total else 'checking')

    return show_progress


def _write(text: str) -> None:
    try:
        sys.stdout.write(text + '\n')
        sys.stdout.flush()
    except OSError as error:
        # Without this, Python fails once more when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        if not isinstance(error, BrokenPipeError):
            raise CannotRun(f'cannot write the output: {error.strerror}') from None


def show(lines: Iterable[Line]) -> None:
    if not sys.stdout.isatty():
        return _write(plain_text(lines))
    from rich.console import Console
    from rich.text import Text

    console = Console(soft_wrap=True)
    for line in lines:
        console.print(Text(printable(line.text), line.style))


def show_json(data: object) -> None:
    _write(json.dumps(data, indent=1))
