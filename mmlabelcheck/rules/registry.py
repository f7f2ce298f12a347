"""The modules that hold checks, and the rules that those checks emit."""

from __future__ import annotations

import importlib
from types import ModuleType

from mmlabelcheck.rules.judging import Check, Registry

# Findings of one severity are reported, and repaired, in this order. Within a module, the checks
# run in the order in which they are written.
MODULES = (
    'mmengine.misfits',
    'boxes.conventions',
    'boxes.geometry',
    'classes.class_lists',
    'classes.across_splits',
    'classes.palettes',
    'heads.sizes',
    'heads.one_channel',
    'heads.arguments',
    'masks.values',
    'boxes.malformed',
    'boxes.ids',
    'boxes.labels',
    'boxes.dropped_boxes',
    'boxes.instance_masks',
    'boxes.lost_classes',
    'boxes.dropped_images',
    'classes.coco_names',
    'classes.subclass_names',
    'boxes.evaluation',
    'files.other_formats',
    'files.unreadable',
    'files.datasets',
    'files.overlap',
    'masks.ignore_values',
    'boxes.image_sizes',
    'mmengine.value_kinds',
    'masks.photos',
    'masks.channels',
    'masks.palette_files',
    'masks.sizes',
    'mmengine.pipelines',
    'files.suffixes',
    'classes.voc_names',
    'heads.weights',
    'mmengine.variables',
    'mmengine.leftovers',
    'contents.boxes',
    'contents.exported_names',
    'contents.checkpoints',
    'boxes.capacity',
    'observed.images',
    'contents.masks',
    'contents.leaks',
    'contents.normalisation',
    'observed.crashes',
    'observed.steps',
    'observed.scores',
    'observed.epochs',
    'observed.weights',
    'observed.lost_loss',
    'accounts.samples',
    'accounts.ignored',
    'accounts.classes',
    'accounts.scales',
    'files.export_changed',
    'mmengine.warm_up',
    'slips.stray_class',
    'slips.same_box',
    'slips.empty_mask',
)
# `audit` has these rules. The checker needs only their names, which a user may silence.
AUDIT_RULE_NAMES = (
    'batch-norm-statistics',
    'class-never-predicted',
    'folder-scores-low',
    'ids-exchanged',
    'model-overfits',
    'model-underfits',
    'training-set-memorised',
    'val-prepared-differently',
)


def list_checks(module: ModuleType) -> list[Check]:
    checks = [value for value in vars(module).values() if isinstance(value, Check)]
    return [one for one in checks if one.run.__module__ == module.__name__]


_MODULES = [importlib.import_module(f'mmlabelcheck.rules.{name}') for name in MODULES]
REGISTRY = Registry([one for module in _MODULES for one in list_checks(module)])
RULE_NAMES = (*REGISTRY.rules, *AUDIT_RULE_NAMES)
