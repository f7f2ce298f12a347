"""A trainer whose config is one YAML file."""

from __future__ import annotations

from typing import Any

from mmlabelcheck.hosts.parsing.origins import from_yaml
from mmlabelcheck.hosts.parsing.text_files import read_text
from mmlabelcheck.hosts.trainers.file_project import FileProject
from mmlabelcheck.model.errors import CannotRun
from mmlabelcheck.model.keys import lookup
from mmlabelcheck.model.setting import UNSET, Setting

_MOST_VALUES = 1_000_000


class YamlProject(FileProject):
    """Gives each value of the file with its line."""

    language = 'yaml'

    def __init__(self, path: str, root: str | None = None) -> None:
        import yaml

        super().__init__(path, root)
        text, _ = read_text(path)
        try:
            self.tree = yaml.safe_load(text)
            if not isinstance(self.tree, dict):
                raise CannotRun(f'{path} holds no YAML mapping')
            self._check_size()
            self.origins = from_yaml(text, self.file)
        except CannotRun:
            raise
        except RecursionError:
            raise CannotRun(f'{path} is nested too deeply') from None
        except (yaml.YAMLError, ValueError) as error:
            raise CannotRun(f'{path} is not valid YAML: {" ".join(str(error).split())}') from None

    def _check_size(self) -> None:
        """Aliases can make a small file stand for an endless or enormous tree."""
        pending: list[Any] = [self.tree]
        for _ in range(_MOST_VALUES):
            if not pending:
                return
            value = pending.pop()
            if isinstance(value, (dict, list)) and len(pending) <= _MOST_VALUES:
                pending += value.values() if isinstance(value, dict) else value
        raise CannotRun(f'{self.path} expands to more than {_MOST_VALUES:,} values')

    def get(self, key: str, default: object = None) -> Setting:
        value, line = lookup(self.tree, key), self.origins.find(key)[0].line
        return self.setting(key, default if value is UNSET else value, line, default=value is UNSET)
