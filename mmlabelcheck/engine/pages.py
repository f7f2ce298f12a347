"""What the HTML report shows of the data, beside the findings."""

from __future__ import annotations

from mmlabelcheck.core.outcome import Evidence
from mmlabelcheck.core.picture import Gallery
from mmlabelcheck.core.report import Report, Table
from mmlabelcheck.engine.variant import Variant
from mmlabelcheck.labels.encodings.mask_group import mask_groups
from mmlabelcheck.report.class_pictures import draw_augmented
from mmlabelcheck.report.gallery import MOST_EXAMPLES, draw_class_gallery
from mmlabelcheck.report.html import Page, render_report
from mmlabelcheck.report.sizes import measure_sizes
from mmlabelcheck.rules.masks.wording import value_table

_FOR_A_STOP = 12  # examples, since a job that is stopped has little time to draw


def render_page(variant: Variant, report: Report) -> Page:
    gallery = Gallery() if report.about else _draw_gallery(variant, report)
    return render_report(report, gallery, _make_label_tables(variant.evidence))


def _draw_gallery(variant: Variant, report: Report) -> Gallery:
    evidence, prober = variant.evidence, variant.real_code.prober
    in_a_job = bool(prober and prober.project.job)
    most = _FOR_A_STOP if in_a_job else MOST_EXAMPLES
    gallery = draw_class_gallery(evidence, report.tallies, variant.scanner.workers, most)
    gallery = gallery._replace(sizes=measure_sizes(evidence, decodes_masks=not in_a_job))
    # After an error in the files, running the pipeline may take long, or crash.
    if (
        in_a_job
        or not prober
        or not variant.real_code.has_tried_pipelines
        or 'train' not in report.tallies
    ):
        return gallery
    return gallery._replace(augmented=[draw_augmented(one) for one in prober.fetch_augmented()])


def _make_label_tables(evidence: Evidence) -> list[tuple[str, Table]]:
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
