"""Labels that are there, but are not in the format that the dataset reads."""

from __future__ import annotations

from typing import Iterable

from mmlabelcheck.core.outcome import Evidence
from mmlabelcheck.core.report import ERROR
from mmlabelcheck.core.sources import BoxSource, Source
from mmlabelcheck.rules.judging import Results, check
from mmlabelcheck.rules.rule import Rule

LABELS_NOT_MASKS = Rule(
    'labels-not-masks',
    """The folder of the masks holds labels in another format, and no mask.
    MMSegmentation reads one image file for each sample, whose pixels are class ids. It cannot read
    polygons or boxes.""",
    example='seg_map_path leads to a folder with a COCO file.',
    repair='Run `mmlabelcheck init` on the export, with your config as --base.',
    hides=['missing-files', 'suffix-mismatch', 'dataset-empty'],
)


@check('the format of the labels', emits=[LABELS_NOT_MASKS])
def check_other_formats(evidence: Evidence) -> Results:
    found = {
        source: places[0]
        for source in evidence.setup.masks
        if source.masks.suffix
        and (places := [p for p in source.labels_nearby if p.format != 'masks'])
    }
    if found:
        first = next(iter(found.values()))
        yield LABELS_NOT_MASKS.found(
            ERROR,
            f'{first.path} holds {first.format} labels, but the dataset needs masks',
            found,
            config=[source.masks.folder_setting for source in found],
            notes=[
                '`mmlabelcheck init EXPORT -o new.py --base CONFIG` paints the masks from them.'
            ],
        )


def describe_other_labels(sources: Iterable[Source]) -> str | None:
    """Return a note on the labels of another format that lie near a missing annotation file."""
    for source in (one for one in sources if isinstance(one, BoxSource)):
        places = source.labels_nearby
        if places and all(one.format.lower() != source.format.reader for one in places):
            return (
                f'{places[0].path} holds {places[0].format} labels, which {source.kind.value} '
                'cannot read. `mmlabelcheck init EXPORT -o new.py --base CONFIG` writes a config '
                'for them.'
            )
    return None
