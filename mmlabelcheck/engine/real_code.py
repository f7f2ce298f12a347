"""The real code of one variant: which samples it is given, and what it was seen to do."""

from __future__ import annotations

import copy
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Callable, Iterator, Sequence, cast

from mmlabelcheck.core.observations import (
    Crash,
    EdgeCases,
    NotChecked,
    Observation,
    Stage,
    select_observations,
)
from mmlabelcheck.core.outcome import Evidence
from mmlabelcheck.core.pipeline import PipelineSample
from mmlabelcheck.core.scan_results import ScanResults
from mmlabelcheck.core.setting import Patch
from mmlabelcheck.core.sources import BoxSource, Listing, MaskSource, Source
from mmlabelcheck.engine.plan import list_rehearsed_splits
from mmlabelcheck.engine.user_samples import DatasetEntry, TrainedLabels
from mmlabelcheck.hosts.base import Project
from mmlabelcheck.hosts.openmmlab.runtime.sample_labels import SampleLabels
from mmlabelcheck.labels.boxes import box_outcome, images_with_each_label
from mmlabelcheck.labels.edge_cases import pick_edge_cases
from mmlabelcheck.labels.masks import files_with_each_value, masks_read
from mmlabelcheck.labels.observed_losses import has_own_loss_code, training_labels

if TYPE_CHECKING:
    from mmlabelcheck.hosts.openmmlab.project import OpenMMLabProject
    from mmlabelcheck.probe.prober import Prober

_MOST_EXPERIMENTS = 2
_FEW = 4
_QUICK_PIXELS = 2**22


class RealCode:
    """Each trial runs once. Only an MMEngine config has code that can be run."""

    def __init__(self, project: Project, deep: bool) -> None:
        self.prober: Prober | None = None
        if project.can_be_observed:
            from mmlabelcheck.probe.prober import Prober  # `scan` starts faster without it

            self.prober = Prober.open(cast('OpenMMLabProject', project), deep)
        self._brief_trials: dict[str, list[Observation]] = {}  # All variants share these.
        self._forget_trials()

    def _forget_trials(self) -> None:
        self._pipelines: list[Observation] | None = None
        self._model: list[Observation] | None = None
        self._cured: list[tuple[Crash, Crash]] = []  # Each is a crash, and the same with its cure.

    def patched(self, patch: Patch) -> RealCode:
        other = copy.copy(self)
        other.prober = self.prober.patched(patch) if self.prober else None
        other._forget_trials()
        return other

    @property
    def has_tried_pipelines(self) -> bool:
        return self._pipelines is not None

    def sample_labels(self, source: Source, scanned: ScanResults) -> Sequence[PipelineSample]:
        if not self.prober or not source.listing or not source.pipeline.loads_labels:
            return ()
        first_paths: list[str] = []
        if isinstance(source, MaskSource):
            first_paths = _choose_masks(source, scanned)
        elif source.pipeline.custom and isinstance(source, BoxSource):
            first_paths = images_with_each_label(box_outcome(source, scanned))
        return self.prober.label_samples(source, first_paths)

    def list_entries(self, source: Source) -> Iterator[DatasetEntry]:
        """For users' rules, where only the real pipeline knows the labels."""
        assert self.prober
        return (
            DatasetEntry(
                source, info.get('img_path'), info.get('seg_map_path'), partial(_select, load)
            )
            for info, load in self.prober.list_real_samples(source)
        )

    def try_pipelines(self, evidence: Evidence) -> list[Observation]:
        if self._pipelines is None and self.prober:
            self._pipelines = self.prober.probe_pipelines(_choose_samples(evidence))
        return self._pipelines or []

    def try_model(self, evidence: Evidence) -> list[Observation]:
        """It trains on the batches that ``try_pipelines`` has formed."""
        if not self.prober:
            return [NotChecked('the model', 'only that of an MMEngine config can be built')]
        if self._model is None:
            labels = training_labels(evidence) if has_own_loss_code(evidence.setup) else {}
            self._model = self.prober.probe_model(labels)
        return self._model

    def try_briefly(self, evidence: Evidence, with_model: bool) -> list[Observation]:
        """Rehearse only so far as to tell whether this variant runs."""
        assert self.prober
        key = repr((self.prober.patch, with_model))
        if key not in self._brief_trials:
            samples = _choose_samples(evidence)
            self._brief_trials[key] = self.prober.probe_briefly(samples, with_model)
        return self._brief_trials[key]

    def weigh_crashes(self, found: Sequence[Observation], seconds: float) -> list[Observation]:
        """Search for the causes of the first crashes, for so many seconds each."""
        crashes = select_observations(found, Crash)[:_MOST_EXPERIMENTS] if seconds else []
        weighed = [
            self._find_cure(one, seconds) if isinstance(one, Crash) and one in crashes else one
            for one in found
        ]
        in_a_job = self.prober and self.prober.project.job
        return _leave_to_the_first_step(weighed) if in_a_job else weighed

    def _find_cure(self, crash: Crash, seconds: float) -> Crash:
        assert self.prober
        cured = next((after for before, after in self._cured if before is crash), None)
        if cured is None:
            cured = self.prober.find_cure(crash, seconds)
            cured = replace(cured, certain=cured.certain or _is_control(cured))
            self._cured.append((crash, cured))
        return cured


def _choose_samples(evidence: Evidence) -> EdgeCases:
    edge_cases = pick_edge_cases(evidence)
    splits = list_rehearsed_splits(evidence.setup)
    return {split: edge_cases[split] for split in splits if edge_cases.get(split)}


def _is_control(crash: Crash) -> bool:
    """Whether its cure shows that our own set-up is sound.

    A switch could merely go around the part of the user's code that needs the job. A size cannot.
    """
    if not crash.cure or not crash.cure.keeps_meaning:
        return False
    sizes = [type(value) in (int, tuple, list) for value in crash.cure.patch.values()]
    return not crash.own_code or bool(crash.cure.why) or all(sizes)


def _leave_to_the_first_step(found: list[Observation]) -> list[Observation]:
    """A model that trains on none of our batches may need a GPU or the other ranks.

    If it is at fault, the job's own first step shows that. Only an index out of range is not left
    to it, since a GPU answers that with a device-side assert.
    """
    doubtful = [
        crash
        for crash in select_observations(found, Crash)
        if not (crash.certain or crash.bad_result or crash.after_hook)
        and (crash.own_code or not crash.error.startswith('IndexError'))
    ]
    failure = next((one for one in doubtful if one.stage in (Stage.TRAINING, Stage.UPDATE)), None)
    if failure is None:
        return found
    why = f'{failure.own_code or "it"} fails outside the job: {failure.error}'
    note = NotChecked('the model', why, stage=Stage.MODEL)
    return [*(one for one in found if one not in doubtful), note]


def _select(load: Callable[[], SampleLabels]) -> TrainedLabels:
    """Ignored boxes do not train."""
    seen = load()
    if seen.ignored is None or seen.boxes is None or seen.labels is None:
        return TrainedLabels(seen.mask, seen.boxes, seen.labels)
    trains = ~seen.ignored.astype(bool)
    return TrainedLabels(seen.mask, seen.boxes[trains], seen.labels[trains])


def _choose_masks(source: MaskSource, scanned: ScanResults) -> list[str]:
    """Those that show each stored value; for a stock loader, only a few that are quick to load."""
    read = masks_read(source, scanned)
    plain = {path: file for path, file in read.items() if not file.error and file.channels == 1}
    if not source.pipeline.custom:
        quick = {p: f for p, f in plain.items() if f.width * f.height <= _QUICK_PIXELS}
        return files_with_each_value(quick)[:_FEW]
    unreadable = [path for path, file in read.items() if file.error]
    coloured = {path: file for path, file in read.items() if file.channels > 1}
    odd = [*unreadable[:_FEW], *islice(_find_masks_of_another_size(source, scanned), _FEW)]
    return [*odd, *files_with_each_value(plain), *files_with_each_value(coloured)]


def _find_masks_of_another_size(source: MaskSource, scanned: ScanResults) -> Iterator[str]:
    listing, masks = source.listing or Listing(), scanned.masks(source)
    for image_path, path in zip(listing.images, listing.labels):
        image, mask = scanned.images.get(image_path), masks.get(path)
        if image and mask and image.size(source.image_reader) != (mask.width, mask.height):
            yield path
