"""The splits that an export gives in lists, or in a YAML file."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from dataclasses import replace
from typing import Iterable, Iterator

from mmlabelcheck.core.exports import Export
from mmlabelcheck.core.sources import Split
from mmlabelcheck.formats.common.class_lists import load_yaml_as_text
from mmlabelcheck.formats.common.export_folder import SPLIT_WORDS, ExportFolder, stem_of
from mmlabelcheck.formats.common.folders import IMAGE_SUFFIXES
from mmlabelcheck.formats.common.limits import MOST_LIST_BYTES
from mmlabelcheck.formats.common.text import read_text, split_lines

_LISTS = tuple(f'{word}.txt' for word in SPLIT_WORDS)


def apply_split_lists(folder: ExportFolder, export: Export) -> Export:
    """They count unless the folders give a split."""
    if {'train', 'val'} <= {item.split for item in export.items}:
        return export
    splits: dict[str, Split] = {}
    for split, entries in _read_yaml(folder) or _read_lists(folder, export):
        for entry in entries:
            splits.setdefault(_drop_ending(entry), split)
    items = [
        item._replace(split=next(filter(None, map(splits.get, _list_keys(item.image))), item.split))
        for item in export.items
    ]
    return export if items == list(export.items) else replace(export, items=items, documents={})


def _drop_ending(entry: str) -> str:
    """Only the last folder is kept, since a list may come from another machine."""
    path = '/'.join(entry.replace('\\', '/').split('/')[-2:])
    return os.path.splitext(path)[0] if path.lower().endswith(IMAGE_SUFFIXES) else path


def _list_keys(image: str) -> Iterator[str]:
    """The ways in which a list may name this image, the most exact first."""
    yield _drop_ending(image)
    yield stem_of(image)
    numbers = re.findall(r'\d+', stem_of(image))
    if len(numbers) == 1:
        yield f'#{int(numbers[0])}'


def _spell_keys(entries: Iterable[str]) -> list[str]:
    """The bare names come last, so that a name with its folder wins over them."""
    entries = list(entries)
    names = [entry.replace('\\', '/').rpartition('/')[2] for entry in entries]
    return [*entries, *names, *(f'#{int(name)}' for name in names if name.isdecimal())]


def _read_lists(folder: ExportFolder, export: Export) -> list[tuple[Split, list[str]]]:
    """Such as ImageSets/Main/train.txt."""
    paths = folder.named(*_LISTS)
    preferred = 'Segmentation' if export.has_masks else 'Main'
    paths = [path for path in paths if preferred in folder.folders_of(path)] or paths
    lists = [(SPLIT_WORDS[stem_of(path).lower()], _spell_keys(_read_list(path))) for path in paths]
    return sorted(lists, key=lambda one: one[0] != 'train')


def _read_list(path: str) -> Iterator[str]:
    for line in filter(None, map(str.strip, split_lines(read_text(path, MOST_LIST_BYTES)))):
        yield from dict.fromkeys([line, *line.replace(',', ' ').split()[:1]])


def _read_yaml(folder: ExportFolder) -> list[tuple[Split, list[str]]]:
    """The first file that names train and another split. Each has folders, lists or images."""
    files = [path for path in folder.files if path.lower().endswith(('.yaml', '.yml'))]
    for file in sorted(files, key=lambda path: stem_of(path) not in ('data', 'dataset')):
        found: dict[Split, list[str]] = {}
        with suppress(ValueError, AttributeError, RecursionError):
            settings = load_yaml_as_text(read_text(file))
            for key, value in settings.items():
                if split := SPLIT_WORDS.get(key.lower()):
                    names = value if isinstance(value, list) else [value]
                    entries = [one for name in names for one in _expand(folder, file, str(name))]
                    found[split] = _spell_keys(entries)
        used = sorted((pair for pair in found.items() if pair[1]), key=lambda p: p[0] != 'train')
        if len(used) > 1 and used[0][0] == 'train' and used[0][1] != used[1][1]:
            return used
    return []


def _expand(folder: ExportFolder, file: str, name: str) -> Iterable[str]:
    """The images that one entry stands for. Its path may start on another machine."""
    parts = [part for part in re.split(r'[/\\]', name) if part not in ('', '.', '..')]
    for start in range(len(parts)):
        path = os.path.join(os.path.dirname(file), *parts[start:])
        if os.path.isdir(path):
            return [image for image in folder.images if image.startswith(path + os.sep)]
        if path.endswith('.txt') and os.path.isfile(path):
            return _read_list(path)
    return [name] if len(parts) == 1 or name.lower().endswith(IMAGE_SUFFIXES) else []
