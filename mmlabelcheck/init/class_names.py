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
from mmlabelcheck.formats.common.class_lists import given_classes, parse_stored_value
from mmlabelcheck.formats.common.export_folder import left_out
from mmlabelcheck.formats.common.items import name_shapes
from mmlabelcheck.init.options import Earlier, InitOptions


def name_classes(export: Export, arguments: InitOptions, task: Task, earlier: Earlier) -> Export:
    """Name, rename and select the classes. The ``earlier`` names keep their places."""
    known = export.classes.names if export.classes else ()
    given, renames = _read_option(arguments, known, earlier)
    if export.stores_ids:
        counts_from_0 = export.classes and 0 in (export.classes.values or [0])
        selects = given and counts_from_0 and set(given.names) <= {*known, *renames.values()}
        export = name_shapes(export, given if given and not selects else export.classes)
        given = given if selects else None
    elif given and given.values:
        raise CannotRun(f'{export.format} labels have no stored values to name')
    if given:
        given = given._replace(names=list(dict.fromkeys(_rename_list(given, renames).names)))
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


def name_stored_values(
    export: Export, arguments: InitOptions, earlier: Earlier
) -> tuple[NamedClasses | None, NamedClasses | None]:
    """Return the classes of an export of masks, and those of --classes. Both are renamed."""
    listed = export.classes
    given, renames = _read_option(arguments, listed.names if listed else (), earlier)
    if renames and not (listed or given):  # The names were made up.
        given = NamedClasses([*earlier.values.values()], [*map(parse_stored_value, earlier.values)])
    return listed and _rename_values(listed, renames), given and _rename_values(given, renames)


def _rename_values(classes: NamedClasses, renames: Mapping[str, str]) -> NamedClasses:
    renamed = _rename_list(classes, renames)
    if not classes.values and len(set(renamed.names)) < len(set(classes.names)):
        raise CannotRun(f'{classes.origin} has no values; merge by value, as in --classes 1=a,2=a')
    return renamed


def _rename_list(classes: NamedClasses, renames: Mapping[str, str]) -> NamedClasses:
    return classes._replace(names=[renames.get(name, name) for name in classes.names])


def add_class_option(before: InitOptions, option: str, names: Sequence[str]) -> InitOptions:
    """Return the arguments after a further --classes. ``names`` are the classes in use.

    Renames add up. A list of classes replaces the list before it.
    """
    listing, renames = before.classes, before.renames
    if first := _parse_renames(listing or '', ()):
        listing, renames = None, _chain_renames(renames, first)
    if further := _parse_renames(option, names):
        return replace(before, classes=listing, renames=_chain_renames(renames, further))
    listed = given_classes(option).names  # A list with an old name takes that rename back.
    kept = {old: new for old, new in renames.items() if old not in listed or new in listed}
    return replace(before, classes=option, renames=kept)


def _chain_renames(first: Mapping[str, str], further: Mapping[str, str]) -> dict[str, str]:
    return {**{old: further.get(new, new) for old, new in first.items()}, **further}


def _read_option(
    arguments: InitOptions, known: Sequence[str], earlier: Earlier
) -> tuple[NamedClasses | None, dict[str, str]]:
    """Return the classes that --classes lists, and all renames."""
    option = arguments.classes
    own = _parse_renames(option or '', known)
    renames = _chain_renames(own, arguments.renames)
    names = {name.strip() for name in (*known, *earlier.names)}
    # A later delivery may have corrected the old name, so it suffices that the new one is known.
    targets = {new for old, new in renames.items() if old in names}
    if unknown := [old for old, new in renames.items() if new not in {*names, *targets}]:
        labels = quoted(known or earlier.names, 30)
        raise CannotRun(f'--classes has {quoted(unknown)}, but the labels are {labels}')
    return None if option is None or own else given_classes(option), renames


def _parse_renames(option: str, known: Sequence[str]) -> dict[str, str]:
    """From old=new,old=new. Empty if the option has another form, such as 0=a for stored values."""
    pairs = [[part.strip() for part in entry.split('=', 1)] for entry in option.split(',')]
    if any(len(pair) < 2 or not all(pair) or '='.join(pair) in known for pair in pairs):
        return {}
    stripped = {name.strip() for name in known}
    are_values = all(re.fullmatch(r'-?\d+|#\w{6}', old) for old, _ in pairs)
    if are_values and not all(old in stripped for old, _ in pairs):
        return {}
    return {old: new for old, new in pairs}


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
