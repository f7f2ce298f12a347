"""The classes of an export whose objects have names or ids, after --classes."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import replace
from typing import Mapping, Sequence

from mmlabelcheck.core.classes import is_background
from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.core.exports import VOID_NAME, Export, NamedClasses, Task
from mmlabelcheck.core.words import plural, quoted
from mmlabelcheck.formats.common.class_lists import given_classes
from mmlabelcheck.formats.common.export_folder import left_out
from mmlabelcheck.formats.common.items import name_shapes
from mmlabelcheck.init.options import Earlier


def name_classes(export: Export, option: str | None, task: Task, earlier: Earlier) -> Export:
    """``option`` is the text of --classes. The ``earlier`` names keep their places."""
    known = export.classes.names if export.classes else ()
    renames = _parse_renames(option, known) if option else {}
    given = given_classes(option) if option is not None and not renames else None
    if export.stores_ids:
        counts_from_0 = export.classes and 0 in (export.classes.values or [0])
        selects = given and counts_from_0 and set(given.names) <= set(known)
        export = name_shapes(export, given if given and not selects else export.classes)
        given = given if selects else None
    elif given and given.values:
        raise CannotRun(f'{export.format} labels have no stored values to name')
    if given and task == 'masks':
        given = given._replace(names=[name for name in given.names if not is_background(name)])
    export = _rename_classes(export, renames)
    used = {shape.name for item in export.items for shape in item.shapes}
    export = _select_classes(export, given, earlier.names)
    assert export.classes
    kept_names = earlier.carry_over(renames, {*export.classes.names, *used})
    names = list(dict.fromkeys([*kept_names, *export.classes.names]))
    documents = export.documents if names == list(export.classes.names) else {}
    return replace(export, classes=export.classes._replace(names=names), documents=documents)


def name_stored_values(export: Export, option: str | None) -> NamedClasses | None:
    """What --classes says about an export of masks."""
    listed = export.classes
    if option is None or not (renames := _parse_renames(option, listed.names if listed else ())):
        return None if option is None else given_classes(option)
    assert listed
    names = [renames.get(name, name) for name in listed.names]
    if not listed.values and len(set(names)) < len(names):
        raise CannotRun(f'{listed.origin} has no values; merge by value, as in --classes 1=a,2=a')
    return listed._replace(names=names)


def _parse_renames(option: str, known: Sequence[str]) -> dict[str, str]:
    """From old=new,old=new. Empty if the option has another form, such as 0=a for stored values."""
    pairs = [[part.strip() for part in entry.split('=', 1)] for entry in option.split(',')]
    if any(len(pair) < 2 or not all(pair) or '='.join(pair) in known for pair in pairs):
        return {}
    stripped = {name.strip() for name in known}
    are_values = all(re.fullmatch(r'-?\d+|#\w{6}', old) for old, _ in pairs)
    if are_values and not all(old in stripped for old, _ in pairs):
        return {}
    renames = {old: new for old, new in pairs}
    # A later delivery may have corrected the old name, so it suffices that the new one is known.
    if unknown := [old for old, new in renames.items() if stripped.isdisjoint((old, new))]:
        raise CannotRun(f'--classes has {quoted(unknown)}, but the labels are {quoted(known, 30)}')
    return renames


def _rename_classes(export: Export, renames: Mapping[str, str]) -> Export:
    assert export.classes
    if not renames:
        return export

    def rename(name: str) -> str:
        return renames.get(name.strip(), name)

    items = [
        item._replace(shapes=[shape._replace(name=rename(shape.name)) for shape in item.shapes])
        for item in export.items
    ]
    names = list(dict.fromkeys(map(rename, export.classes.names)))
    return replace(export, items=items, classes=NamedClasses(names), documents={})


def _select_classes(export: Export, given: NamedClasses | None, earlier: Sequence[str]) -> Export:
    """--classes selects among the export's names, and orders them."""
    assert export.classes
    if given is None:
        return export
    if unknown := [name for name in given.names if name not in (*export.classes.names, *earlier)]:
        known = quoted(export.classes.names, 30)
        raise CannotRun(f'--classes has {quoted(unknown)}, but the labels are {known}')
    kept = {*given.names, VOID_NAME}
    items = [
        item._replace(shapes=[shape for shape in item.shapes if shape.name in kept])
        for item in export.items
    ]
    counts = Counter(shape.name for item in export.items for shape in item.shapes)
    others = [
        f'{n!r} ({plural(counts[n], "object")})' for n in export.classes.names if n not in kept
    ]
    notes = [*export.notes, *left_out('class', 'that --classes does not name', others)]
    documents = export.documents if list(given.names) == list(export.classes.names) else {}
    return replace(export, items=items, classes=given, documents=documents, notes=notes)
