"""The two ways in which mmlabelcheck stops."""

from __future__ import annotations

import traceback
from typing import Sequence

from mmlabelcheck.core.paths import shorten_path
from mmlabelcheck.core.secrets import hide_in_text


class LabelCheckError(ValueError):
    """Labels do not fit the config."""

    # One argument and no attributes: a DataLoader rebuilds a worker's error from its text alone.
    __module__ = 'mmlabelcheck'


class CannotRun(ValueError):
    """The request cannot be carried out, for a reason that the user can mend."""


def describe(error: BaseException) -> str:
    """An exception as one line."""
    text = ' '.join(hide_in_text(str(error)).split())
    if not text and error.__traceback__:  # a bare assert says nothing but its condition
        text = traceback.extract_tb(error.__traceback__)[-1].line or ''
    text = text if len(text) <= 400 else text[:400] + '...'
    return f'{type(error).__name__}: {text}' if text else type(error).__name__


class OpenChoice(CannotRun):
    """The files fit several meanings. Each is given as its options, and what they mean."""

    def __init__(self, question: str, answers: Sequence[tuple[Sequence[str], str]]) -> None:
        super().__init__(question)
        self.answers = answers


def describe_with_place(error: BaseException) -> str:
    """For an error during an import. The place is the last line of a module that ran."""
    frames = traceback.extract_tb(error.__traceback__)
    inside = [frame for frame in frames if frame.name == '<module>' and frame.filename[0] != '<']
    place = f' ({shorten_path(inside[-1].filename)}:{inside[-1].lineno})' if inside else ''
    return describe(error) + place
