"""Carry out a conversion of any kind, with what its config says about the labels."""

from __future__ import annotations

from dataclasses import replace

from mmlabelcheck.commands.convert.contents import convert_by_contents
from mmlabelcheck.commands.convert.steps import Converted, Request, convert_document, convert_folder
from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.core.recipes import CocoRecipe, ContentRecipe, MaskRecipe
from mmlabelcheck.core.setting import Patch
from mmlabelcheck.core.setup import Setup
from mmlabelcheck.engine.options import Options
from mmlabelcheck.engine.variant import Variant
from mmlabelcheck.hosts.base import Project


def convert(
    request: Request,
    recipe: MaskRecipe | CocoRecipe | ContentRecipe,
    patch: Patch,
    project: Project | None,
    options: Options,
) -> Converted:
    """``patch`` has the repairs that the config has had so far."""
    if isinstance(recipe, ContentRecipe):
        if project is None:
            raise CannotRun(f'{recipe.value} needs --config, which says where the images are')
        variant = Variant.open(project, replace(options, max_samples=None, config_only=False))
        done = convert_by_contents(request, recipe, variant.patched(patch) if patch else variant)
    else:
        setup = project.setup(patch, with_data=False) if project else Setup()
        if isinstance(recipe, CocoRecipe):
            done = convert_document(request, recipe, setup)
        else:
            progress = options.progress or (lambda done, total: None)
            done = convert_folder(request, recipe, setup, options.workers, progress)
    return replace(done, cfg_options=project.cfg_options(done.patch) if project else None)
