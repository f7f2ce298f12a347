"""The datasets of an old config's `data` section, without their wrappers."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from typing import Iterator, Mapping

from mmlabelcheck.core.classes import ClassList, MisplacedNames
from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.core.pipeline import LabelTransform, Pipeline, Role
from mmlabelcheck.core.reading import ImageReader
from mmlabelcheck.core.setting import Setting
from mmlabelcheck.core.sources import BuildFailure, Split
from mmlabelcheck.hosts.openmmlab.code.released import released_words
from mmlabelcheck.hosts.openmmlab.config.node import Node
from mmlabelcheck.hosts.openmmlab.legacy.dataset_classes import DatasetClass, Lineage
from mmlabelcheck.hosts.parsing.lists import lines_of

# A list in one of these makes several datasets.
_LISTED = ('img_dir', 'split', 'ann_file')
_PATHS = ('data_root', 'img_dir', 'ann_dir', 'split', 'ann_file', 'img_prefix')
_LOADERS = ('LoadAnnotations', 'LoadPanopticAnnotations')
_ROLES = {'LoadAnnotations': Role.LOADS_LABELS, 'FilterAnnotations': Role.FILTERS_BOXES}


@dataclass(frozen=True)
class OldDataset:
    """The config of one dataset that reads files."""

    node: Node
    split: Split
    wrappers: tuple[Node, ...]  # innermost first
    lineage: Lineage
    release: str
    part: int | None = None  # its place in the lists of paths, where there are such

    @property
    def key(self) -> str:
        return self.node.key if self.part is None else f'{self.node.key} (part {self.part + 1})'

    @property
    def repeats(self) -> int:
        times = [wrapper.get('times') for wrapper in self.wrappers]
        return next((count for count in times if type(count) is int and count > 0), 1)

    def place(self, name: str) -> Setting:
        node = self.node[name]
        if isinstance(node.value, (list, tuple)) and self.part is not None:
            node = node[self.part]
        setting = node.here(None, self.node.type_name)
        if not isinstance(setting.value, (str, type(None))):
            raise CannotRun(f'{setting.key} is {setting.value!r}, not a path')
        return setting

    def path(self, name: str) -> str | None:
        value = self.place(name).value
        return None if value is None else os.path.join(self.place('data_root').value or '', value)

    @property
    def places(self) -> tuple[Setting, ...]:
        return tuple(place for place in map(self.place, _PATHS) if place.value)

    def argument(self, name: str, fallback: object) -> Setting:
        if owner := self.lineage.hard_wired(name):
            origin = f'hard-wired in the class {self.lineage.name}; change it there'
            value, key = owner.hard_wired[name], self.node[name].key
            return Setting(key, value, owner.file, owner.line, origin, default=True, editable=False)
        return self.node.setting(name, self.lineage.default(name, fallback))

    @property
    def refusal(self) -> BuildFailure | None:
        for name in (name for name in self.node.arguments() if self.lineage.hard_wired(name)):
            cause = f'{self.lineage.name} sets {name} itself, and fails if it is given too'
            return BuildFailure(cause, settings=(self.node.setting(name),), of_arguments=True)
        return None

    @property
    def steps(self) -> list[Node]:
        return [step for node in (self.node, *self.wrappers) for step in node['pipeline'].each()]

    def step(self, name: str) -> Node | None:
        inside = (node for step in self.steps for node in step.walk())
        return next((node for node in inside if node.type_name == name), None)

    def pipeline(self) -> Pipeline:
        """Evaluation takes its labels from the dataset, past the pipeline."""
        released, trains = released_words(self.release), self.split == 'train'
        around = [*self.wrappers, *(self.steps if trains else ())]
        unknown = [node.type_name for node in around if node.type_name not in released]
        custom = tuple(dict.fromkeys([*self.lineage.own_code, *unknown]))
        transforms = [step for step in self.steps if step.type_name in _ROLES]
        has_loader = not trains or any(map(self.step, _LOADERS))
        return Pipeline(
            setting=self.node.setting('pipeline', []),
            transforms=tuple(
                LabelTransform(_ROLES[one.type_name], one.here()) for one in transforms
            ),
            custom=custom,
            own_loader=bool(self.lineage.own_code) or not has_loader,
            loads_labels=has_loader or bool(custom),
        )

    @property
    def image_reader(self) -> ImageReader | None:
        reader = self.step('LoadImageFromFile')
        if not reader or self.lineage.own_code:
            return None
        return 'exif' if reader.get('color_type', 'color') in ('color', 'grayscale') else 'raw'

    @property
    def is_remote(self) -> bool:
        clients = [node['file_client_args'] for node in (self.node, *self.steps)]
        return any(client.get('backend', 'disk') != 'disk' for client in clients)

    def class_list(self, required: bool) -> ClassList:
        owner, given = self.lineage.named_by, self.node['classes']
        value = given.value if given else owner and owner.classes
        setting = given.here(value, self.node.type_name if value else '')
        if not given and owner and owner.file:
            origin = f'CLASSES of {self.lineage.name}'
            setting = Setting(given.key, value, owner.file, owner.line, origin, default=True)
        if given and isinstance(value, str) and os.path.isfile(value):
            value = lines_of(value)[0]
        names = (value,) if isinstance(value, str) else value
        return ClassList(
            setting=setting,
            names=tuple(map(str, names)) if isinstance(names, (list, tuple)) else None,
            stock_default=not given and bool(owner and not owner.file and names),
            bare_string=isinstance(value, str),
            string_is_a_path=bool(given),
            required=required and self.lineage.is_known and not (owner and owner.file),
            misplaced=self._misplaced(),
        )

    def _misplaced(self) -> MisplacedNames | None:
        is_released = self.lineage.is_known and not any(
            e.file for e in self.lineage.entries.values()
        )
        for place in (self.node['CLASSES'], self.node['metainfo']) if is_released else ():
            if place:
                why = f'{place.name} is not an argument of {self.lineage.name}, which takes classes'
                return MisplacedNames(place.here(), stops_the_build=True, why=why)
        for wrapper in self.wrappers:
            if wrapper['classes'] and wrapper.get('classes') != self.node.get('classes'):
                return MisplacedNames(
                    wrapper.setting('classes'),
                    stops_the_build=False,
                    neighbours=tuple(wrapper.setting(name) for name in _PATHS if wrapper[name]),
                    why=f'classes is set on {wrapper.type_name}, but only the dataset inside it '
                    'reads them',
                )
        return None


def old_datasets(
    place: Node,
    split: Split,
    release: str,
    own: Mapping[str, DatasetClass],
    wrappers: tuple[Node, ...] = (),
) -> Iterator[OldDataset]:
    for node in place.each():
        lineage = Lineage(node.type_name, release, own)
        inner = node['datasets'] or node['dataset']
        if inner and not lineage.is_known:
            yield from old_datasets(inner, split, release, own, (node, *wrappers))
            continue
        dataset = OldDataset(node, split, wrappers, lineage, release)
        lists = [node.get(name) for name in _LISTED if isinstance(node.get(name), (list, tuple))]
        yield from (replace(dataset, part=n) for n in range(max(map(len, lists), default=0)))
        if not lists:
            yield dataset
