"""The lists of classes that tools write beside their labels, and that of --classes."""

from __future__ import annotations

import csv
import json
import re
from typing import Callable

from mmlabelcheck.exports.folder import ExportFolder
from mmlabelcheck.hosts.parsing.text_files import read_text, split_lines
from mmlabelcheck.model.census import whole
from mmlabelcheck.model.errors import CannotRun
from mmlabelcheck.model.exports import VOID_NAME, NamedClasses
from mmlabelcheck.model.recipes import Stored, colour_key

_MOST_BYTES = 2**22
_RGB = r'(\d{1,3})[,\s]\s*(\d{1,3})[,\s]\s*(\d{1,3})'


def given_classes(text: str) -> NamedClasses:
    """From a,b,c; or from 0=a,128=b or #ff0000=a, which also says what the masks store."""
    entries = [entry.strip() for entry in text.split(',')]
    pairs = [re.fullmatch(r'(-?\d+|#[0-9a-fA-F]{6})=(.*)', entry) for entry in entries]
    names = [pair[2].strip() if pair else entry for pair, entry in zip(pairs, entries)]
    values = [_stored(pair[1]) for pair in pairs if pair]
    if not all(names) or len(values) not in (0, len(names)) or len(set(values)) < len(values):
        raise CannotRun(f'--classes takes a,b,c or 0=a,128=b, with each value once, not {text!r}')
    if not values and len(set(names)) < len(names):
        raise CannotRun(f'--classes has a name twice: {text!r}')
    return NamedClasses(names, values)


def _stored(text: str) -> Stored:
    return colour_key(tuple(bytes.fromhex(text[1:]))) if text[0] == '#' else int(text)


def _lines(text: str) -> list[str]:
    return [line for line in map(str.strip, split_lines(text)) if line and line[0] != '#']


def _plain(text: str) -> NamedClasses:
    lines = _lines(text)
    return NamedClasses(lines[1:] if lines[:1] == [VOID_NAME] else lines)


def _with_colours(text: str) -> NamedClasses:
    """CVAT writes name:r,g,b:: or r g b name."""
    names, values = [], []
    for line in _lines(text):
        if match := re.fullmatch(rf'(.*?):{_RGB}:.*', line):
            name, *colour = match.groups()
        elif match := re.fullmatch(rf'{_RGB}\s+(.*)', line):
            *colour, name = match.groups()
        else:
            return NamedClasses([line.partition(':')[0] for line in _lines(text)])
        names.append(name)
        values.append(colour_key([int(part) for part in colour]))
    return NamedClasses(names, values)


def _of_roboflow(text: str) -> NamedClasses:
    rows = [row for row in csv.reader(_lines(text), skipinitialspace=True) if row[0].isdigit()]
    return NamedClasses([row[1].strip() for row in rows], [whole(float(row[0])) for row in rows])


def _of_ultralytics(text: str) -> NamedClasses:
    import yaml

    try:
        names = yaml.safe_load(text)['names']
    except yaml.YAMLError as error:
        raise ValueError(str(error).splitlines()[0]) from None
    return _by_id(names) if isinstance(names, dict) else NamedClasses([str(one) for one in names])


def _of_label_studio(text: str) -> NamedClasses:
    return _by_id({one['id']: one['name'] for one in json.loads(text)['categories']})


def _by_id(names: dict[int, str]) -> NamedClasses:
    if sorted(map(int, names)) != list(range(len(names))):
        raise ValueError('its ids do not count from 0')
    return NamedClasses([str(names[key]) for key in sorted(names, key=int)])


# The first that the export has is used.
_LISTS: dict[str, Callable[[str], NamedClasses]] = {
    'data.yaml': _of_ultralytics,
    'dataset.yaml': _of_ultralytics,
    'labelmap.txt': _with_colours,
    'label_colors.txt': _with_colours,
    '_classes.csv': _of_roboflow,
    'class_names.txt': _plain,
    'classes.txt': _plain,
    'obj.names': _plain,
    'classes.names': _plain,
    '_darknet.labels': _plain,
    'notes.json': _of_label_studio,
    'labels.txt': _plain,
}


def exported_classes(folder: ExportFolder) -> NamedClasses | None:
    for name, parse in _LISTS.items():
        lists = [_read(path, parse) for path in folder.named(name)]
        for other in (one for one in lists[1:] if one[:2] != lists[0][:2]):
            raise CannotRun(f'{lists[0].origin} and {other.origin} list different classes')
        if lists and lists[0].names:
            return lists[0]
    return None


def _read(path: str, parse: Callable[[str], NamedClasses]) -> NamedClasses:
    try:
        return parse(read_text(path, _MOST_BYTES)[0].lstrip('\ufeff'))._replace(origin=path)
    except CannotRun:
        raise
    except (ValueError, LookupError, TypeError, RecursionError, csv.Error) as error:
        raise CannotRun(f'cannot read the classes in {path}: {error}') from None
