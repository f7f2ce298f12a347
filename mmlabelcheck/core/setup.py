"""What a trainer's config declares, in terms that all trainers share."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, NamedTuple

from mmlabelcheck.core.heads import Head
from mmlabelcheck.core.misfits import Misfit
from mmlabelcheck.core.observations import NotChecked
from mmlabelcheck.core.place import Place
from mmlabelcheck.core.reading import Storage
from mmlabelcheck.core.record import SourceChanges
from mmlabelcheck.core.setting import Patch, Setting
from mmlabelcheck.core.sources import BoxSource, MaskSource, Source, Split


@dataclass(frozen=True)
class Evaluator:
    """A metric whose view of the labels we know."""

    split: Split
    kind: Setting
    ignore: Setting | None = None
    file: Setting | None = None  # a COCO file of its own
    source_key: str | None = None  # the one dataset that it scores
    sorts_categories: bool = False
    needs_info: bool = False
    storage: Storage = None
    without_file: Patch | None = None  # what else it needs to score against the loader's boxes


@dataclass(frozen=True)
class DeadVariable:
    """A top-level variable that nothing reads."""

    setting: Setting
    targets: tuple[Setting, ...]  # what it was evidently meant to set
    holds_check: bool = False


@dataclass(frozen=True)
class Mistyped:
    """A value of a kind that its reader cannot use."""

    setting: Setting
    wanted: str
    meant: object = None


@dataclass(frozen=True)
class CheckpointUse:
    """A file of weights that the run will load."""

    setting: Setting
    path: str
    purpose: Literal['fine-tuning', 'resuming', 'testing']


class OwnCode(NamedTuple):
    """Code of the user's that takes a split's masks, where nothing else is known to read them."""

    name: str
    split: Split
    touches: Literal['loss', 'prediction', 'metric']


class Unread(NamedTuple):
    """A dataset in use that we cannot turn into a Source. ``not_checked`` says why."""

    key: str
    split: Split


@dataclass(frozen=True)
class Setup:
    """A config, as the rules see it."""

    sources: tuple[Source, ...] = ()
    unused_sources: tuple[Source, ...] = ()  # not judged, but a complete fix changes them too
    heads: tuple[Head, ...] = ()
    evaluators: tuple[Evaluator, ...] = ()
    dead_variables: tuple[DeadVariable, ...] = ()
    untyped_heads: tuple[Setting, ...] = ()  # overrides that met no inherited head
    refused: tuple[Setting, ...] = ()  # label arguments that a stock loss fails on
    own_code: tuple[OwnCode, ...] = ()  # What it does with the masks has not been seen.
    predicts_any_label: bool = False  # no score threshold hides an untrained class
    not_checked: tuple[NotChecked, ...] = ()
    mistyped: tuple[Mistyped, ...] = ()
    misfits: tuple[Misfit, ...] = ()
    unread: tuple[Unread, ...] = ()
    # The parts that a job's script has changed after they were built. The config is then outdated.
    changed_in_the_job: tuple[str, ...] = ()
    checkpoint: CheckpointUse | None = None
    stock_backbones: tuple[str, ...] = ()  # their keys; they load no weights by themselves
    config: Place | None = None  # the whole of an MMEngine config
    source_changes: tuple[SourceChanges, ...] = ()

    def name_own_code(self, split: Split) -> list[str]:
        return [code.name for code in self.own_code if code.split == split]

    @property
    def masks(self) -> tuple[MaskSource, ...]:
        return tuple(source for source in self.sources if isinstance(source, MaskSource))

    @property
    def boxes(self) -> tuple[BoxSource, ...]:
        return tuple(source for source in self.sources if isinstance(source, BoxSource))

    @property
    def every_source(self) -> tuple[Source, ...]:
        return (*self.sources, *self.unused_sources)

    @property
    def trains(self) -> bool:
        return any(source.split == 'train' for source in self.sources)

    @property
    def pixel_heads(self) -> tuple[Head, ...]:
        return tuple(head for head in self.heads if head.target == 'pixels')

    @property
    def certain_heads(self) -> tuple[Head, ...]:
        return tuple(head for head in self.heads if not head.is_assumed)

    @property
    def box_heads(self) -> tuple[Head, ...]:
        return tuple(head for head in self.heads if head.target in ('boxes', 'things'))


def list_ignored_labels(setup: Setup) -> set[int]:
    """The values of the pixels that are not trained, or not scored."""
    settings = [head.ignores[0] for head in setup.pixel_heads[:1] if head.ignores]
    settings += [one.ignore for one in setup.evaluators if one.ignore and one.split == 'val']
    return {setting.value for setting in settings if isinstance(setting.value, int)}
