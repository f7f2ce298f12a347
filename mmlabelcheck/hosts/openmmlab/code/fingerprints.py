"""Marks that tell a method as it was released from one that has been edited."""

from __future__ import annotations

import ast
import zlib
from typing import Iterator

# Those that decide what becomes of a label. An edit of any other method is not noticed.
_LABEL_METHODS = frozenset(
    """
    load_data_list parse_data_info _parse_instance_info filter_data get_label_map get_data_info
    __getitem__ prepare_data transform _load_seg_map _load_labels _load_bboxes loss loss_by_feat
    _stack_batch_gt loss_and_target get_targets bbox_loss _decode_head_forward_train process
    intersect_and_union
    """.split()
)
_LABELS_PASS_FORWARD = ('Loss', 'Entropy', 'PreProcessor', 'Preprocessor')  # endings of names


def has_fingerprint(owner: str, method: str) -> bool:
    return method in _LABEL_METHODS or (
        method == 'forward' and owner.endswith(_LABELS_PASS_FORWARD)
    )


def fingerprints(module: ast.Module) -> dict[tuple[str, str], str]:
    """By class and method. Comments, docstrings and layout do not count."""
    helpers = [node for node in module.body if isinstance(node, ast.FunctionDef)]
    found = {}
    for owner in (node for node in module.body if isinstance(node, ast.ClassDef)):
        for method in (node for node in owner.body if isinstance(node, ast.FunctionDef)):
            if has_fingerprint(owner.name, method.name):
                # A loss does its work in the functions of its file.
                parts = [method, *helpers] if method.name == 'forward' else [method]
                words = [word for part in parts for line in part.body for word in _words(line)]
                text = ' '.join([owner.name, method.name, *words])
                found[owner.name, method.name] = f'{zlib.crc32(text.encode()):08x}'
    return found


def _words(node: ast.AST) -> Iterator[str]:
    """Only of those nodes that every version of Python has alike."""
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
        return
    if isinstance(node, (ast.stmt, ast.operator, ast.cmpop, ast.unaryop, ast.boolop)):
        yield type(node).__name__
    elif isinstance(node, ast.Constant):
        yield ascii(node.value)
    elif isinstance(node, ast.Name):
        yield node.id
    elif isinstance(node, ast.Attribute):
        yield node.attr
    if not isinstance(node, ast.JoinedStr):
        for inner in ast.iter_child_nodes(node):
            yield from _words(inner)
