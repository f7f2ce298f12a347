"""The observations of one check, which are made once the files and the config show no error."""

from __future__ import annotations

from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Callable, Iterator, Sequence, cast

from mmlabelcheck.core.observations import EdgeCases, Observation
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
            self.model_results = self.prober.probe_model(self.edge_cases, labels)
        return self.model_results or []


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
