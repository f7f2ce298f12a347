"""Which checkpoint a run loads, and what for."""

from __future__ import annotations

import os
from typing import Sequence

from mmlabelcheck.core.setting import Setting
from mmlabelcheck.core.setup import CheckpointUse
from mmlabelcheck.core.sources import Split
from mmlabelcheck.formats.common.text import get_system_encoding, read_file
from mmlabelcheck.hosts.openmmlab.config.node import Node


def declare_tested_checkpoint(path: str) -> CheckpointUse:
    return CheckpointUse(Setting('--checkpoint', path, origin='command line'), path, 'testing')


def checkpoint_of(root: Node, in_use: Sequence[Split]) -> CheckpointUse | None:
    given, resumes = root['load_from'], root.get('resume') is True
    trains = 'train' in in_use and bool(root['train_dataloader'])
    if isinstance(given.value, str) and given.value:
        if not trains:
            return CheckpointUse(given.here(), given.value, 'testing')
        return CheckpointUse(given.here(), given.value, 'resuming' if resumes else 'fine-tuning')
    pointer = os.path.join(str(root.get('work_dir')), 'last_checkpoint')
    if resumes and os.path.isfile(pointer):
        path = read_file(pointer).decode(get_system_encoding(), 'replace').strip()
        return CheckpointUse(root.setting('resume'), path, 'resuming')
    return None
