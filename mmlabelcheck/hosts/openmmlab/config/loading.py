"""Load an MMEngine config, and speak the language of --cfg-options."""

from __future__ import annotations

import argparse
import importlib.util
import os
import re
import traceback
from contextlib import contextmanager, suppress
from types import FrameType
from typing import TYPE_CHECKING, Any, Iterator, Mapping, Sequence

from mmlabelcheck.core.errors import CannotRun, describe, describe_with_place
from mmlabelcheck.core.keys import Tree, apply_patch
from mmlabelcheck.core.paths import is_library_file, shorten_path
from mmlabelcheck.core.setting import UNSET, Patch
from mmlabelcheck.formats.common.text import read_unmarked_text
from mmlabelcheck.hosts.imports import explain_import_failure
from mmlabelcheck.hosts.openmmlab.runtime.environment import advise_on_import, is_installed, require
from mmlabelcheck.sandbox.imports import skipping_refused_changes

if TYPE_CHECKING:
    from mmengine import Config

# Configs import these for a backbone, which has no bearing on labels.
_BACKBONE_PACKAGES = ('mmpretrain', 'mmcls')
_LONGEST_OPTIONS = 8000  # characters


def load(path: str) -> Config:
    """Without its custom_imports."""
    read_unmarked_text(path, 'MMEngine')
    with _loading(path):
        return require('mmengine.config').Config.fromfile(path, import_custom_modules=False)


def load_ancestors(path: str | None, with_itself: bool) -> list[Tree]:
    """The bases of a config together, then theirs, and so on up to a shipped config."""
    trees, files = [], [path] if path else []
    with suppress(Exception), skipping_refused_changes():
        while files:
            with suppress(CannotRun):
                if with_itself or files != [path]:
                    trees.append({k: v for one in files for k, v in make_tree(load(one)).items()})
            own = [file for file in files if not is_library_file(os.path.abspath(file))]
            list_bases = require('mmengine.config').Config._get_base_files
            files = [find_base(name, file) for file in own for name in list_bases(file)]
    return trees


def import_custom_modules(path: str, custom_imports: Any) -> None:
    with _loading(path):
        _import_custom_modules(**custom_imports or {})


@contextmanager
def _loading(path: str) -> Iterator[None]:
    try:
        yield
    except CannotRun:
        raise
    except (Exception, SystemExit) as error:
        raise CannotRun(f'cannot load {path}: {_explain(error)}') from error


def _import_custom_modules(
    imports: str | Sequence[str] | None = (), allow_failed_imports: bool = False
) -> None:
    for name in [imports] if isinstance(imports, str) else imports or ():
        package = name.partition('.')[0]
        if package in _BACKBONE_PACKAGES and not is_installed(package):
            continue
        try:
            importlib.import_module(name)
        except Exception as error:
            if allow_failed_imports and isinstance(error, ImportError):
                continue
            raise explain_import_failure('custom_imports', name, error) from error


def _explain(error: BaseException) -> str:
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    if isinstance(error, SyntaxError) and error.lineno:
        # MMEngine parses the text of a config, so only its own variable knows which file that is.
        names = [*(frame.f_locals.get('filename') for frame in frames), error.filename]
        files = [
            shorten_path(name) for name in names if isinstance(name, str) and os.path.isfile(name)
        ]
        # Any text in that line could be a secret.
        line = re.sub(r'([\'"]).*?(\1|$)', r'\1...\2', (error.text or '').strip())[:80]
        file = files[-1] if files else 'it or a base'
        return f'syntax error in {file}, line {error.lineno}: {error.msg}: {line}'
    if isinstance(error, TypeError) and (text := _explain_dict_over_list(frames)):
        return text
    cause = describe_with_place(error)
    return f'{cause}. {hint}' if (hint := advise_on_import(error)) else cause


def _explain_dict_over_list(frames: Sequence[FrameType]) -> str | None:
    """MMEngine advises _delete_=True here, which would throw the inherited entries away."""
    merges = [frame.f_locals for frame in frames if frame.f_code.co_name == '_merge_a_into_b']
    if not merges or not isinstance(merges[-1]['b'], dict):
        return None
    key, inherited = '.'.join(str(one['k']) for one in merges), merges[-1]['b'].get(merges[-1]['k'])
    if not isinstance(inherited, (list, tuple)) or not inherited:
        return None
    return (
        f'{key} is one dict, but the base has a list of {len(inherited)} there. Remove that dict, '
        f'and change each entry of the list: `for entry in _base_.{key}: entry.update(...)`'
    )


def make_config_dict(value: Any) -> Any:
    """A copy of a part of a tree, as the hosts' constructors expect it."""
    return require('mmengine.config').ConfigDict(make_tree(value))


def make_tree(value: Any) -> Any:
    """Plain dicts and lists. A lazily imported class becomes its dotted name."""
    if hasattr(type(value), 'to_dict') and type(value).__module__.startswith('mmengine.config'):
        value = value.to_dict()
    if isinstance(value, dict):
        return {name: make_tree(item) for name, item in value.items()}
    return type(value)(map(make_tree, value)) if type(value) in (list, tuple) else value


def find_base(name: str, path: str) -> str:
    if not name.startswith('import '):
        return str(require('mmengine.config').Config._get_cfg_path(name, path)[0])
    module = name[len('import ') :]
    parts = module.lstrip('.').split('.')
    if level := len(module) - len(module.lstrip('.')):
        return os.path.join(os.path.dirname(path), *['..'] * (level - 1), *parts) + '.py'
    package: Any = importlib.util.find_spec(parts[0])
    return os.path.join(package.submodule_search_locations[0], *parts[1:]) + '.py'


def is_lazy(path: str) -> bool:
    return bool(require('mmengine.config').Config._is_lazy_import(path))


def parse_options(words: Sequence[str]) -> Patch:
    action = require('mmengine.config').DictAction([], 'options')
    parsed = argparse.Namespace(options=None)
    for word in words:
        try:
            action(None, parsed, [word])
        except (ValueError, AssertionError, RecursionError):
            raise CannotRun(f'--cfg-options takes KEY=VALUE, not {word!r}') from None
    return dict(parsed.options or {})


def apply_options(tree: Tree, options: Mapping[str, object]) -> Tree:
    """The config after MMEngine's own merge."""
    if not options:
        return tree
    config = require('mmengine.config').Config(tree)
    try:
        config.merge_from_dict(make_tree(dict(options)))
    except Exception as error:
        raise CannotRun(f'cannot apply --cfg-options: {describe(error)}') from error
    return dict(make_tree(config))


def make_cfg_options(tree: Tree, patch: Patch) -> list[str] | None:
    """Words for --cfg-options, only if MMEngine turns them into exactly this change."""
    if not patch or any(value is UNSET for value in patch.values()):
        return None
    words = spell_options(patch)
    if sum(map(len, words)) > _LONGEST_OPTIONS:  # MMEngine would parse them for many seconds
        return None
    try:
        return (
            words if apply_options(tree, parse_options(words)) == apply_patch(tree, patch) else None
        )
    except CannotRun:
        return None


def spell_options(patch: Patch) -> list[str]:
    return [f'{key}={_spelled(value)}' for key, value in patch.items()]


def _spelled(value: object) -> str:
    if isinstance(value, (list, tuple)):
        inner = ','.join(map(_spelled, value))
        return f'[{inner}]' if isinstance(value, list) else f'({inner})'
    return str(value)
