"""Which file and line set each key of a config.

Loaders keep no positions, so the syntax tree is followed a second time, without running it.
"""

from __future__ import annotations

import ast
import copy
from dataclasses import dataclass, field
from typing import Any, Callable, Sequence

from mmlabelcheck.core.paths import shorten_path
from mmlabelcheck.core.setting import UNSET
from mmlabelcheck.formats.common.text import read_text

_COPIES = ('deepcopy', 'copy', 'list', 'tuple', 'ConfigDict')


@dataclass
class Origin:
    """The place where a value was written, and those of the values inside it."""

    file: str
    line: int | None
    entries: dict[str, Origin] | None = None
    items: list[Origin] | None = None
    literal: object = UNSET
    note: str = ''
    open: bool = False  # it has entries that we cannot see

    def child(self, part: str) -> Origin | None:
        if self.items is not None:
            known = part.lstrip('-').isdigit() and -len(self.items) <= int(part) < len(self.items)
            return self.items[int(part)] if known else None
        if self.entries is not None and (part in self.entries or not self.open):
            return self.entries.get(part)
        return Origin(self.file, self.line)

    def find(self, key: str) -> tuple[Origin, bool]:
        """The key's origin and True; or that of its nearest enclosing key and False."""
        origin = self
        for part in key.split('.'):
            inner = origin.child(part)
            if inner is None:
                return origin, False
            origin = inner
        return origin, True

    def unshared(self) -> Origin:
        """A copy in which no two keys are one object, as after inheritance."""
        twin = copy.copy(self)
        if self.entries is not None:
            twin.entries = {name: entry.unshared() for name, entry in self.entries.items()}
        if self.items is not None:
            twin.items = [item.unshared() for item in self.items]
        return twin


@dataclass
class Trace:
    """The origins of a whole config, with its bases."""

    root: Origin
    unread: dict[str, Origin] = field(default_factory=dict)  # variables, at their last change
    files: list[str] = field(default_factory=list)  # Each file stands after its bases.


def merge_origins(base: Origin | None, child: Origin) -> Origin:
    if base is None or child.entries is None or '_delete_' in child.entries:
        return child
    entries = dict(base.entries or {})
    for name, entry in child.entries.items():
        entries[name] = merge_origins(entries.get(name), entry)
    return Origin(child.file, child.line, entries, open=base.open or base.entries is None)


def trace_yaml(text: str, file: str) -> Origin:
    import yaml

    seen: dict[int, Origin] = {}  # aliases may be cyclic, or multiply without bound

    def convert(node: yaml.Node | None, line: int) -> Origin:
        if id(node) in seen:
            return seen[id(node)]
        origin = seen[id(node)] = Origin(file, line + 1)
        if isinstance(node, yaml.MappingNode):
            origin.entries = {str(k.value): convert(v, k.start_mark.line) for k, v in node.value}
            origin.open = '<<' in origin.entries
        elif isinstance(node, yaml.SequenceNode):
            origin.items = [convert(item, item.start_mark.line) for item in node.value]
        return origin

    return convert(yaml.compose(text, yaml.SafeLoader), 0)


def trace(path: str, find_base: Callable[[str, str], str]) -> Trace:
    """``find_base(name, path)`` gives the file that a ``_base_`` entry or an import names."""
    file = shorten_path(path)
    try:
        text = read_text(path)
        if path.endswith('.py'):
            return _Interpreter(path, find_base).run(ast.parse(text))
        import yaml

        root, names = trace_yaml(text, file), yaml.safe_load(text).get('_base_', [])
        inherited = _inherit(names, path, find_base)
        return Trace(
            merge_origins(inherited.root, root), inherited.unread, [*inherited.files, path]
        )
    except Exception:  # a config that loads is never refused for want of line numbers
        return Trace(Origin(file, None), files=[path])


def _inherit(names: str | Sequence[str], path: str, find_base: Callable[[str, str], str]) -> Trace:
    entries: dict[str, Origin] = {}
    result = Trace(Origin(shorten_path(path), None, entries))
    for name in [names] if isinstance(names, str) else names:
        base = trace(find_base(name, path), find_base)
        entries.update(base.root.unshared().entries or {})
        result.root.open |= base.root.open or base.root.entries is None
        result.unread.update(base.unread)
        result.files += base.files
    return result


class _Interpreter:
    """Follows one Python config's assignments."""

    def __init__(self, path: str, find_base: Callable[[str, str], str]) -> None:
        self.path, self.file, self.find_base = path, shorten_path(path), find_base
        self.base = Origin(self.file, None, {})
        self.names: dict[str, Origin] = {}
        self.unread: dict[str, Origin] = {}
        self.files = [path]

    def run(self, module: ast.Module) -> Trace:
        for statement in module.body:
            self.execute(statement)
        # A file without bases, such as a dumped one, has no inherited key to leave behind.
        unread = self.unread if len(self.files) > 1 else {}
        return Trace(
            merge_origins(self.base, Origin(self.file, None, self.names)), unread, self.files
        )

    def execute(self, node: ast.stmt) -> None:
        if isinstance(node, ast.Assign) and _name(node.targets[0]) == '_base_':
            inherited = _inherit(ast.literal_eval(node.value), self.path, self.find_base)
            self.base, self.unread = inherited.root, inherited.unread
            self.files[-1:-1] = inherited.files
        elif isinstance(node, (ast.Assign, ast.AnnAssign)) and node.value:
            value = self.evaluate(node.value)
            for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                self.assign(target, value)
        elif isinstance(node, ast.With):
            for statement in node.body:
                if isinstance(statement, ast.ImportFrom):
                    self.import_base(statement)
        elif isinstance(node, ast.For) and (items := self.evaluate(node.iter).items) is not None:
            for item in list(items):
                self.assign(node.target, item)
                for statement in node.body:
                    self.execute(statement)
        elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
            self.mutate(node.value)
        else:
            self.skip(node)

    def skip(self, node: ast.AST) -> None:
        """Code that we do not follow: whatever it assigns is traced to its line."""
        for inner in ast.walk(node):
            context = getattr(inner, 'ctx', None)
            if isinstance(inner, ast.expr) and isinstance(context, (ast.Store, ast.Del)):
                if isinstance(node, ast.stmt) and not isinstance(node, ast.FunctionDef):
                    self.assign(inner, Origin(self.file, inner.lineno))
                    self.unread.pop(_name(inner), None)
            elif isinstance(inner, (ast.Name, ast.Attribute)):
                self.unread.pop(_variable(inner), None)

    def import_base(self, node: ast.ImportFrom) -> None:
        module = '.' * node.level + (node.module or '')
        inherited = _inherit('import ' + module, self.path, self.find_base)
        entries = inherited.root.entries or {}
        self.files[-1:-1] = inherited.files
        for alias in node.names:
            if alias.name == '*':
                self.names.update(entries)
                self.unread.update(inherited.unread)
            elif alias.name in entries:
                self.names[alias.asname or alias.name] = entries[alias.name]

    def assign(self, target: ast.expr, value: Origin) -> None:
        if isinstance(target, ast.Name):
            self.names[target.id] = value
        elif isinstance(target, (ast.Attribute, ast.Subscript)):
            owner, part = self.evaluate(target.value), _part(target)
            if owner.entries is not None and part is not None:
                owner.entries[part] = value
            elif owner.items is not None and part is not None and owner.child(part):
                owner.items[int(part)] = value
            else:
                owner.entries = owner.items = None
        else:
            return self.skip(ast.Expr(target))
        self.changed(target)

    def changed(self, target: ast.expr) -> None:
        self.unread[_variable(target)] = Origin(self.file, target.lineno)

    def mutate(self, call: ast.Call) -> None:
        if not isinstance(call.func, ast.Attribute):
            return self.skip(call)
        owner, method = self.evaluate(call.func.value), call.func.attr
        arguments = [self.evaluate(argument) for argument in call.args]
        first = arguments[0].literal if arguments else -1
        if owner.entries is not None and method in ('update', 'merge'):
            change = self.dictionary(call)
            owner.entries.update(merge_origins(owner, change).entries or {})
            owner.open |= change.open
        elif owner.entries is not None and method == 'pop':
            owner.entries.pop(str(first), None)
        elif owner.items is not None and method == 'append':
            owner.items.append(arguments[0])
        elif owner.items is not None and method == 'insert' and isinstance(first, int):
            owner.items.insert(first, arguments[1])
        elif owner.items and method == 'pop' and isinstance(first, int):
            owner.items.pop(first)
        else:
            owner.entries = owner.items = None
        self.changed(call.func.value)

    def evaluate(self, node: ast.expr) -> Origin:
        here = Origin(self.file, node.lineno)
        if isinstance(node, ast.Set) and len(node.elts) == 1:  # {{_base_.name}}
            return self.evaluate(node.elts[0])
        if isinstance(node, (ast.Name, ast.Attribute, ast.Subscript)):
            return self.reference(node, here)
        if isinstance(node, ast.Dict):
            names = [None if key is None else _text(key) for key in node.keys]
            return self.entries(here, list(zip(names, node.values)))
        if isinstance(node, ast.Call) and _name(node.func) == 'dict':
            return self.dictionary(node)
        if isinstance(node, ast.Call) and _last_name(node.func) in _COPIES:
            inner = node.args[0] if node.args else getattr(node.func, 'value', None)
            return self.evaluate(inner).unshared() if inner else self.dictionary(node)
        if isinstance(node, (ast.List, ast.Tuple)):
            groups = [
                self.evaluate(item.value).items
                if isinstance(item, ast.Starred)
                else [self.evaluate(item)]
                for item in node.elts
            ]
            return _joined(here, groups)
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
            return _joined(here, [self.evaluate(node.left).items, self.evaluate(node.right).items])
        self.skip(node)
        value = _literal(node)
        here.literal = UNSET if isinstance(value, str) and '{{' in value else value
        return here

    def reference(self, node: ast.expr, here: Origin) -> Origin:
        found: Origin | None
        if isinstance(node, (ast.Attribute, ast.Subscript)):
            owner, part = self.evaluate(node.value), _part(node)
            found = None if part is None else owner.child(part)
        else:
            found = self.base if _name(node) == '_base_' else self.names.get(_name(node))
        self.unread.pop(_variable(node), None)
        if found is None:
            return here
        if found.entries is not None or found.items is not None:
            return found
        here.literal = found.literal
        if isinstance(node, ast.Name):
            place = (
                f'line {found.line}' if found.file == self.file else f'{found.file}:{found.line}'
            )
            here.note = f'from the variable {node.id}, {place}'
        return here

    def dictionary(self, call: ast.Call) -> Origin:
        pairs: list[tuple[str | None, ast.expr]] = [(None, argument) for argument in call.args]
        pairs += [(keyword.arg, keyword.value) for keyword in call.keywords]
        return self.entries(Origin(self.file, call.lineno), pairs)

    def entries(self, here: Origin, pairs: Sequence[tuple[str | None, ast.expr]]) -> Origin:
        here.entries = {}
        for name, expression in pairs:
            value = self.evaluate(expression)
            if name is None:
                here.entries.update(value.entries or {})
                here.open |= value.open or value.entries is None
            else:
                here.entries[name] = value
        return here


def _joined(here: Origin, groups: Sequence[list[Origin] | None]) -> Origin:
    if all(group is not None for group in groups):
        here.items = [item for group in groups for item in group or ()]
    return here


def _literal(node: ast.AST) -> object:
    try:
        return ast.literal_eval(node)
    except (ValueError, TypeError):
        return UNSET


def _text(node: ast.AST) -> str | None:
    value = _literal(node)
    return None if value is UNSET else str(value)


def _name(node: ast.AST) -> str:
    return node.id if isinstance(node, ast.Name) else ''


def _last_name(node: ast.AST) -> str:
    return node.attr if isinstance(node, ast.Attribute) else _name(node)


def _part(node: ast.Attribute | ast.Subscript) -> str | None:
    if isinstance(node, ast.Attribute):
        return node.attr
    index: Any = node.slice
    return _text(index.value if type(index).__name__ == 'Index' else index)  # Python 3.8 wraps it


def _variable(node: ast.AST) -> str:
    """The top-level variable that an expression such as _base_.model.head[0] reaches into."""
    while isinstance(node, (ast.Attribute, ast.Subscript)):
        if _name(node.value) == '_base_':
            return _part(node) or ''
        node = node.value
    return _name(node)
