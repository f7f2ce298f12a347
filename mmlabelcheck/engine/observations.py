"""The observations of one check, which are made once the files and the config show no error."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Callable, Iterator, Sequence, cast

from mmlabelcheck.core.observations import (
    Crash,
    EdgeCases,
    Observation,
    Stage,
    Unobserved,
    select_observations,
)
from mmlabelcheck.core.outcome import Evidence
from mmlabelcheck.core.pipeline import PipelineSample
from mmlabelcheck.core.scan_results import ScanResults
from mmlabelcheck.core.setting import Patch
from mmlabelcheck.core.sources import BoxSource, Listing, MaskSource, Source
from mmlabelcheck.engine.contents import Contents
from mmlabelcheck.engine.user_samples import DatasetEntry, TrainedLabels
from mmlabelcheck.hosts.base import Project
from mmlabelcheck.hosts.openmmlab.runtime.sample_labels import SampleLabels
from mmlabelcheck.labels.boxes import box_outcome, images_with_each_label
from mmlabelcheck.labels.edge_cases import pick_edge_cases
from mmlabelcheck.labels.masks import files_with_each_value, masks_read
from mmlabelcheck.labels.observed_losses import has_own_loss_code, training_labels
from mmlabelcheck.probe.trials import Trials
from mmlabelcheck.scan.scanner import Scanner

if TYPE_CHECKING:
    from mmlabelcheck.hosts.openmmlab.project import OpenMMLabProject
    from mmlabelcheck.probe.prober import Prober

# After so many seconds, an experiment starts no further trial.
EXPERIMENT_SECONDS = 20
_EXPERIMENT_SECONDS_DEEP = 90
_MOST_EXPERIMENTS = 2
_FEW = 4
_QUICK_PIXELS = 2**22


class Observations:
    """Only an MMEngine config has real code that can be run, but any has images."""

    def __init__(
        self, project: Project, scanner: Scanner, trials: Trials, deep: bool, most: int | None
    ) -> None:
        self.contents = Contents(scanner, decodes_all=deep, most=most)
        self._content_results: dict[str, list[Observation]] = {}
        self.prober: Prober | None = None
        if project.can_be_observed:
            from mmlabelcheck.probe.prober import Prober  # `scan` starts faster without it

            self.prober = Prober(cast('OpenMMLabProject', project), deep, trials)
        self.edge_cases: EdgeCases = {}  # of the unpatched config
        self.model_results: list[Observation] | None = None
        self._pipeline_results: dict[str, list[Observation]] = {}
        self._cured: dict[str, Crash] = {}
        self._fix_trials: dict[str, list[Observation]] = {}

    @property
    def has_seen_a_crash(self) -> bool:
        found = [*self._pipeline_results.get(repr({}), ()), *(self.model_results or ())]
        return bool(select_observations(found, Crash))

    def widen_to_every_image(self) -> None:
        self.contents.decodes_all = True
        self._content_results.clear()

    def label_samples(
        self, patch: Patch, source: Source, scanned: ScanResults
    ) -> Sequence[PipelineSample]:
        if not self.prober or not source.listing or not source.pipeline.loads_labels:
            return ()
        first_paths: list[str] = []
        if isinstance(source, MaskSource):
            first_paths = _choose_masks(source, scanned)
        elif source.pipeline.custom and isinstance(source, BoxSource):
            first_paths = images_with_each_label(box_outcome(source, scanned))
        return self.prober.label_samples(patch, source, first_paths)

    def list_real_entries(self, source: Source) -> Iterator[DatasetEntry]:
        """For users' rules, where only the real pipeline knows the labels."""
        assert self.prober
        return (
            DatasetEntry(
                source, info.get('img_path'), info.get('seg_map_path'), partial(_select, load)
            )
            for info, load in self.prober.list_real_samples(source)
        )

    def observe_contents(self, evidence: Evidence) -> list[Observation]:
        """It decodes images, into the scan results."""
        files = repr([(s.places, s.read_pixels_as()) for s in evidence.setup.sources])
        if files not in self._content_results:
            self._content_results[files] = self.contents.observe(evidence)
        return self._content_results[files]

    def observe_pipelines(self, patch: Patch, evidence: Evidence) -> list[Observation]:
        if repr(patch) not in self._pipeline_results:
            self._pipeline_results[repr(patch)] = self._observe(patch, evidence)
        return self._pipeline_results[repr(patch)]

    def _observe(self, patch: Patch, evidence: Evidence) -> list[Observation]:
        if not self.prober:
            return []
        edge_cases = pick_edge_cases(evidence)
        if not patch:
            self.edge_cases = edge_cases
        return self.prober.probe_pipelines(patch, edge_cases)

    def observe_model(self, evidence: Evidence) -> list[Observation]:
        if self.model_results is None and self.prober:
            labels = training_labels(evidence) if has_own_loss_code(evidence.setup) else {}
            self.model_results = self.prober.probe_model(labels)
        return self.model_results or []

    def try_fix(self, patch: Patch, evidence: Evidence, with_model: bool) -> list[Observation]:
        """``evidence`` is that of the patched config."""
        assert self.prober
        key = repr((patch, with_model))
        if key not in self._fix_trials:
            edge_cases = pick_edge_cases(evidence)
            self._fix_trials[key] = self.prober.try_fix(patch, edge_cases, with_model)
        return self._fix_trials[key]

    def weigh_crashes(self, found: Sequence[Observation], experiments: bool) -> list[Observation]:
        """With ``experiments``, the causes of the first crashes are searched for."""
        crashes = select_observations(found, Crash)[:_MOST_EXPERIMENTS] if experiments else []
        weighed = [
            self._find_cure(one) if isinstance(one, Crash) and one in crashes else one
            for one in found
        ]
        in_a_job = self.prober and self.prober.project.job
        return _leave_to_the_first_step(weighed) if in_a_job else weighed

    def _find_cure(self, crash: Crash) -> Crash:
        assert self.prober
        if repr(crash) not in self._cured:
            has_time = self.prober.deep and not self.prober.project.job
            seconds = _EXPERIMENT_SECONDS_DEEP if has_time else EXPERIMENT_SECONDS
            cured = self.prober.find_cure(crash, seconds)
            self._cured[repr(crash)] = replace(cured, certain=cured.certain or _is_control(cured))
        return self._cured[repr(crash)]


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
    note = f'the model, since {failure.own_code or "it"} fails outside the job: {failure.error}'
    return [*(one for one in found if one not in doubtful), Unobserved(note)]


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
