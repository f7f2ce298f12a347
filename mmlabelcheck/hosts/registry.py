"""The trainers that we know, and whose config a file is."""

from __future__ import annotations

import os
from functools import partial
from typing import TYPE_CHECKING, Mapping, Sequence

from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.core.named import index_by_name
from mmlabelcheck.core.words import listed
from mmlabelcheck.formats.common.text import read_text
from mmlabelcheck.hosts.base import OpenOptions, Project, Trainer
from mmlabelcheck.hosts.imports import import_modules
from mmlabelcheck.hosts.trainers.bisenet import BISENET_TRAINER
from mmlabelcheck.hosts.trainers.darknet import DARKNET_TRAINER
from mmlabelcheck.hosts.trainers.hrnet import HRNET_TRAINER
from mmlabelcheck.hosts.trainers.segnet import SEGNET_TRAINER
from mmlabelcheck.hosts.trainers.ultralytics import ULTRALYTICS_TRAINER

if TYPE_CHECKING:
    from mmengine import Config


def _open_config(config: str | Config, options: OpenOptions, as_legacy: bool = False) -> Project:
    from mmlabelcheck.hosts.openmmlab.opening import open_config  # `scan` does without it

    return open_config(config, options, as_legacy)


MMENGINE = Trainer(
    'mmengine',
    ('.py', '.yaml', '.yml', '.json'),
    _open_config,
    options=('cfg_options', 'checkpoint'),
    runs_code=True,
)
# MMSegmentation 0.x and MMDetection 2.x. Only a loaded config shows it, so MMENGINE hands it over.
MMCV1 = Trainer(
    'mmcv1', (), partial(_open_config, as_legacy=True), options=('cfg_options',), runs_code=True
)


# The first that recognises a file gets it. Ultralytics takes any YAML file with a key names, nc or
# train, and MMEngine any content at all, so a new trainer goes before them.
TRAINERS = index_by_name(
    'trainers',
    [
        BISENET_TRAINER,
        HRNET_TRAINER,
        SEGNET_TRAINER,
        DARKNET_TRAINER,
        ULTRALYTICS_TRAINER,
        MMCV1,
        MMENGINE,
    ],
)


def recognise(path: str) -> Trainer:
    suffix, text = os.path.splitext(path)[1].lower(), read_text(path, errors='replace')
    if not text.strip():
        raise CannotRun(f'{path} is empty')
    for trainer in TRAINERS.values():
        if trainer.recognises(suffix, text):
            return trainer
    raise CannotRun(
        f'cannot tell whose config {path} is; say so with --trainer. For a list of masks, use '
        '`mmlabelcheck scan`; for Darknet, give the .data file, and the .cfg as --model-cfg.'
    )


def choose_trainer(config: str | os.PathLike[str] | Config, name: str | None) -> Trainer:
    """``name`` is that of --trainer."""
    path = os.fspath(config) if isinstance(config, (str, os.PathLike)) else None
    if path is not None and os.path.isdir(path):
        raise CannotRun(f'{path} is a folder, not a config. `mmlabelcheck scan` checks a folder.')
    if name and name not in TRAINERS:
        raise CannotRun(f'unknown trainer {name!r}; the trainers are {listed(TRAINERS)}')
    if name:
        return TRAINERS[name]
    return MMENGINE if path is None else recognise(path)


def open_project(
    config: str | os.PathLike[str] | Config,
    cfg_options: Mapping[str, object] | Sequence[str] | None = None,
    trainer: str | None = None,
    root: str | os.PathLike[str] | None = None,
    model_cfg: str | os.PathLike[str] | None = None,
    imports: str | Sequence[str] = (),
    checkpoint: str | os.PathLike[str] | None = None,
) -> Project:
    if isinstance(config, os.PathLike):
        config = os.fspath(config)
    chosen = choose_trainer(config, trainer)
    options = OpenOptions(
        cfg_options=cfg_options or (),
        root=os.fspath(root) if root else None,
        model_cfg=os.fspath(model_cfg) if model_cfg else None,
        imports=(imports,) if isinstance(imports, str) else tuple(imports or ()),
        checkpoint=os.fspath(checkpoint) if checkpoint else None,
    )
    _refuse_other_options(chosen, options)
    if checkpoint and not os.path.isfile(checkpoint):
        raise CannotRun(f'--checkpoint {checkpoint} is not a file; a URL is not fetched')
    if root and not os.path.isdir(root):
        raise CannotRun(f'--root {root} is not a folder')
    import_modules(options.imports)
    return chosen.open(config, options)


def _refuse_other_options(trainer: Trainer, options: OpenOptions) -> None:
    for option, value in vars(options).items():
        if value and option not in ('imports', *trainer.options):
            takers = [other.name for other in TRAINERS.values() if option in other.options]
            flag = '--' + option.replace('_', '-')
            raise CannotRun(
                f'{flag} is only for {listed(takers)}, and this is a config of {trainer.name}'
            )
