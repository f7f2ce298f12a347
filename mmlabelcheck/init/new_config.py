"""The text of a config for new data: what differs from its base, in the hosts' usual style."""

from __future__ import annotations

from typing import Any, Mapping, Sequence

from mmlabelcheck.commands.fix.child_config import (
    Expression,
    comment,
    expression,
    literal,
    refer_to_secrets,
)
from mmlabelcheck.core.keys import Tree
from mmlabelcheck.core.setting import UNSET

_SECTIONS = (
    (
        'Check the labels before the first step, and save checkpoints.',
        ('custom_imports', 'default_hooks'),
    ),
    ('The data.', ('train_dataloader', 'val_dataloader', 'test_dataloader')),
    ('The scores.', ('val_evaluator', 'test_evaluator')),
    ('The model.', ('load_from', 'model')),
    (
        'The schedule.',
        ('train_cfg', 'optim_wrapper', 'param_scheduler', 'auto_scale_lr', 'custom_hooks'),
    ),
)
SHARED = ('data_root', 'metainfo')  # each is written once, as a variable


class _Differences:
    """A dict merges with the inherited one. What lies in a list needs a statement of its own."""

    def __init__(self, base: Tree, variables: Mapping[str, object]) -> None:
        self.base, self.variables = base, variables
        self.statements: list[str] = []

    def merged(self, path: Sequence[str], old: Any, new: Any) -> Any:
        """What to write at this place; UNSET if nothing."""
        if old == new:
            return UNSET
        if _are_alike_lists(old, new) and path[-1] != 'param_scheduler':
            self._change_in_place(path, old, new)
            return UNSET
        if not isinstance(new, dict):
            return self._whole(path[-1], new)
        if not isinstance(old, dict):
            whole = self._whole(path[-1], new)
            return whole if old is UNSET else {'_delete_': True, **whole}
        removed = [name for name in old if name not in new]
        if removed and (old.get('type') != new.get('type') or 'type' not in new):
            return {'_delete_': True, **self._whole('', new)}
        self._remove(path, removed)
        if self.variables.get(path[-1], UNSET) == new:
            return Expression(path[-1])
        parts = {n: self.merged([*path, n], old.get(n, UNSET), value) for n, value in new.items()}
        return {name: part for name, part in parts.items() if part is not UNSET} or UNSET

    def _whole(self, name: str, value: Any) -> Any:
        if value is not None and self.variables.get(name, UNSET) == value:
            return Expression(name)
        if isinstance(value, dict):
            return {key: self._whole(key, item) for key, item in value.items()}
        if name == 'pipeline' and value:
            for known in (key for key, item in self.base.items() if item == value):
                return Expression(f'_base_.{known}')
        return value

    def _change_in_place(self, path: Sequence[str], old: Any, new: Any) -> None:
        if old == new:
            return
        if _are_alike_lists(old, new):
            for at, pair in enumerate(zip(old, new)):
                self._change_in_place([*path, str(at)], *pair)
        elif isinstance(old, dict) and isinstance(new, dict):
            self._remove(path, [name for name in old if name not in new])
            for name, value in new.items():
                self._change_in_place([*path, name], old.get(name, UNSET), value)
        else:
            target = expression(self.base, '_base_', path)
            new = refer_to_secrets(new, self.base, '_base_', '.'.join(path))
            self.statements.append(f'{target} = {literal(new, len(target) + 3)}')

    def _remove(self, path: Sequence[str], names: Sequence[str]) -> None:
        owner = expression(self.base, '_base_', path) if names else ''
        self.statements += [f'{owner}.pop({literal(name)})' for name in names]


def _are_alike_lists(old: Any, new: Any) -> bool:
    """Lists of as many parts, such as the steps of a pipeline or the heads of a cascade."""
    are_lists = isinstance(old, list) and isinstance(new, list) and len(old) == len(new)
    return are_lists and all(isinstance(item, (dict, list)) for item in (*old, *new))


def new_config(
    base_name: str, base: Tree, new: Tree, variables: Mapping[str, object], remarks: Sequence[str]
) -> str:
    lines = [*map(comment, remarks), f'_base_ = [{literal(base_name)}]']
    listed = [name for _, names in _SECTIONS for name in names]
    rest = ('What else depends on the data.', [name for name in new if name not in listed])
    for title, names in (*_SECTIONS, rest):
        differences = _Differences(base, variables)
        shown = variables if 'train_dataloader' in names else {}
        values = {n: differences.merged([n], base.get(n, UNSET), new[n]) for n in names if n in new}
        section = []
        for name, value in {**shown, **values}.items():
            twin = name.replace('test_', 'val_')
            if name != twin and value is not UNSET and value == values.get(twin):
                value = Expression(twin)
            if value is not UNSET:
                value = refer_to_secrets(value, base, '_base_', name)
                section.append(f'{name} = {literal(value, len(name) + 3)}')
        if section or differences.statements:
            lines += ['', comment(title), *section, *differences.statements]
    return '\n'.join(lines) + '\n'
