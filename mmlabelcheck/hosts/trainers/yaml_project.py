"""A trainer whose config is one YAML file."""

from __future__ import annotations

from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.core.keys import lookup
from mmlabelcheck.core.setting import UNSET, Setting
from mmlabelcheck.formats.common.text import read_text
from mmlabelcheck.formats.common.yaml_size import MOST_VALUES, is_too_large
from mmlabelcheck.hosts.parsing.origins import trace_yaml
from mmlabelcheck.hosts.trainers.file_project import FileProject


class YamlProject(FileProject):
    """Gives each value of the file with its line."""

    language = 'yaml'

    def __init__(self, path: str, root: str | None = None) -> None:
        import yaml

        super().__init__(path, root)
        text = read_text(path)
        try:
            self.tree = yaml.safe_load(text)
            if not isinstance(self.tree, dict):
                raise CannotRun(f'{path} holds no YAML mapping')
            if is_too_large(self.tree):
                raise CannotRun(f'{path} expands to more than {MOST_VALUES:,} values')
            self.origins = trace_yaml(text, self.file)
        except CannotRun:
            raise
        except RecursionError:
            raise CannotRun(f'{path} is nested too deeply') from None
        except (yaml.YAMLError, ValueError) as error:
            raise CannotRun(f'{path} is not valid YAML: {" ".join(str(error).split())}') from None

    def get(self, key: str, default: object = None) -> Setting:
        value, line = lookup(self.tree, key), self.origins.find(key)[0].line
        return self.setting(key, default if value is UNSET else value, line, default=value is UNSET)
