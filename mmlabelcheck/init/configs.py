"""The texts of the two configs of `init`. A worker makes them, since the base is a program."""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import Any, Iterator, NamedTuple, Sequence, cast

from mmlabelcheck.commands.fix.child_config import path_from
from mmlabelcheck.commands.fix.repairs import Repairs
from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.core.exports import NewData
from mmlabelcheck.core.keys import Tree, apply_patch
from mmlabelcheck.core.outcome import Evidence
from mmlabelcheck.core.record import RECORD_KEY
from mmlabelcheck.core.setting import Patch
from mmlabelcheck.engine.options import Options
from mmlabelcheck.engine.plan import Depth, Plan
from mmlabelcheck.engine.variant import Variant
from mmlabelcheck.hosts.base import Project
from mmlabelcheck.hosts.openmmlab.project import OpenMMLabProject
from mmlabelcheck.init.adaptation import accept_painted_objects, data_patch, plugin_patch
from mmlabelcheck.init.bases import Base
from mmlabelcheck.init.new_config import SHARED, new_config
from mmlabelcheck.init.options import InitOptions, Places
from mmlabelcheck.init.recipe.plan import plan_recipe
from mmlabelcheck.init.splitting import are_very_large
from mmlabelcheck.labels.patches import new_classes_patch, reduce_zero_patch, void_patch
from mmlabelcheck.labels.tally import tallies
from mmlabelcheck.report.sizes import measure_sizes
from mmlabelcheck.scan.scanner import Scanner, Share

_NOT_DECODED = 'did not decode these large images; `mmlabelcheck check` tries the pipelines on some'


class Configs(NamedTuple):
    """The texts, and what the user has to know about them."""

    data_config: str  # It has all that depends on the data.
    notes: Sequence[str]
    scope: str
    plan: Plan  # The result is checked so far.
    tree: Tree  # This is what the data config evaluates to.
    own_config: str = ''  # It has the hook and the recipe. `update` needs none.


@dataclass(frozen=True)
class WriteConfigs:
    """Points the base at the new data, and repairs what then shows."""

    arguments: InitOptions
    base: Base
    data: NewData
    export: str
    places: Places
    training_images: int
    already_read: Share

    def __call__(self, base: Project, options: Options) -> Configs:
        project = cast(OpenMMLabProject, base)
        tree, notes = self._point_at_the_data(project), []
        scanner = Scanner(options.workers, options.use_cache, options.progress)
        scanner.absorb(self.already_read)
        variant, plan = Variant.open(OpenMMLabProject(tree, None), options, scanner), Plan()
        if are_very_large(variant.evidence.scanned.images.values()):
            plan = Plan(Depth.FILES)
            notes.append(_NOT_DECODED)
        repairs = Repairs(variant, plan, (), self.places.draft.path, by_contents=False)
        notes += [f'repaired {change.comment}' for change in repairs.run()] + repairs.notes
        tree = apply_patch(tree, repairs.patch)
        own_config = ''
        if not self.places.is_an_update:
            own_config = self._spell_own_config(tree, repairs.variant.evidence, notes)
        scope = tree.get('default_scope') or 'mmseg'
        tree = {**tree, RECORD_KEY: self.places.record.replace(os.sep, '/')}
        text = self._spell_data_config(project, tree)
        return Configs(text, notes, scope, plan, tree, own_config)

    def _point_at_the_data(self, base: OpenMMLabProject) -> Tree:
        root = base.root({})
        try:
            with base.host():
                patch = data_patch(root, self.data, self.base.task, self.export)
        except CannotRun as error:
            raise CannotRun(f'cannot adapt {self.base.name}: {error}') from None
        tree: Tree = apply_patch(root.value, patch)
        if self.data.has_painted_objects:
            tree = apply_patch(tree, accept_painted_objects(OpenMMLabProject(tree, None).root({})))
        for patch in list(_list_label_patches(tree, self.data)):
            tree = apply_patch(tree, patch)
        return tree

    def _spell_data_config(self, base: OpenMMLabProject, tree: Tree) -> str:
        arguments, name = self.arguments, self.base.name
        dataset: Any = tree['train_dataloader']
        while 'dataset' in dataset:
            dataset = dataset['dataset']
        return new_config(
            name if self.base.is_shipped else path_from(self.places.data_config, name),
            base.tree,
            tree,
            {name: dataset[name] for name in SHARED if dataset[name] is not None},
            [
                'Written by mmlabelcheck. Its paths start at the folder in which that ran.',
                '`mmlabelcheck update` replaces this file. '
                f'Make your changes in {arguments.output}.',
            ],
        )

    def _spell_own_config(self, tree: Tree, evidence: Evidence, notes: list[str]) -> str:
        """It inherits all that `update` may change. This adds to ``notes``."""
        arguments, project = self.arguments, OpenMMLabProject(tree, None)
        patch = plugin_patch(project.root({}))
        if arguments.keep_schedule:
            notes.append('kept the schedule, the batch size and the image size of the base')
        else:
            tally = tallies(evidence).get('train')
            images = max(1, self.training_images - (tally.images_dropped if tally else 0))
            sizes = measure_sizes(evidence, decodes_masks=True).get('train')
            with project.host():
                recipe, recipe_notes = plan_recipe(project.root({}), self.base, images, sizes)
            patch.update(recipe)
            notes += recipe_notes
        data_config = self.places.data_config
        remarks = [
            'Written by `mmlabelcheck init`. You may edit it, since `update` leaves it alone.',
            f'The data and the classes stand in {data_config}, which inherits the base.',
        ]
        name = path_from(arguments.output, data_config)
        return new_config(name, tree, apply_patch(tree, patch), {}, remarks)


def _list_label_patches(tree: Tree, data: NewData) -> Iterator[Patch]:
    setup = OpenMMLabProject(tree, None).setup({}, with_data=False)
    yield new_classes_patch(setup, len(data.names))
    if setup.masks:
        yield reduce_zero_patch(setup, setup.masks, data.reduce_zero)
        yield void_patch(setup, data.void, len(data.names))
