"""The lists of classes that tools write beside their labels, and that of --classes."""

from __future__ import annotations

import csv
import json
import os
import re
from contextlib import suppress
from typing import Any, Callable, Iterator, Sequence

from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.core.exports import VOID_NAME, NamedClasses
from mmlabelcheck.core.recipes import Stored, colour_key
from mmlabelcheck.core.words import brief
from mmlabelcheck.formats.common.export_folder import ExportFolder
from mmlabelcheck.formats.common.tables import named_numbers
from mmlabelcheck.formats.common.text import read_text, split_lines
from mmlabelcheck.formats.common.yaml_size import MOST_VALUES, is_too_large

_MOST_BYTES = 2**22
_RGB = r'(\d{1,3})[,\s]+(\d{1,3})[,\s]+(\d{1,3})'


def given_classes(text: str) -> NamedClasses:
    """From a,b,c; or from 0=a,128=b or #ff0000=a, which also says what the masks store."""
    entries = [entry.strip() for entry in text.split(',')]
    pairs = [re.fullmatch(r'(-?\d+|#[0-9a-fA-F]{6})=(.*)', entry) for entry in entries]
    names = [pair[2].strip() if pair else entry for pair, entry in zip(pairs, entries)]
    values = [parse_stored_value(pair[1]) for pair in pairs if pair]
    if not all(names) or len(values) not in (0, len(names)) or len(set(values)) < len(values):
        raise CannotRun(f'--classes takes a,b,c or 0=a,128=b, with each value once, not {text!r}')
    if not values and len(set(names)) < len(names):
        raise CannotRun(f'--classes has a name twice: {text!r}')
    return NamedClasses(names, values)


def parse_stored_value(text: str) -> Stored:
    is_colour = text[:1] == '#' and len(text) == 7
    return colour_key(tuple(bytes.fromhex(text[1:]))) if is_colour else int(text)


def _lines(text: str) -> list[str]:
    return [line for line in map(str.strip, split_lines(text)) if line and line[0] != '#']


def _plain(text: str) -> NamedClasses:
    lines = _lines(text)
    # A name may start with a number too, as '1 euro' does.
    gap = r'[\s:,=]' if any(re.match(r'0\s', line) for line in lines) else r'[\t:,=]'
    numbered = [re.fullmatch(rf'(\d+)\s*{gap}\s*(\S.*)', line) for line in lines]
    names = {int(match[1]): match[2] for match in numbered if match}
    if len(names) == len(lines) > 1 and min(names) <= 1:
        return NamedClasses([names[value] for value in sorted(names)], sorted(names))
    if len(lines) == 1:  # All names may stand on one line.
        lines = [name.strip() for name in re.split('[,;\t]', lines[0]) if name.strip()] or lines
    return NamedClasses(lines[1:] if lines[:1] == [VOID_NAME] else lines)


def _parse_cvat(text: str) -> NamedClasses:
    """CVAT writes name:r,g,b:: or r g b name. For boxes, it leaves the colours out."""
    names, values, without_colour = [], [], []
    for line in _lines(text):
        if match := re.fullmatch(rf'(.*?):\s*{_RGB}\s*:.*', line):
            name, *colour = match.groups()
        elif match := re.fullmatch(rf'{_RGB}\s+(.*)', line):
            *colour, name = match.groups()
        else:
            without_colour.append(line)
            continue
        names.append(name)
        values.append(colour_key([int(part) for part in colour]))
    odd = [
        line
        for line in without_colour
        if re.search(r':\s*\d', line) or (values and ':' not in line)
    ]
    if odd:
        raise ValueError(f'{brief(odd[0])} is not of the form name:r,g,b::')
    if without_colour:
        return NamedClasses([line.partition(':')[0] for line in _lines(text)])
    return NamedClasses(names, values)


def _parse_roboflow(text: str) -> NamedClasses:
    if 'pixel' not in text[:1000].lower():  # the name is also used for the tags of whole images
        return NamedClasses([])
    rows = list(named_numbers(text, 'class', {'pixel value': 'pixelvalue'}))
    return NamedClasses([name for name, _ in rows], [value for _, (value,) in rows])


def _parse_colour_table(text: str) -> NamedClasses:
    channels = {'r': 'r|red', 'g': 'g|green', 'b': 'b|blue'}
    rows = list(named_numbers(text, 'name or .*(name|class|label)s?', channels))
    return NamedClasses([name for name, _ in rows], [colour_key(colour) for _, colour in rows])


def load_yaml_as_text(text: str) -> Any:
    """YAML in which every value stays text. Otherwise a class named no would become False."""
    import yaml

    try:
        tree = yaml.load(text, yaml.BaseLoader)
    except yaml.YAMLError as error:
        raise ValueError(
            ' '.join(str(error).replace('in "<unicode string>",', 'at').split())
        ) from None
    if is_too_large(tree):
        raise ValueError(f'it expands to more than {MOST_VALUES:,} values')
    return tree


def yolo_settings(folder: ExportFolder) -> list[str]:
    """The dataset's YAML file, which may have any name."""
    files = (path for path in folder.files if path.lower().endswith(('.yaml', '.yml')))
    return folder.named('data.yaml', 'dataset.yaml') or [
        path for path in files if re.search(r'(?m)^names *:', read_text(path, errors='replace'))
    ]


def _parse_ultralytics(text: str) -> NamedClasses:
    settings = load_yaml_as_text(text)
    names = settings.get('names') if isinstance(settings, dict) else None
    if not isinstance(names, (dict, list)):
        raise ValueError('it has no list of names')
    return (
        _order_by_id(names)
        if isinstance(names, dict)
        else NamedClasses([str(one) for one in names])
    )


def _parse_label_studio(text: str) -> NamedClasses:
    return _order_by_id({one['id']: one['name'] for one in json.loads(text)['categories']})


def _order_by_id(names: dict[int, str]) -> NamedClasses:
    if sorted(map(int, names)) != list(range(len(names))):
        raise ValueError('its ids do not count from 0')
    return NamedClasses([str(names[key]) for key in sorted(names, key=int)])


# The first that the export has is used. A YAML file comes before them all.
_LISTS: dict[str, Callable[[str], NamedClasses]] = {
    'labelmap.txt': _parse_cvat,
    'label_colors.txt': _parse_cvat,
    '_classes.csv': _parse_roboflow,
    'class_dict.csv': _parse_colour_table,
    'class_names.txt': _plain,
    'label_names.txt': _plain,
    'classes.txt': _plain,
    'obj.names': _plain,
    'classes.names': _plain,
    '_darknet.labels': _plain,
    'notes.json': _parse_label_studio,
    'labels.txt': _plain,
}


def read_exported_classes(folder: ExportFolder) -> NamedClasses | None:
    return next(_find_class_lists(folder), None)


def list_exported_names(folder: ExportFolder) -> Sequence[str]:
    classes = read_exported_classes(folder)
    return classes.names if classes else ()


def rival_lists(folder: ExportFolder) -> list[NamedClasses]:
    """Two lists that have the same names in different orders. One of them is out of date."""
    lists = _find_class_lists(folder)
    first = next(lists, None)
    if first is None or first.values:
        return []
    with suppress(CannotRun):  # a broken list that is not used does no harm
        for other in lists:
            if first.names != other.names and sorted(first.names) == sorted(other.names):
                return [first, other]
    return []


def _find_class_lists(folder: ExportFolder) -> Iterator[NamedClasses]:
    named = [(folder.named(name), parse) for name, parse in _LISTS.items()]
    for paths, parse in [(yolo_settings(folder), _parse_ultralytics), *named]:
        lists = [_read(path, parse) for path in paths]
        for other in (one for one in lists[1:] if one[:2] != lists[0][:2]):
            raise CannotRun(f'{lists[0].origin} and {other.origin} list different classes')
        if lists and lists[0].names:
            yield lists[0]


def read_class_list(path: str) -> NamedClasses:
    """The name of the file says which tool has written it."""
    return _read(path, _LISTS[os.path.basename(path)])


def _read(path: str, parse: Callable[[str], NamedClasses]) -> NamedClasses:
    try:
        return parse(read_text(path, _MOST_BYTES))._replace(origin=path)
    except CannotRun:
        raise
    except (ValueError, LookupError, TypeError, RecursionError, csv.Error) as error:
        raise CannotRun(f'cannot read the classes in {path}: {error}') from None
