"""The config's class names against the list that came with the labels."""

from __future__ import annotations

from typing import Sequence

from mmlabelcheck.core.classes import is_background
from mmlabelcheck.core.outcome import Evidence
from mmlabelcheck.core.report import WARNING, Finding, Fix, Sample, Table
from mmlabelcheck.core.setup import Setup
from mmlabelcheck.core.sources import MaskSource, Source, ValueMap
from mmlabelcheck.core.words import plural
from mmlabelcheck.labels.names import find_moved, plain_name
from mmlabelcheck.labels.patches import names_patch
from mmlabelcheck.labels.values import trained_value
from mmlabelcheck.rules.judging import Results, check
from mmlabelcheck.rules.rule import Rule

EXPORT_NAMES_DIFFER = Rule(
    'export-names-differ',
    """The labelling tool's own list has the config's names at other ids.
    The list is a class_names.txt, labelmap.txt or classes.txt in or above the folder of the labels.
    Only names that both have are compared, so other spellings and languages are valid. It is a
    warning, because the labels may have been converted since the export.""",
    example='class_names.txt lists cat as 1, and the config lists dog as 1.',
    repair='Write the names in the order of the export.',
)


@check("the class names against the export's own list", emits=[EXPORT_NAMES_DIFFER])
def check_exported_names(evidence: Evidence) -> Results:
    mapped = {o.source for o in evidence.masks if o.observed} | {
        o.source for o in evidence.boxes if o.relabelled
    }
    by_file: dict[str, list[Source]] = {}
    for source in evidence.setup.sources:
        if source.exported and not source.classes.broken and source not in mapped:
            readings = _readings(source)
            if all(find_moved(source.classes.names, names) for names in readings):
                by_file.setdefault(source.exported.path, []).append(source)
    for path, sources in by_file.items():
        yield _finding(evidence.setup, path, sources)


def _readings(source: Source) -> list[dict[int, str]]:
    """The name of each label. A list that names no background may count from 1."""
    assert source.exported
    names, is_mask = source.exported.names, isinstance(source, MaskSource)
    values = source.mapping.values if isinstance(source, MaskSource) else ValueMap()
    firsts = (0, 1) if is_mask and not any(map(is_background, names)) else (0,)
    readings = [
        {trained_value(stored, values): name for stored, name in enumerate(names, first)}
        for first in firsts
    ]
    return sorted(readings, key=lambda names: len(find_moved(source.classes.names, names)))


def _finding(setup: Setup, path: str, sources: Sequence[Source]) -> Finding:
    first = sources[0]
    names, exported = first.classes.names or (), _readings(first)[0]
    wrong = find_moved(names, exported)
    shown = [at for at, name in enumerate(names) if name != exported.get(at)]
    rows = [(str(at), repr(exported.get(at, '')), repr(names[at])) for at in shown[:10]]
    spelling = {plain_name(str(name)): name for name in names}
    count = max(label for label in exported if label <= len(exported)) + 1
    right = [exported.get(label) or 'background' for label in range(count)]
    right = [spelling.get(plain_name(name), name) for name in right]
    doubt = 'the labels may have been converted since the export'
    patch = names_patch(setup, sources, right) if len(set(right)) == len(right) else {}
    return EXPORT_NAMES_DIFFER.found(
        WARNING,
        f'{path} has {plural(len(wrong), "class")} of the config under other ids, so the labels '
        'get the wrong names',
        sources,
        config=[source.classes.setting for source in sources],
        count=len(wrong),
        samples=[Sample(path, "the export's own list")],
        table=Table(('label', 'in the export', 'in the config'), rows),
        fixes=[Fix("use the export's order", patch, doubt=doubt)],
    )
