"""Go through train, val and test, and gather what the config declares into a Setup."""

from __future__ import annotations

import os
from dataclasses import replace
from typing import Sequence

from mmlabelcheck.core.classes import MANY_CLASSES, NO_NAMES
from mmlabelcheck.core.debugging import bug_text
from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.core.observations import NotChecked, Stage
from mmlabelcheck.core.setup import Evaluator, Mistyped, OwnCode, Setup, Unread
from mmlabelcheck.core.sources import SPLITS, BoxSource, BuildFailure, Source, Split
from mmlabelcheck.core.words import listed
from mmlabelcheck.formats.common.output import overlap
from mmlabelcheck.hosts.openmmlab.code.classes import is_stock, overrides
from mmlabelcheck.hosts.openmmlab.config.evaluators import (
    is_format_only,
    mistyped_in_metrics,
    own_metrics,
    read_evaluators,
)
from mmlabelcheck.hosts.openmmlab.config.heads import read_model
from mmlabelcheck.hosts.openmmlab.config.node import Node
from mmlabelcheck.hosts.openmmlab.config.own_code import (
    own_code_before_metrics,
    own_code_on_batches,
)
from mmlabelcheck.hosts.openmmlab.config.value_kinds import mistyped_in_dataset
from mmlabelcheck.hosts.openmmlab.config.variables import dead_variables
from mmlabelcheck.hosts.openmmlab.constructors import Constructors
from mmlabelcheck.hosts.openmmlab.data.builder import QUICK_DOCUMENT_BYTES, Builder
from mmlabelcheck.hosts.openmmlab.data.class_lists import paths_on_wrappers
from mmlabelcheck.hosts.openmmlab.data.datasets import Leaf, leaves_of_split
from mmlabelcheck.hosts.openmmlab.data.detection import box_source
from mmlabelcheck.hosts.openmmlab.data.pipeline import PipelineConfig
from mmlabelcheck.hosts.openmmlab.data.segmentation import explain_uncheckable, mask_source
from mmlabelcheck.hosts.openmmlab.data.wrappers import (
    concat_conflict,
    untyped_datasets,
)
from mmlabelcheck.sandbox.refusals import RECORD, Abandoned

# The real dataset is built where that takes no more than a moment.
_QUICK_LABEL_FILES = 1000


def _is_quick_to_build(source: BoxSource) -> bool:
    if source.format.in_memory:
        return True  # we have built it to list its samples
    if not source.format.in_document:
        return bool(source.listing and len(source.listing.labels) <= _QUICK_LABEL_FILES)
    if len(source.classes.names or ()) > MANY_CLASSES:
        return False
    file = source.annotations.file
    return bool(file and os.path.isfile(file) and os.path.getsize(file) < QUICK_DOCUMENT_BYTES)


def _lacks_its_file(source: BoxSource) -> bool:
    file = source.annotations.file or ''
    return not source.storage and '://' not in file and not os.path.exists(file)


class SetupReader:
    """Reads one config once. ``in_use`` are the splits to judge."""

    def __init__(
        self, root: Node, in_use: Sequence[Split], builder: Builder, with_data: bool
    ) -> None:
        self.root, self.in_use, self.builder, self.with_data = root, in_use, builder, with_data
        self.model = read_model(root['model'])
        self.not_checked = list(map(NotChecked, self.model.not_checked))
        self.mistyped = list(self.model.mistyped)
        self.leaves: list[Leaf] = []
        self.sources: list[Source] = []
        self.unused_sources: list[Source] = []
        self.unread: list[Unread] = []
        self.evaluators: list[Evaluator] = []
        built = builder.built_by_the_job if builder.is_in_a_job else None
        self.constructors = Constructors(root, in_use, built, self.model)
        self.not_checked += self.constructors.unregistered
        self.own_code = list(self.model.unknown_losses)

    def setup(self) -> Setup:
        for split in SPLITS:
            self._add_split(split)
        if self.with_data and 'train' not in self.in_use and self.root['train_dataloader']:
            what = f'{listed(self.in_use)}: whether its images are also in train'
            self._note(what, 'this job does not use train; `mmlabelcheck check` compares them')
        return Setup(
            sources=tuple(self.sources),
            unused_sources=tuple(self.unused_sources),
            heads=tuple(self.model.heads),
            evaluators=tuple(self.evaluators),
            dead_variables=tuple(dead_variables(self.root, self.leaves, self.model.heads)),
            untyped_heads=(*self.model.untyped, *self.constructors.counts_on_heads),
            misfits=tuple(self.constructors.misfits),
            refused=(*self.model.refused, *self.constructors.loss_arguments),
            own_code=tuple(self.own_code),
            predicts_any_label=self.model.predicts_any_label,
            not_checked=tuple(self.not_checked),
            mistyped=tuple(self.mistyped),
            unread=tuple(self.unread),
            stock_backbones=tuple(
                node.key
                for node in self.root['model'].walk()
                if node.name == 'backbone' and is_stock(node.resolve('MODELS'))
            ),
            config=self.root,
        )

    def _note(self, what: str, why: str = '') -> None:
        self.not_checked.append(NotChecked(what, why))

    def _add_split(self, split: Split) -> None:
        leaves, evaluator = leaves_of_split(self.root, split), self.root[f'{split}_evaluator']
        self.leaves += leaves
        self.evaluators += read_evaluators(evaluator, split, leaves)
        if split != 'train':
            in_the_model = own_code_before_metrics(self.root['model'])
            self.own_code += [OwnCode(name, split, 'prediction') for name in in_the_model]
            self.own_code += [OwnCode(name, split, 'metric') for name in own_metrics(evaluator)]
        if split in self.in_use:
            self.mistyped += mistyped_in_metrics(evaluator)
        if split in self.in_use and is_format_only(evaluator):
            self._note(f'{split}: it has no labels to score', 'format_only is set')
        if split not in self.in_use or is_format_only(evaluator):
            self.unused_sources += filter(None, (self._unused(leaf, leaves) for leaf in leaves))
            return
        self._add_undescribed(split, leaves)
        self.sources += filter(None, (self._read_source(leaf, leaves) for leaf in leaves))

    def _may_be_a_leftover(self, split: Split) -> bool:
        """Configs often keep a test split of their base that nobody runs."""
        return split == 'test' and bool(self.sources or self.unread)

    def _add_undescribed(self, split: Split, leaves: list[Leaf]) -> None:
        loaders = self.root[f'{split}_dataloader']
        untyped = [
            place
            for loader in loaders.each()
            if not loader['type']  # MMEngine's own loaders have none
            for place in untyped_datasets(loader['dataset'])
        ]
        in_doubt = self._may_be_a_leftover(split) or split in self.builder.built_by_the_job
        if untyped and self.with_data and not in_doubt:
            self.sources += [_unbuildable(place, split) for place in untyped]
        elif loaders and not leaves:
            self._note(f'{split}: the config does not describe its dataset')
            if not self._may_be_a_leftover(split):
                self.unread.append(Unread(loaders.key, split))

    def _read_source(self, leaf: Leaf, siblings: list[Leaf]) -> Source | None:
        key, source, notes = leaf.node.key, None, []
        if self.constructors.stops_reading(leaf):
            self.unread.append(Unread(key, leaf.split))
            return None
        try:
            if self.with_data and leaf.node.resolve('DATASETS'):
                self._require_no_skipped_write(leaf)
                leaf = self.builder.attach_own_datasets(leaf, siblings)
            odd, proven = self._mistyped(leaf, self.with_data)
            if proven:
                self.mistyped += odd
            if odd:
                notes = [f'{odd[0].setting.key} is not {odd[0].wanted}']
            else:
                source, notes = self._source(leaf, siblings, self.with_data)
        except Abandoned as error:
            self.not_checked.append(NotChecked(key, str(error), leaf.split, Stage.DATASET, True))
        except CannotRun as error:
            if not self._may_be_a_leftover(leaf.split):
                raise
            self._note(f'{key}: {error}')
            return None
        except Exception as error:
            self.not_checked.append(NotChecked.through_a_bug(key, error))
        self.not_checked += [NotChecked(f'{key}: {note}') for note in notes]
        if source is None:
            self.unread.append(Unread(key, leaf.split))
        return source

    def _require_no_skipped_write(self, leaf: Leaf) -> None:
        """A module may prepare the data while it is imported. Only a job has really done that."""
        if self.builder.built_by_the_job:
            return
        root, file = leaf.node.get('data_root') or '', leaf.node.get('ann_file') or ''
        prefixes = leaf.node.get('data_prefix')
        names = [file, *(prefixes.values() if isinstance(prefixes, dict) else ())]
        paths = [os.path.join(str(root), name) for name in names if name and isinstance(name, str)]
        for refusal in RECORD.on_import:
            if refusal.path:
                is_affected = any(overlap(refusal.path, path) for path in paths)
            else:
                is_affected = not all(map(os.path.exists, paths))
            if is_affected:
                raise Abandoned(f'{refusal.code} may prepare it: {refusal.reason}')

    def _unused(self, leaf: Leaf, siblings: list[Leaf]) -> Source | None:
        """It serves only to complete fixes, so nothing about it may stop the check."""
        if not self.builder.describes_unused_splits or self.constructors.stops_reading(leaf):
            return None
        try:
            if self._mistyped(leaf, with_data=False)[0]:
                return None
            return self._source(leaf, siblings, with_data=False)[0]
        except CannotRun:
            return None
        except Exception as error:
            self._note(f'{leaf.node.key}, which fixes leave out', bug_text(error))
            return None

    def _mistyped(self, leaf: Leaf, with_data: bool) -> tuple[list[Mistyped], bool]:
        """Values that we cannot read, and whether the dataset cannot either."""
        odd = mistyped_in_dataset(leaf) if leaf.node.resolve('DATASETS') else []
        if not odd or is_stock(leaf.cls) or (with_data and self.builder.build(leaf).error):
            return odd, True
        if overrides(leaf.cls, 'load_data_list'):  # then we never open its ann_file
            odd = [wrong for wrong in odd if wrong.setting.key != leaf.node['ann_file'].key]
        return odd, False

    def _source(
        self, leaf: Leaf, siblings: list[Leaf], with_data: bool
    ) -> tuple[Source | None, list[str]]:
        """The source, and what it leaves unseen."""
        if '.' in str(leaf.node.get('type')) and not leaf.node.resolve('DATASETS'):
            return None, [f'the package of {leaf.node.get("type")} is not installed']
        if with_data:
            leaf = self.builder.detect_task(leaf)
        builder, pipeline = self.builder if with_data else None, PipelineConfig(leaf)
        source: Source
        if not leaf.is_segmentation:
            source, notes = box_source(leaf, pipeline, builder)
        elif reason := explain_uncheckable(pipeline):
            return None, [reason]
        else:
            source, notes = mask_source(leaf, pipeline, self.root, builder), []
        later = replace(source.pipeline, on_batches=own_code_on_batches(self.root, leaf.split))
        source = replace(source, repeats=leaf.repeats, pipeline=later)
        return self._add_failure(source, leaf, siblings, notes), notes

    def _add_failure(
        self, source: Source, leaf: Leaf, siblings: list[Leaf], notes: list[str]
    ) -> Source:
        if paths_on_wrappers(leaf):  # Then the dataset does not know where its data is.
            return replace(source, listing=None, failure=None)
        failure = (
            source.failure or concat_conflict(leaf, siblings) or self._build_failure(leaf, source)
        )
        if failure is None:
            return source
        if self.builder.was_built_by_job(leaf):
            notes.append(f'its labels, since only the job itself can build it: {failure.cause}')
            return replace(source, listing=None, failure=None)
        if leaf.custom_wrappers:
            failure = replace(failure, unless=listed(leaf.custom_wrappers))
        if failure.unless or failure.of_arguments:  # its paths may be incomplete
            return replace(source, listing=None, failure=failure)
        return replace(source, failure=failure)

    def _build_failure(self, leaf: Leaf, source: Source) -> BuildFailure | None:
        """For a dataset whose files we read ourselves, only the real class can tell."""
        if not source.listing or not isinstance(source, BoxSource):
            return None
        if leaf.live is not None:
            return None
        if leaf.custom_wrappers and _lacks_its_file(source):  # the wrapper may give it a data_root
            return BuildFailure(f'{source.annotations.file} does not exist')
        if leaf.split in self.builder.built_by_the_job or not _is_quick_to_build(source):
            return None
        error = self.builder.build(leaf).error
        return None if isinstance(error, ImportError) else leaf.failure(error)


def _unbuildable(place: Node, split: Split) -> Source:
    if not place:
        failure = BuildFailure('it is not set')
    elif isinstance(place.value, dict):
        hint = (
            'A dict merges only with an inherited one at the same place, and a list replaces the '
            'inherited list whole.'
        )
        failure = BuildFailure('it has no type', hint)
    else:
        hint = "Join several datasets with dict(type='ConcatDataset', datasets=[...])."
        failure = BuildFailure('it is a list, where a data loader takes one dataset', hint)
    return Source(place.key, split, kind=place.here(), classes=NO_NAMES, failure=failure)
