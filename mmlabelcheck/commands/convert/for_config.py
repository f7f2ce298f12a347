"""Carry out a conversion of any kind, with what its config says about the labels."""

from __future__ import annotations

import os
from contextlib import contextmanager
from dataclasses import replace
from typing import Iterator, Mapping

from mmlabelcheck.commands.convert.contents import convert_by_contents
from mmlabelcheck.commands.convert.steps import Converted, Request, convert_document, convert_folder
from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.core.paths import make_relative
from mmlabelcheck.core.recipes import CocoRecipe, ContentRecipe, MaskRecipe
from mmlabelcheck.core.record import CopyRecord, RecordedFile
from mmlabelcheck.core.report import Recipe
from mmlabelcheck.core.setting import Patch
from mmlabelcheck.core.setup import Setup
from mmlabelcheck.engine.options import Options
from mmlabelcheck.engine.records import record_files
from mmlabelcheck.engine.variant import Variant
from mmlabelcheck.formats.checksum import compute_checksum
from mmlabelcheck.formats.common.output import write_atomically
from mmlabelcheck.formats.record import list_source_files, locate_copy_record, spell_record
from mmlabelcheck.hosts.base import Project
from mmlabelcheck.sandbox.outside import run_outside
from mmlabelcheck.scan.scanner import Scanner


def convert(
    request: Request,
    recipe: Recipe,
    patch: Patch,
    project: Project | None,
    options: Options,
) -> Converted:
    """``patch`` has the repairs that the config has had so far."""
    if request.dry_run:
        return _convert(request, recipe, patch, project, options)
    are_masks = isinstance(recipe, MaskRecipe) or recipe is ContentRecipe.REALIGN
    with recording(request, are_masks, options):
        return _convert(request, recipe, patch, project, options)


@contextmanager
def recording(request: Request, are_masks: bool, options: Options) -> Iterator[None]:
    """Note what the copy that is written meanwhile is made from, so that a change there is seen."""
    scanner = Scanner(options.workers, options.use_cache, options.progress)
    files = record_files(request.source, lambda path: are_masks, scanner)
    yield
    run_outside(_write_record, request, files)


def _write_record(request: Request, files: Mapping[str, RecordedFile]) -> None:
    copy = request.destination
    path = locate_copy_record(os.path.abspath(copy))
    name, witness = next(iter(list_source_files(copy).items()))
    source = make_relative(request.source, os.path.dirname(path)).replace(os.sep, '/')
    record = CopyRecord(source, files, (name, compute_checksum(witness)))
    write_atomically(path, spell_record(record).encode())


def _convert(
    request: Request, recipe: Recipe, patch: Patch, project: Project | None, options: Options
) -> Converted:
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
