"""The user's config with one patch, and all that can be learned about it."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from typing import Sequence

from mmlabelcheck.core.keys import combine_patches
from mmlabelcheck.core.observations import (
    NotChecked,
    Observation,
    ScoredLabels,
    select_observations,
)
from mmlabelcheck.core.outcome import Evidence, MaskOutcome
from mmlabelcheck.core.reading import ReadAs
from mmlabelcheck.core.report import ERROR
from mmlabelcheck.core.setting import Patch
from mmlabelcheck.core.setup import Setup
from mmlabelcheck.engine import scan_plan
from mmlabelcheck.engine.content_plan import decode_jobs
from mmlabelcheck.engine.contents import Contents, can_decode
from mmlabelcheck.engine.options import Options
from mmlabelcheck.engine.real_code import RealCode
from mmlabelcheck.engine.region_plan import level_jobs, needs_regions, probe_jobs
from mmlabelcheck.engine.source_changes import add_source_changes
from mmlabelcheck.formats.common.base import Job
from mmlabelcheck.hosts.base import Project
from mmlabelcheck.hosts.parsing.exported_names import add_exported_names
from mmlabelcheck.labels.boxes import box_outcome
from mmlabelcheck.labels.masks import mask_outcome, masks_read
from mmlabelcheck.labels.observed_losses import (
    SeenLosses,
    apply_observed_losses,
    apply_scored_labels,
    seen_losses,
)
from mmlabelcheck.rules.boxes.geometry import BOXES_INVALID
from mmlabelcheck.rules.boxes.image_sizes import IMAGE_SIZE_DIFFERS
from mmlabelcheck.rules.judging import Judgement, judge
from mmlabelcheck.rules.listing import listing_all
from mmlabelcheck.rules.masks.encodings import BLENDED_EDGES
from mmlabelcheck.rules.masks.out_of_range import LABEL_OUT_OF_RANGE
from mmlabelcheck.rules.masks.sizes import MASK_SIZE_DIFFERS
from mmlabelcheck.rules.registry import REGISTRY
from mmlabelcheck.scan.scanner import Scanner

# A turned mask has another size than its image, and boxes of another scale lie outside.
_PIXELS_MAY_EXPLAIN = {MASK_SIZE_DIFFERS.name, BOXES_INVALID.name, IMAGE_SIZE_DIFFERS.name}
# Where own code makes the faulty values, the tracer may name the step.
_A_STEP_MAY_EXPLAIN = {LABEL_OUT_OF_RANGE.name, BLENDED_EDGES.name}
_AS_INDICES = ReadAs('mask', 'pillow')
_SECONDS_FOR_A_RECORD = 1  # A job waits no longer for the sources of its labels to be compared.


@dataclass(frozen=True, eq=False)
class Variant:
    """Each property is computed once. All variants of a config share the files that were read."""

    project: Project
    options: Options
    scanner: Scanner
    contents: Contents
    real_code: RealCode
    setup: Setup  # This is what the config declares, with its lists of samples.
    patch: Patch = field(default_factory=dict)
    seconds: float | None = None  # It reads on for so long, and judges what has been read by then.
    unpatched: Variant | None = None
    # A real model has shown what its losses and its metrics are given.
    seen_losses: SeenLosses | None = None
    scored_labels: Sequence[ScoredLabels] = ()

    @classmethod
    def open(cls, project: Project, options: Options, scanner: Scanner | None = None) -> Variant:
        scanner = scanner or Scanner(options.workers, options.use_cache, options.progress)
        seconds = _SECONDS_FOR_A_RECORD if project.is_in_a_job else None
        setup = add_source_changes(_declare(project, {}, options, scanner), scanner, seconds)
        contents = Contents(scanner, options.max_samples)
        return cls(project, options, scanner, contents, RealCode(project, options.deep), setup)

    def patched(self, patch: Patch) -> Variant:
        """Return this variant with one more patch."""
        whole = combine_patches(self.patch, patch)
        return replace(
            self,
            real_code=self.real_code.patched(whole),
            setup=_declare(self.project, whole, self.options, self.scanner),
            patch=whole,
            unpatched=self.unpatched or self,
        )

    def read_on(self, seconds: float) -> Variant:
        """Return this variant after so many more seconds of reading."""
        return replace(self, seconds=seconds)

    def given(self, model_results: Sequence[Observation]) -> Variant:
        """Return this variant with what a real model has shown about its labels."""
        if self.seen_losses or self.scored_labels:
            return self
        losses = seen_losses(model_results, self.evidence.setup)
        scored = select_observations(model_results, ScoredLabels)
        return replace(self, seen_losses=losses, scored_labels=scored) if losses or scored else self

    def read_share(self, rank: int, ranks: int) -> None:
        """Read one rank's share of the files."""
        most = self.options.max_samples
        labels = scan_plan.file_jobs(self.setup, self.scanner.snapshot(), most)
        self.scanner.scan(islice(labels, rank, None, ranks))
        if self.options.deep and can_decode():
            images = decode_jobs(self.setup, self.scanner.snapshot())
            self.scanner.scan(islice(images, rank, most, ranks))

    @cached_property
    def has_read_all(self) -> bool:
        """Read the files that the config selects, and say whether the time was enough."""
        scanned, is_timed = self.scanner.snapshot(), self.seconds is not None
        jobs = scan_plan.file_jobs(self.setup, scanned, self.options.max_samples, is_timed)
        if self.unpatched and not self.unpatched.has_read_all:
            # A fix is judged on the same sample. Only files that it newly selects are read.
            earlier = scan_plan.file_jobs(self.unpatched.setup, scanned, None)
            old = {(job.read_as, job.key) for job in earlier}
            jobs = (job for job in jobs if (job.read_as, job.key) not in old)
        return self.scanner.scan(jobs, self.seconds)

    @cached_property
    def evidence(self) -> Evidence:
        """What the label files train."""
        _ = self.has_read_all
        scanned = self.scanner.snapshot()
        setup = scan_plan.drop_abandoned(self.setup, self.scanner.why_abandoned)
        setup = scan_plan.drop_empty_test(setup, scanned)
        samples, notes = {}, list(setup.not_checked)
        for source in setup.sources:
            try:
                samples[source.key] = self.real_code.sample_labels(source, scanned)
            except Exception as error:
                what = f'samples of the pipeline of {source.key}'
                notes.append(NotChecked.through_a_bug(what, error))
        scanned = replace(scanned, pipeline_samples=samples)
        masks = [self._add_regions(mask_outcome(source, scanned), setup) for source in setup.masks]
        boxes = [box_outcome(source, scanned) for source in setup.boxes]
        setup = replace(setup, not_checked=tuple(notes))
        evidence = Evidence(setup, scanned, tuple(masks), tuple(boxes))
        if self.seen_losses:
            evidence = apply_observed_losses(evidence, self.seen_losses)
        if self.scored_labels:
            evidence = apply_scored_labels(evidence, self.scored_labels)
        return evidence

    def _add_regions(self, outcome: MaskOutcome, setup: Setup) -> MaskOutcome:
        """Only masks with faulty values are read a second time."""
        source, scanned = outcome.source, self.scanner.snapshot()
        if not needs_regions(outcome, setup, scanned):
            return outcome
        files = masks_read(source, scanned)
        self.scanner.scan(probe_jobs(source, files), self.seconds)
        self.scanner.scan(level_jobs(source, files, scanned.regions(source)), self.seconds)
        measured = scanned.regions(source)
        regions = {p: measured[p] for p in files if p in measured and not measured[p].error}
        return replace(outcome, regions=regions, as_converted=self._count_indices(outcome))

    def _count_indices(self, outcome: MaskOutcome) -> Counter[float]:
        """A conversion reads the indices of a palette file, where OpenCV gives their brightness."""
        pixels: Counter[float] = Counter()
        source, files = outcome.source, outcome.files
        if source.decoding.expands_palettes and any(one.mode == 'P' for one in files.values()):
            self.scanner.scan((Job(_AS_INDICES, p, source.storage) for p in files), self.seconds)
            read = self.scanner.snapshot().of(_AS_INDICES)
            for path in (path for path in files if path in read):
                pixels.update(read[path].counts)
        return pixels

    @cached_property
    def file_judgement(self) -> Judgement:
        """What the rules say before the images are decoded and the job is rehearsed."""
        return self._judge(self.evidence)

    def _judge(self, evidence: Evidence, file_judgement: Judgement | None = None) -> Judgement:
        with listing_all(self.options.needs_all_samples and not self.patch):
            return judge(evidence, REGISTRY, self.options.ignored, file_judgement)

    @property
    def is_worth_rehearsing(self) -> bool:
        """Return False if the files show an error that no step of the pipeline can explain."""
        has_own_values = any(outcome.observed for outcome in self.evidence.masks)
        return self._file_errors <= (_A_STEP_MAY_EXPLAIN if has_own_values else set())

    @property
    def _file_errors(self) -> set[str]:
        return {one.rule for one in self.file_judgement.findings if one.severity == ERROR}

    def compare_images(self, decodes_all: bool) -> list[Observation]:
        """Decode the images, unless the files show an error that their pixels cannot explain."""
        if self.is_worth_rehearsing or self._file_errors <= _PIXELS_MAY_EXPLAIN:
            return self.contents.observe(self.evidence, decodes_all)
        return []

    def rehearse_pipelines(self) -> list[Observation]:
        return self.real_code.try_pipelines(self.evidence) if self.is_worth_rehearsing else []

    def judge(self, observed: Sequence[Observation] | None) -> tuple[Evidence, Judgement]:
        """Add what the rules say about these observations. With None, only the files count."""
        if observed is None or not (observed or self.is_worth_rehearsing):
            return self.evidence, self.file_judgement.copy()
        evidence = replace(self.evidence, observed=tuple(observed))
        return evidence, self._judge(evidence, self.file_judgement)


def _declare(project: Project, patch: Patch, options: Options, scanner: Scanner) -> Setup:
    setup = project.setup(patch, not options.config_only)
    scanner.scan(scan_plan.document_jobs(setup))
    return add_exported_names(scan_plan.add_semantic_maps(setup, scanner.snapshot()))
