"""What the old dataset classes declare, read from their source and never imported."""

from __future__ import annotations

import ast
import glob
import json
import os
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, Iterable, Iterator, Mapping, Sequence

from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.core.paths import shorten_path
from mmlabelcheck.formats.common.text import read_file

SEGMENTATION, DETECTION = 'mmsegmentation-0.30.0', 'mmdet-2.28.2'
_ARGUMENTS = ('img_suffix', 'seg_map_suffix', 'reduce_zero_label', 'ignore_index')
_LABEL_METHODS = frozenset(
    """
    load_annotations get_ann_info _parse_ann_info pre_pipeline prepare_train_img __getitem__
    get_gt_seg_map_by_idx get_gt_seg_maps
    """.split()
)
_FOLDERS_UP = 4
_PLACES = ('*/datasets/*.py', 'datasets/*.py')  # as in mmseg/datasets and mmseg_custom/datasets


@dataclass(frozen=True)
class DatasetClass:
    """One class statement."""

    base: str
    classes: Sequence[str] | None = None  # its CLASSES
    has_classes: bool = False  # it sets them, though perhaps not to a literal
    defaults: Mapping[str, Any] = field(default_factory=dict)  # of its constructor
    hard_wired: Mapping[str, Any] = field(default_factory=dict)  # what that gives its base
    methods: Sequence[str] = ()  # those of its own that handle labels
    file: str | None = None  # None for a released class
    line: int | None = None


def classes_in(module: ast.Module, file: str | None = None) -> dict[str, DatasetClass]:
    nodes = [node for node in module.body if isinstance(node, ast.ClassDef)]
    return {node.name: _read(node, file) for node in nodes if node.bases}


def _read(node: ast.ClassDef, file: str | None) -> DatasetClass:
    base = node.bases[0]
    functions = {one.name: one for one in node.body if isinstance(one, ast.FunctionDef)}
    found = DatasetClass(
        base=getattr(base, 'id', None) or getattr(base, 'attr', ''),
        methods=sorted(_LABEL_METHODS & set(functions)),
        file=file,
        line=node.lineno if file else None,
    )
    for one in (one for one in node.body if isinstance(one, ast.Assign)):
        if getattr(one.targets[0], 'id', '') == 'CLASSES':
            names = _literals([('CLASSES', one.value)]).get('CLASSES')
            is_list = isinstance(names, (list, tuple, str))
            found = replace(found, classes=names if is_list else None, has_classes=True)
            found = replace(found, line=one.lineno if file else None)
    if '__init__' not in functions:
        return found
    arguments = functions['__init__'].args
    defaults = zip(reversed([one.arg for one in arguments.args]), reversed(arguments.defaults))
    calls = [one for one in ast.walk(functions['__init__']) if isinstance(one, ast.Call)]
    to_the_base = [call for call in calls if getattr(call.func, 'attr', '') == '__init__']
    passed = [(word.arg or '', word.value) for call in to_the_base for word in call.keywords]
    return replace(
        found,
        defaults=_literals(pair for pair in defaults if pair[0] in _ARGUMENTS),
        hard_wired=_literals(pair for pair in passed if pair[0] in _ARGUMENTS),
    )


def _literals(pairs: Iterable[tuple[str, ast.expr]]) -> dict[str, Any]:
    values = {}
    for name, expression in pairs:
        try:
            values[name] = ast.literal_eval(expression)
        except (ValueError, TypeError):
            continue
    return values


@lru_cache(maxsize=None)
def released_classes(release: str) -> dict[str, DatasetClass]:
    file = Path(__file__).parent.parent / 'code' / 'releases' / f'{release}-datasets.json'
    entries = json.loads(file.read_text(encoding='utf-8'))
    return {name: DatasetClass(**entry) for name, entry in entries.items()}


def classes_of_the_project(config: str | None, imports: Sequence[str]) -> dict[str, DatasetClass]:
    """Those of a clone or a research project around the config, and of its custom_imports."""
    found: dict[str, DatasetClass] = {}
    for file in dict.fromkeys(_sources(config, imports)):
        try:
            module = ast.parse(read_file(file))
        except (CannotRun, SyntaxError, ValueError, RecursionError):
            continue
        for name, entry in classes_in(module, shorten_path(file)).items():
            found.setdefault(name, entry)
    return found


def _sources(config: str | None, imports: Sequence[str]) -> Iterator[str]:
    above = Path(config).absolute().parents if config else ()
    for root in [*list(above)[:_FOLDERS_UP], Path.cwd()]:
        for name in imports:
            stem = glob.escape(os.path.join(root, *name.split('.')))
            yield from glob.glob(f'{stem}.py') + sorted(
                glob.glob(f'{stem}/**/*.py', recursive=True)
            )
        # Only the root of a project has the folder with its configs.
        if root == Path.cwd() or (root / 'setup.py').exists() or (root / 'configs').is_dir():
            for place in _PLACES:
                files = sorted(glob.glob(os.path.join(glob.escape(str(root)), place)))
                yield from (file for file in files if '_base_' not in file)


class Lineage:
    """A dataset class with its bases, the nearest first."""

    def __init__(self, name: str, release: str, own: Mapping[str, DatasetClass]) -> None:
        self.name = name
        self.entries: dict[str, DatasetClass] = {}
        self.own_code: list[str] = []
        released = released_classes(release)
        while name not in self.entries and (entry := own.get(name) or released.get(name)):
            self.entries[name] = entry
            # In a clone, a released class is taken to keep the methods that it came with.
            if set(entry.methods) - set(released[name].methods if name in released else ()):
                self.own_code.append(name)
            name = entry.base
        self.is_known = 'CustomDataset' in self.entries
        if not self.is_known:
            self.own_code = [self.name]

    def first_with(self, method: str) -> str | None:
        return next((name for name, one in self.entries.items() if method in one.methods), None)

    @property
    def named_by(self) -> DatasetClass | None:
        return next((entry for entry in self.entries.values() if entry.has_classes), None)

    def hard_wired(self, argument: str) -> DatasetClass | None:
        return next((one for one in self.entries.values() if argument in one.hard_wired), None)

    def default(self, argument: str, fallback: object) -> Any:
        entries = (one for one in self.entries.values() if argument in one.defaults)
        return next((entry.defaults[argument] for entry in entries), fallback)
