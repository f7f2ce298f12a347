"""What a check is to run. The verdict claims only what a positive result has ticked off."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum, IntEnum
from typing import Iterator, Sequence

from mmlabelcheck.core.observations import NotChecked, Passed, Stage, select_observations
from mmlabelcheck.core.outcome import Evidence
from mmlabelcheck.core.report import Severity
from mmlabelcheck.core.setup import Setup
from mmlabelcheck.core.sources import Split, splits_of
from mmlabelcheck.engine.options import Options

# After so many seconds, an experiment starts no further trial.
EXPERIMENT_SECONDS = 20
_EXPERIMENT_SECONDS_DEEP = 90


class Depth(IntEnum):
    """How far a check goes. Each step is taken only if those before it show no error."""

    FILES = 0
    PIPELINES = 1
    MODEL = 2


class Part(Enum):
    """The steps of a check, in their order. Each value completes "not checked: ..."."""

    LABELS = 'the other labels'
    PIPELINES = 'the pipelines on real samples'
    MODEL = 'the model'
    CAUSE = 'the cause of the crash'
    FIXES = 'the fixes'
    TRIALS_OF_FIXES = 'the fixes on the real code'
    USER_RULES = 'your own rules'
    IMAGES = 'the pixels of all images'


@dataclass(frozen=True)
class Plan:
    """It is fixed before the check starts."""

    depth: Depth = Depth.PIPELINES
    decodes_all: bool = False  # Otherwise a sample of the images is decoded.
    applies_user_rules: bool = True
    tries_fixes_on_the_model: bool = False  # It does so anyway where it goes as far as the model.
    experiment_seconds: float = EXPERIMENT_SECONDS
    # A job waits. So the files are read in rounds, and what takes long comes last.
    is_for_a_job: bool = False
    stops_on: Sequence[Severity] = ()  # Such a finding ends the job, and so the check.

    @classmethod
    def from_options(cls, options: Options) -> Plan:
        if options.config_only:
            return cls(Depth.FILES, applies_user_rules=False)
        if options.deep:
            return cls(Depth.MODEL, decodes_all=True, experiment_seconds=_EXPERIMENT_SECONDS_DEEP)
        return cls()

    def list_parts(self, has_user_rules: bool) -> list[Part]:
        """Return the steps that a check without errors takes."""
        is_planned = {
            Part.LABELS: True,
            Part.PIPELINES: self.depth >= Depth.PIPELINES,
            Part.MODEL: self.depth >= Depth.MODEL,
            Part.FIXES: True,
            Part.USER_RULES: has_user_rules,
            Part.IMAGES: self.decodes_all and self.is_for_a_job,
        }
        return [part for part in Part if is_planned.get(part)]

    def list_ticks(self, setup: Setup) -> Iterator[Passed]:
        """Yield each stage of the real code that has to pass, for each split."""
        root = setup.config
        if root is None or self.depth is Depth.FILES:
            return
        for split in list_rehearsed_splits(setup):
            stages = [Stage.PIPELINE]
            if self.depth is Depth.MODEL and split != 'train':
                stages.append(Stage.PREDICTION)
            elif self.depth is Depth.MODEL:
                has_a_loop = root.get('optim_wrapper') and root.get('train_cfg')
                stages += [Stage.UPDATE, Stage.HOOK] if has_a_loop else [Stage.TRAINING]
            if split != 'train' and root.get(f'{split}_evaluator'):
                stages.append(Stage.METRIC)
            yield from (Passed(stage, split) for stage in stages)

    def list_missing_ticks(self, evidence: Evidence) -> list[NotChecked]:
        """Return the stages that have not passed, each named as the verdict names it."""
        passed = select_observations(evidence.observed, Passed)
        missing = {}
        for stage, split in self.list_ticks(evidence.setup):
            if Passed(stage, split) in passed:
                continue
            name = stage.value
            is_of_the_model = stage not in (Stage.PIPELINE, Stage.METRIC)
            if is_of_the_model and Passed(Stage.TRAINING, split) not in passed:
                name = 'the model'
            elif stage is Stage.HOOK:
                name = 'the later epochs'
            missing[name, split] = NotChecked(name, '', split, stage, is_gap=True)
        return list(missing.values())


def list_rehearsed_splits(setup: Setup) -> list[Split]:
    """Return the splits that have a dataset. Test is left out where it only repeats val."""
    if setup.config is None:
        return []
    splits: dict[str, Split] = {}
    for split in splits_of(setup.sources):
        parts = [setup.config.get(f'{split}_{part}') for part in ('dataloader', 'evaluator')]
        splits.setdefault(repr(parts), split)
    return list(splits.values())
