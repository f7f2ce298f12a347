"""Choose and draw the pictures of the HTML report."""

from __future__ import annotations

import os
from dataclasses import replace

import numpy as np

from mmlabelcheck.api.session import Session
from mmlabelcheck.effects.allowed_labels import ignore_values
from mmlabelcheck.inference.mask_group import mask_groups
from mmlabelcheck.model.errors import CannotRun
from mmlabelcheck.model.outcome import BoxOutcome, Evidence, MaskOutcome
from mmlabelcheck.model.report import INFO, Finding, Report, Sample, Table
from mmlabelcheck.render.html import Drawn, page
from mmlabelcheck.repair.output import write_atomically
from mmlabelcheck.rules.masks.wording import mask_sample, value_table
from mmlabelcheck.scan.pictures import thumbnail

_PER_FINDING, _EXAMPLES, _MOST_BOXES = 4, 4, 30


def write_html(session: Session, report: Report, path: str, draws: bool = True) -> None:
    if os.path.isfile(path) and not path.lower().endswith(('.html', '.htm')):
        raise CannotRun(f'{path} exists and is not an HTML file; choose a new name')
    evidence = session.evidence()
    pictures = [_pictures(finding) if draws else [] for finding in report.findings]
    faulty = {s.path for f in report.findings if f.severity != INFO for s in f.samples if s.boxes}
    examples = [(sample, thumbnail(sample)) for sample in _examples(evidence, faulty) if draws]
    text = page(report, pictures, examples, _label_tables(evidence))
    write_atomically(path, text.encode('utf-8', 'backslashreplace'))


def _pictures(finding: Finding) -> Drawn:
    if finding.severity == INFO:
        return []
    samples = [one for sample in finding.samples[:_PER_FINDING] for one in (sample, sample.beside)]
    return [(sample, thumbnail(sample)) for sample in samples if sample]


def _label_tables(evidence: Evidence) -> list[tuple[str, Table]]:
    tables = [
        (outcome.source.key, value_table(group.only([outcome])))
        for group in mask_groups(evidence)
        for outcome in group.distinct
        if outcome.pixels
    ]
    for box in evidence.boxes:
        rows = []
        for index, category in enumerate(box.data.categories[:200]):
            own = box.data.category == index
            label = int(box.label[own].max(initial=-1))
            names = box.source.classes.names or ()
            if label < 0:
                meaning = 'dropped' if own.any() else 'no boxes'
            else:
                meaning = repr(names[label]) if label < len(names) else f'label {label}'
            rows.append((repr(category.name), meaning, f'{int((own & box.trains).sum()):,}'))
        if rows:
            tables.append((box.source.key, Table(('in the files', 'trained as', 'boxes'), rows)))
    return tables


def _examples(evidence: Evidence, faulty: set[str]) -> list[Sample]:
    """Samples with the config's names drawn on, so that a person sees shifted names."""
    if boxes := next((outcome for outcome in evidence.boxes if outcome.trains.any()), None):
        return _box_examples(boxes, faulty)
    masks = next((outcome for outcome in evidence.masks if outcome.files), None)
    return _mask_examples(masks, evidence) if masks and not masks.observed else []


def _mask_examples(outcome: MaskOutcome, evidence: Evidence) -> list[Sample]:
    source = outcome.source
    voids, names = ignore_values(evidence.setup, source.split), source.classes.names or ()

    def meaning(label: int) -> str:
        if label in voids:
            return 'ignored'
        return str(names[label] if 0 <= label < len(names) else label)

    meanings = {value: meaning(label) for value, label in outcome.table.items()}
    richest = sorted(outcome.files, key=lambda path: -outcome.files[path].value_count)
    return [replace(mask_sample(source, path, ''), names=meanings) for path in richest[:_EXAMPLES]]


def _box_examples(outcome: BoxOutcome, faulty: set[str]) -> list[Sample]:
    source, data = outcome.source, outcome.data
    names = dict(enumerate(source.classes.names or ()))
    samples = []
    for image in np.unique(data.image[outcome.trains])[:100]:
        path = outcome.image_paths[image]
        if path not in faulty and (not data.label_files or data.label_files[image] not in faulty):
            indices = np.flatnonzero(outcome.trains & (data.image == image))[:_MOST_BOXES]
            labels = zip(indices.tolist(), outcome.label[indices].tolist())
            boxes = tuple((str(names.get(one, one)), outcome.shape(at)) for at, one in labels)
            relative, storage = source.format.relative, source.image_loading.storage
            samples.append(
                Sample(path, image=path, boxes=boxes, relative=relative, image_storage=storage)
            )
        if len(samples) == _EXAMPLES:
            break
    return samples
