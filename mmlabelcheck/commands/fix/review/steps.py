"""Apply each confirmed row to its dataset, and write the copies."""

from __future__ import annotations

import os
from collections import Counter
from dataclasses import dataclass, field
from typing import Mapping, Sequence, Union

from mmlabelcheck.commands.convert.for_config import recording
from mmlabelcheck.commands.convert.steps import Request, name_copy, write_file, write_result
from mmlabelcheck.commands.fix.child_config import Change
from mmlabelcheck.commands.fix.review.boxes import BoxCorrector
from mmlabelcheck.commands.fix.review.masks import MaskCorrector
from mmlabelcheck.commands.fix.review.outcomes import ALREADY_DONE, Refused
from mmlabelcheck.core.outcome import BoxOutcome, Evidence, MaskOutcome
from mmlabelcheck.core.review import ImageIndex, ReviewRow
from mmlabelcheck.core.setting import Patch
from mmlabelcheck.core.words import plural
from mmlabelcheck.engine.variant import Variant
from mmlabelcheck.formats.common.folders import IMAGE_SUFFIXES, files_under
from mmlabelcheck.formats.common.limits import MOST_IMAGE_BYTES
from mmlabelcheck.formats.common.output import write_draft_file
from mmlabelcheck.formats.common.storage import read_bytes
from mmlabelcheck.sandbox.outside import run_outside

_Outcome = Union[MaskOutcome, BoxOutcome]
_Corrector = Union[MaskCorrector, BoxCorrector]


@dataclass
class Corrections:
    """What has become of a review."""

    counts: Counter[str] = field(default_factory=Counter)  # by the kind of change
    done_before: int = 0
    tasks: list[str] = field(default_factory=list)
    refusals: list[str] = field(default_factory=list)
    patch: Patch = field(default_factory=dict)

    @property
    def changes(self) -> list[Change]:
        comment = f'Corrected by a review: {plural(sum(self.counts.values()), "label")}.'
        return [Change(comment, self.patch)] if self.patch else []

    def describe(self) -> list[str]:
        lines = [f'{count:,} x {change}' for change, count in self.counts.most_common()]
        lines = lines or ['the review changes no label']
        if self.done_before:
            lines.append(f'{self.done_before:,} x {ALREADY_DONE.change}')
        for title, rows in (('left for a person', self.tasks), ('refused', self.refusals)):
            lines += [f'{title}:', *(f'  {row}' for row in rows)] if rows else []
        return lines


def apply_review(variant: Variant, rows: Sequence[ReviewRow], folder: str) -> Corrections:
    """Write the corrected labels into ``folder``. The originals are only read."""
    evidence, result = variant.evidence, Corrections()
    owners = _list_owners(evidence)
    index = ImageIndex(owners)
    correctors: dict[_Outcome, _Corrector] = {}
    changed: dict[str, list[_Corrector]] = {}  # Several datasets may read one folder.
    for row in (row for row in rows if row.verdict == 'wrong'):
        left, top, right, bottom = row.box
        place = f'line {row.line}, {row.image}, x {left}..{right}, y {top}..{bottom}'
        try:
            if (image := index.find(row.image)) is None:
                raise Refused('the config does not use this image')
            if (outcome := owners[image]) not in correctors:
                correctors[outcome] = _open_corrector(evidence, outcome)
            corrector = correctors[outcome]
            sharing = changed.setdefault(os.path.abspath(corrector.source), [])
            if sharing and corrector not in sharing and os.path.isfile(corrector.source):
                raise Refused(f'{corrector.source} also labels other images, which were corrected')
            done = corrector.correct(image, row)
        except Refused as refusal:
            result.refusals.append(f'{place}: {refusal}')
            continue
        if done.task:
            result.tasks.append(f'{place}: {done.task}' + (f' ({row.note})' if row.note else ''))
        if done is ALREADY_DONE:
            result.done_before += 1
        elif done.change:
            result.counts[done.change] += 1
            sharing += [] if corrector in sharing else [corrector]
    for sharing in filter(None, changed.values()):
        result.patch.update(_write(sharing, folder, variant))
    return result


def _list_owners(evidence: Evidence) -> dict[str, _Outcome]:
    """Return the first dataset that uses each image."""
    owners: dict[str, _Outcome] = {}
    for outcome in evidence.outcomes:
        listing = outcome.source.listing
        listed = listing.images if listing else ()
        for path in outcome.image_paths if isinstance(outcome, BoxOutcome) else listed:
            owners.setdefault(path, outcome)
    return owners


def _open_corrector(evidence: Evidence, outcome: _Outcome) -> _Corrector:
    corrector: _Corrector
    if isinstance(outcome, MaskOutcome):
        corrector = MaskCorrector(evidence, outcome)
    else:
        corrector = BoxCorrector(evidence, outcome)
    if not os.path.exists(corrector.source) or not corrector.make_patch(f'{corrector.source}_2'):
        raise Refused(f'{outcome.source.key} cannot be pointed at a local copy of its labels')
    return corrector


def _write(sharing: Sequence[_Corrector], folder: str, variant: Variant) -> Patch:
    source, are_masks = sharing[0].source, isinstance(sharing[0], MaskCorrector)
    files = {path: content for one in sharing for path, content in one.files.items()}
    request = Request(source, name_copy(source, folder))
    with recording(request, are_masks, variant.options):
        if os.path.isfile(source):
            run_outside(write_result, request, write_file, files[source])
        else:
            suffixes = IMAGE_SUFFIXES if are_masks else ('.xml',)
            run_outside(write_result, request, _write_folder, files, suffixes)
    return sharing[0].make_patch(request.destination)


def _write_folder(request: Request, files: Mapping[str, bytes], suffixes: tuple[str, ...]) -> None:
    """Write the corrected files, and a copy of each other label file."""
    corrected = {request.locate(path): content for path, content in files.items()}
    for path in files_under(request.source, suffixes):
        target = request.locate(path)
        write_draft_file(target, corrected.get(target) or read_bytes(path, None, MOST_IMAGE_BYTES))
