"""Recognise whose config a file is."""

from __future__ import annotations

import os
import re
from typing import Any

from mmlabelcheck.hosts.base import Project, read_text
from mmlabelcheck.model.errors import CannotRun

TRAINERS = ('mmengine', 'bisenet', 'hrnet', 'segnet', 'darknet', 'ultralytics')


def recognise(path: str) -> str:
    suffix, text = os.path.splitext(path)[1].lower(), read_text(path)[0]

    if not text.strip():
        raise CannotRun(f'{path} is empty')

    def has(pattern: str) -> bool:
        return bool(re.search(pattern, text, re.MULTILINE))

    if suffix == '.prototxt':
        return 'segnet'
    if suffix == '.data':
        return 'darknet'
    if suffix == '.py':
        return 'bisenet' if has(r'^cfg\s*=') and has(r'\btrain_im_anns\b') else 'mmengine'
    if suffix in ('.yaml', '.yml') and has(r'^DATASET\s*:'):
        return 'hrnet'
    if suffix in ('.yaml', '.yml') and has(r"""(^|[{,]\s*)["']?(names|nc|train)["']?\s*:"""):
        return 'ultralytics'
    if suffix in ('.yaml', '.yml', '.json'):
        return 'mmengine'
    raise CannotRun(
        f'cannot tell whose config {path} is; say so with --trainer. For a list of masks, use '
        '`mmlabelcheck scan`; for Darknet, give the .data file, and the .cfg as --model-cfg.'
    )


def open_project(
    config: Any,
    cfg_options: Any = None,
    trainer: str | None = None,
    root: Any = None,
    model_cfg: Any = None,
) -> Project:
    config, root, model_cfg = (
        os.fspath(path) if isinstance(path, os.PathLike) else path
        for path in (config, root, model_cfg)
    )
    if isinstance(config, str) and os.path.isdir(config):
        raise CannotRun(f'{config} is a folder, not a config. `mmlabelcheck scan` checks a folder.')
    trainer = trainer or (recognise(config) if isinstance(config, str) else 'mmengine')
    if trainer not in TRAINERS:
        raise CannotRun(f'unknown trainer {trainer!r}; the trainers are {", ".join(TRAINERS)}')
    if model_cfg and trainer != 'darknet':
        raise CannotRun('--model-cfg is for Darknet only')
    if root and not os.path.isdir(root):
        raise CannotRun(f'--root {root} is no folder')
    if trainer == 'mmengine':
        from mmlabelcheck.hosts.openmmlab.project import OpenMMLabProject

        if root:
            raise CannotRun('--root is for other trainers; MMEngine starts at the working folder')
        return OpenMMLabProject.open(config, cfg_options or ())
    if cfg_options:
        raise CannotRun('--cfg-options is for MMEngine configs only')
    from mmlabelcheck.hosts.trainers import bisenet, darknet, hrnet, segnet, ultralytics

    if trainer == 'darknet':
        return darknet.Darknet(config, root, model_cfg)
    others: dict[str, Any] = {
        'bisenet': bisenet.BiSeNet,
        'hrnet': hrnet.HRNet,
        'segnet': segnet.SegNet,
        'ultralytics': ultralytics.Ultralytics,
    }
    return others[trainer](config, root)
