"""The config that a new one inherits from: where it is, and which labels it needs."""

from __future__ import annotations

import importlib.util
import os
from contextlib import suppress
from functools import partial
from typing import Collection, NamedTuple, Sequence

from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.core.exports import Task
from mmlabelcheck.core.paths import shorten_path
from mmlabelcheck.engine.options import Options
from mmlabelcheck.engine.workplace import Subject, Workplace
from mmlabelcheck.hosts.base import Project
from mmlabelcheck.hosts.openmmlab.code.classes import derives_from_package, lineage
from mmlabelcheck.hosts.openmmlab.config import loading
from mmlabelcheck.hosts.openmmlab.config.node import Node
from mmlabelcheck.hosts.openmmlab.data.datasets import Leaf, leaves_of_split
from mmlabelcheck.hosts.openmmlab.data.pipeline import PipelineConfig
from mmlabelcheck.hosts.openmmlab.data.segmentation import explain_uncheckable
from mmlabelcheck.hosts.openmmlab.project import OpenMMLabProject

_HOSTS = ('mmseg', 'mmdet', 'mmyolo')
_OTHER_LABELS = {
    'BaseVideoDataset': 'tracks in videos',
    'CocoPanopticDataset': 'panoptic labels',
    'ODVGDataset': 'phrases',
    'RefCocoDataset': 'phrases',
    'ReIDDataset': 'identities',
    'BaseCDDataset': 'pairs of images',
}


class Base(NamedTuple):
    """A config to inherit from."""

    name: str  # as `_base_` takes it, or a path from the working folder
    path: str
    subject: Subject
    task: Task
    files: Collection[str]  # These are the config and its own bases.

    @property
    def is_shipped(self) -> bool:
        return '::' in self.name


def package_folder(package: str) -> str | None:
    spec = importlib.util.find_spec(package) if package in _HOSTS else None
    return os.path.join(os.path.dirname(spec.origin), '.mim') if spec and spec.origin else None


def open_base(given: str, imports: Sequence[str], workplace: Workplace, options: Options) -> Base:
    path = _path_of(given)
    if not path.endswith('.py') or not os.path.isfile(path):
        raise CannotRun(f'--base {given} is no .py file')
    subject = Subject.from_config(path, trainer='mmengine', imports=imports)
    name, task, files = workplace.run(subject, partial(_describe_base, given, path), options)
    return Base(name, shorten_path(path), subject, task, files)


def _describe_base(
    given: str, path: str, project: Project, options: Options
) -> tuple[str, Task, set[str]]:
    if not isinstance(project, OpenMMLabProject):
        raise CannotRun(f'{given} is for MMSegmentation 0.x or MMDetection 2.x')
    if loading.is_lazy(path):
        raise CannotRun(f'{given} uses lazy imports; give the config of that name under configs/')
    try:
        with project.host():
            task = _task_of(project.root({}))
    except CannotRun as error:
        raise CannotRun(f'cannot adapt {given}: {error}') from None
    return _short_name(path) or path, task, project.files()


def _path_of(given: str) -> str:
    package, shipped, name = given.partition('::')
    if not shipped:
        return given
    if not (folder := package_folder(package)):
        raise CannotRun(f'--base {given}: {package} is not installed')
    return os.path.join(folder, 'configs', name)


def _short_name(path: str) -> str | None:
    """As in mmseg::fcn/..., if MMEngine finds the same file under that name."""
    for package in _HOSTS:
        configs = os.path.join(package_folder(package) or os.devnull, 'configs', '')
        if os.path.abspath(path).startswith(configs):
            name = f'{package}::{os.path.abspath(path)[len(configs) :]}'
            with suppress(Exception):  # it asks pkg_resources, which may be absent
                if os.path.samefile(loading.find_base(name, path), path):
                    return name
    return None


def _task_of(root: Node) -> Task:
    leaves = leaves_of_split(root, 'train')
    if not root['model'] or not leaves or not root['train_cfg']:
        raise CannotRun('it is no whole training config, with a model, a dataset and train_cfg')
    if not root['val_dataloader']:
        raise CannotRun('it has no val_dataloader')
    leaf, pipeline = leaves[0], PipelineConfig(leaves[0])
    if needs := _other_labels(root, leaf, pipeline):
        raise CannotRun(f'it trains on {needs}')
    if leaf.is_segmentation:
        return 'masks'
    return 'instances' if pipeline.loader and pipeline.loader.node.get('with_mask') else 'boxes'


def _other_labels(root: Node, leaf: Leaf, pipeline: PipelineConfig) -> str | None:
    """What the base needs that no export has."""
    model, loader = root['model'], pipeline.loader
    classes = [one.cls for one in (leaf, *leaves_of_split(root, 'val'))]
    for name in (name for cls in classes for name in lineage(cls) if name in _OTHER_LABELS):
        return _OTHER_LABELS[name]
    if leaf.is_segmentation and explain_uncheckable(pipeline):
        return 'depth maps or volumes'
    if not leaf.is_segmentation and not derives_from_package(leaf.cls, 'mmdet'):
        return f'the labels of {leaf.node.type_name}'
    if model['semi_train_cfg']:
        return 'unlabelled images too'
    if any(key.startswith('teacher_c') for key in model.arguments()):
        return "the outputs of a teacher that knows only the base's classes"
    if leaf.is_segmentation and model['text_encoder']:
        return 'a vocabulary of its own, and not on the classes of the dataset'
    if leaf.node['proposal_file']:
        return 'a file of proposals'
    if not pipeline.named('LoadImageFromFile') or loader is None:
        return 'samples that it loads in a way of its own'
    if not leaf.is_segmentation and loader.node.get('with_seg'):
        return 'semantic masks beside its instances'
    return None


def training_script(scope: str) -> str:
    """That of the clone in the working folder, or else of the installed package."""
    if os.path.isfile('tools/train.py'):
        return 'tools/train.py'
    return os.path.join(package_folder(scope) or '', 'tools', 'train.py')
