"""A config that a program or the command line gives to a command, packed for the worker."""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import Any

from mmlabelcheck.hosts.base import Project
from mmlabelcheck.hosts.imports import loading_user_code
from mmlabelcheck.hosts.openmmlab.config.loading import make_tree
from mmlabelcheck.hosts.openmmlab.runtime.parcels import Parcel, pack
from mmlabelcheck.hosts.openmmlab.runtime.world import World
from mmlabelcheck.hosts.registry import open_project


class _LoadedConfig(dict):
    """The values of an MMEngine Config, and the name of its file."""

    filename: str | None = None


@dataclass(frozen=True)
class PackedConfig:
    """The arguments of ``open_project``, and the code that the program has registered."""

    world: World
    arguments: Parcel

    @classmethod
    def capture(cls, config: Any, opening: dict[str, Any]) -> PackedConfig:
        if not isinstance(config, (str, os.PathLike)):
            filename = getattr(config, 'filename', None)
            config = _LoadedConfig(make_tree(config))
            config.filename = filename
        parcels = pack({'arguments': ('the config', dict(opening, config=config))}, ())
        return cls(World.capture(), parcels['arguments'])

    def open_project(self) -> Project:
        self.world.restore_storage()
        self.world.restore_code()
        with loading_user_code():
            project = open_project(**self.arguments.open())
        self.world.restore_module_states()  # the config may have imported more of the modules
        return project
