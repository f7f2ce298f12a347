"""Which column of a table, or which attribute of a region, has the class."""

from __future__ import annotations

from typing import Mapping, Sequence

from mmlabelcheck.core.errors import CannotRun, OpenChoice
from mmlabelcheck.core.exports import NO_CLASS_KEY
from mmlabelcheck.core.words import quoted
from mmlabelcheck.formats.common.export_folder import ExportFolder


def choose_class_key(
    folder: ExportFolder,
    path: str,
    values: Mapping[str, Sequence[str]],
    likeliest: str | None,
    candidates: Sequence[str],
) -> str | None:
    """Return the key with the class, or None if all objects have one class.

    ``values`` are those of every key in the file. Without the user's answer and without a
    ``likeliest`` key, the user is asked about the ``candidates``.
    """
    answer = folder.answers.class_key
    if answer == NO_CLASS_KEY:
        return None
    if answer is not None and answer not in values:
        raise CannotRun(f'--class-key is {answer!r}, but {path} has only {quoted(values, 30)}')
    if answer or likeliest or not candidates:
        return answer or likeliest
    answers = [
        ([f'--class-key={key}'], f'the classes are {quoted(dict.fromkeys(values[key]), 4)}')
        for key in candidates
    ]
    answers.append(([f'--class-key={NO_CLASS_KEY}'], 'all objects have one class'))
    raise OpenChoice(f'nothing in {path} says where the class of an object stands', answers)
