"""Load a config, and tell whether it is for MMEngine or for the libraries before it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Mapping

from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.hosts.base import OpenOptions, Project
from mmlabelcheck.hosts.openmmlab.config import loading
from mmlabelcheck.hosts.openmmlab.legacy.project import LegacyProject, is_legacy
from mmlabelcheck.hosts.openmmlab.project import OpenMMLabProject
from mmlabelcheck.hosts.openmmlab.runtime.environment import is_installed, require
from mmlabelcheck.hosts.openmmlab.runtime.intrusions import allow_missing_operators

if TYPE_CHECKING:
    from mmengine import Config


def open_config(given: str | Config, options: OpenOptions, as_legacy: bool = False) -> Project:
    require('mmengine')
    if is_installed('mmcv'):  # loading a config may import the hosts
        allow_missing_operators()
    words = options.cfg_options
    values = dict(words) if isinstance(words, Mapping) else loading.parse_options(words)
    loaded = loading.load(given) if isinstance(given, str) else given
    tree, path = loading.make_tree(loaded), getattr(loaded, 'filename', None)
    if as_legacy or is_legacy(tree):  # its custom_imports need the old libraries
        if options.checkpoint:
            raise CannotRun('--checkpoint is only for configs of MMEngine')
        return LegacyProject(loading.apply_options(tree, values), path, values)
    if not is_installed('mmcv'):
        require('mmcv')  # It says what to install.
    if isinstance(given, str):
        loading.import_custom_modules(given, tree.get('custom_imports'))
    project = OpenMMLabProject(loading.apply_options(tree, values), path, values)
    project.imports, project.checkpoint = options.imports, options.checkpoint
    return project
