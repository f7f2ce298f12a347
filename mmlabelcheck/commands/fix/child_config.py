"""The text of a config that inherits from the user's and applies changes."""

from __future__ import annotations

import keyword
import math
import os
import re
from typing import Any, NamedTuple, Sequence

from mmlabelcheck.core.edits import is_list_of_parts, list_edits
from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.core.keys import Tree, apply_patch, child, lookup
from mmlabelcheck.core.paths import make_relative
from mmlabelcheck.core.secrets import has_secrets, is_storage_key
from mmlabelcheck.core.setting import UNSET, Patch
from mmlabelcheck.core.words import printable

_WIDTH = 100


class Change(NamedTuple):
    """One step of a new config: a patch, and the comment above it."""

    comment: str
    patch: Patch


class Expression(NamedTuple):
    """Python source in the place of a value."""

    text: str


def child_config(tree: Tree, base: str, output: str, changes: Sequence[Change], lazy: bool) -> str:
    """``tree`` is the base's content.

    Every change is an assignment into the inherited config. Unlike nested dicts, that reaches list
    items too, and leaves all else, custom_imports included, as it is.
    """
    relative = path_from(output, base)
    module = _module(relative)
    if not lazy:
        lines, root = [f'_base_ = [{literal(relative)}]'], '_base_'
    elif module:
        lines, root = ['from mmengine.config import read_base', '', 'with read_base():'], ''
        lines.append(f'    from {module} import *  # noqa: F403')
    else:
        return _copy(tree, base, changes)
    for change in changes:
        lines += ['', comment(change.comment)]
        moves = _find_moves(tree, change.patch)
        for key, old in moves.items():  # The value is not copied, since it may be a secret.
            (*owner, name), (*old_owner, old_name) = key.split('.'), old.split('.')
            taken = f'{expression(tree, root, old_owner)}.pop({literal(old_name)})'
            lines.append(f'{expression(tree, root, owner)}[{literal(name)}] = {taken}')
            tree = apply_patch(tree, {key: lookup(tree, old), old: UNSET})
        for key, value in change.patch.items():
            if key not in moves:
                lines += _spell_change(tree, root, key, value)
                tree = apply_patch(tree, {key: value})
    return '\n'.join(lines) + '\n'


def _find_moves(tree: Tree, patch: Patch) -> dict[str, str]:
    """Return the keys that get the value of one that the patch removes, each with that one."""

    def is_in_a_dict(key: str) -> bool:
        return isinstance(lookup(tree, key.rpartition('.')[0]), dict)

    removed = [key for key, value in patch.items() if value is UNSET and is_in_a_dict(key)]
    moves = {}
    for key, value in patch.items():
        alike = [old for old in removed if repr(lookup(tree, old)) == repr(value)]
        if alike and value is not UNSET and is_in_a_dict(key):
            moves[key] = alike[0]
            removed.remove(alike[0])
    return moves


def path_from(output: str, base: str) -> str:
    folder = os.path.dirname(os.path.realpath(output))
    real = os.path.join(os.path.realpath(os.path.dirname(base)), os.path.basename(base))
    return make_relative(real, folder).replace(os.sep, '/')


def _copy(tree: Tree, base: str, changes: Sequence[Change]) -> str:
    lines = [comment(f'A copy of {base}, whose path cannot be imported, with these changes:')]
    for change in changes:
        lines.append(comment(change.comment))
        tree = apply_patch(tree, change.patch)
    if has_secrets(tree):
        raise CannotRun(
            f'{base} cannot be imported by its path, and a copy of it would hold its secrets. '
            'Give it a path of plain names, with no hyphen or dot'
        )
    lines += [f'{name} = {literal(value, len(name) + 3)}' for name, value in tree.items()]
    return '\n'.join(lines) + '\n'


def _module(relative: str) -> str | None:
    parts = os.path.splitext(relative)[0].split('/')
    names = [part for part in parts if part != '..']
    importable = all(name.isidentifier() and not keyword.iskeyword(name) for name in names)
    return '.' * (1 + len(parts) - len(names)) + '.'.join(names) if importable else None


def comment(text: str) -> str:
    # MMEngine substitutes {{...}} in the file's text, comments included.
    return '# ' + printable(text).replace('{{', '{ {')


def _spell_change(tree: Tree, root: str, key: str, value: Any) -> list[str]:
    """A list of parts is edited item by item, so that no value of the other items is copied."""
    old = lookup(tree, key)
    if not is_list_of_parts(old) or not is_list_of_parts(value):
        return _statements(tree, root, key, value)
    target = expression(tree, root, key.split('.'))
    if variable := next((name for name, item in tree.items() if item == value), None):
        return [f'{target} = {expression(tree, root, [variable])}']
    lines = [f'{target} = list({target})'] if isinstance(old, tuple) else []
    tree = apply_patch(tree, {key: list(old)})
    for action, place, given in list_edits(key, old, value):
        items, position = list(lookup(tree, key)), place.rpartition('.')[2]
        if action == 'move':
            lines.append(f'{target}.insert({position}, {target}.pop({given}))')
            items.insert(int(position), items.pop(given))
        elif action == 'insert':
            start = f'{target}.insert({position}, '
            lines.append(f'{start}{literal(refer_to_secrets(given, tree, root), len(start) + 1)})')
            items.insert(int(position), given)
        else:
            new = given if action == 'set' else UNSET
            lines += _statements(tree, root, place, new)
            items = lookup(apply_patch(tree, {place: new}), key)
        tree = apply_patch(tree, {key: items})
    return lines


def refer_to_secrets(value: Any, tree: Tree, root: str, key: str = '') -> Any:
    """Return the value with a reference into the inherited config in the place of each secret."""
    if not has_secrets(value, key):
        return value
    if is_storage_key(key) or isinstance(value, str):
        parts = _find_value(tree, value)
        # Only a value of --cfg-options is not there. The user has asked for it to be written.
        return Expression(expression(tree, root, parts)) if parts else value
    if isinstance(value, dict):
        return {n: refer_to_secrets(item, tree, root, f'{key}.{n}') for n, item in value.items()}
    return type(value)(refer_to_secrets(item, tree, root, key) for item in value)


def _find_value(tree: Any, value: object) -> list[str]:
    """Return the parts of a key that has this value, or none."""
    entries = tree.items() if isinstance(tree, dict) else enumerate(tree)
    for name, item in entries:
        if type(item) is type(value) and item == value:
            return [str(name)]
        if isinstance(item, (dict, list, tuple)) and (inner := _find_value(item, value)):
            return [str(name), *inner]
    return []


def _statements(tree: Tree, root: str, key: str, value: object) -> list[str]:
    parts = key.split('.')
    # Assign at the deepest place that exists and can be assigned to.
    depth, node = 1, child(tree, parts[0])
    while depth < len(parts) and isinstance(node, (dict, list, tuple)):
        if isinstance(node, tuple) and depth == len(parts) - 1:
            break
        depth, node = depth + 1, child(node, parts[depth])
    parts = parts[:depth]
    owner = lookup(tree, '.'.join(parts[:-1]))
    if value is UNSET and isinstance(owner, list) and node is not UNSET and '.'.join(parts) == key:
        return [f'del {expression(tree, root, parts)}']
    new = lookup(apply_patch(tree, {key: value}), '.'.join(parts))
    if new is not UNSET:
        target = expression(tree, root, parts)
        new = refer_to_secrets(new, tree, root, '.'.join(parts))
        return [f'{target} = {literal(new, len(target) + 3)}']
    if node is UNSET:
        return []
    return [f'{expression(tree, root, parts[:-1])}.pop({literal(parts[-1])})']


def expression(tree: Any, text: str, parts: Sequence[str]) -> str:
    """Return the source for a place. An item of a list may be a plain dict that was inserted."""
    is_in_a_list = False
    for part in parts:
        is_name = part.isidentifier() and not keyword.iskeyword(part) and not hasattr(dict, part)
        if not isinstance(tree, dict):
            text, is_in_a_list = f'{text}[{int(part)}]', True
        elif is_name and not is_in_a_list:
            text += f'.{part}' if text else part
        else:
            text += f'[{literal(part)}]'
        tree = child(tree, part)
    return text


def literal(value: object, used: int = 0, indent: int = 0) -> str:
    """Python source for a value, on one line if it fits after ``used`` columns."""
    if isinstance(value, Expression):
        return value.text
    if isinstance(value, str):
        return re.sub(r'\{(?=\{)', r'\\x7b', repr(str(value)))
    if isinstance(value, float) and not math.isfinite(value):
        return f"float('{value}')"
    if value is None or isinstance(value, (int, float, range, bytes)):
        return repr(value)
    inner = indent + 4
    if isinstance(value, dict):
        named = all(
            isinstance(k, str) and k.isidentifier() and not keyword.iskeyword(k) for k in value
        )
        start, end = ('dict(', ')') if named else ('{', '}')
        names = [f'{name}=' if named else f'{literal(name)}: ' for name in value]
        items = [n + literal(item, inner + len(n), inner) for n, item in zip(names, value.values())]
    elif isinstance(value, (list, tuple)):
        start, end = ('[', ']') if isinstance(value, list) else ('(', ')')
        items = [literal(item, inner, inner) for item in value]
    else:
        raise CannotRun(f'cannot write {value!r} into a config')
    lone_item = start == '(' and len(items) == 1
    line = start + ', '.join(items) + (',' if lone_item else '') + end
    if used + len(line) <= _WIDTH and '\n' not in line:
        return line
    rows = ['']
    for item in items:
        stands_alone = isinstance(value, dict) or item.startswith(('dict(', '{'))
        if rows[-1] and (inner + len(rows[-1]) + len(item) + 2 > _WIDTH or stands_alone):
            rows.append('')
        rows[-1] += f' {item},' if rows[-1] else f'{item},'
    return start + ''.join(f'\n{" " * inner}{row}' for row in rows) + f'\n{" " * indent}{end}'
