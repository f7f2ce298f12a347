"""Every check, and which rules are symptoms of which. Nothing registers itself."""

from __future__ import annotations

from dataclasses import replace

from mmlabelcheck.core.report import ERROR, WARNING
from mmlabelcheck.rules.assumptions import RestsOn
from mmlabelcheck.rules.boxes.capacity import crowded_images, unmatched_objects
from mmlabelcheck.rules.boxes.conventions import box_conventions
from mmlabelcheck.rules.boxes.dropped_boxes import dropped_by_size
from mmlabelcheck.rules.boxes.dropped_images import dropped_images, images_the_trainer_skips
from mmlabelcheck.rules.boxes.evaluation import evaluator_files
from mmlabelcheck.rules.boxes.geometry import box_geometry
from mmlabelcheck.rules.boxes.ids import duplicate_ids, unknown_ids
from mmlabelcheck.rules.boxes.image_sizes import image_sizes
from mmlabelcheck.rules.boxes.instance_masks import instance_masks
from mmlabelcheck.rules.boxes.labels import box_label_range
from mmlabelcheck.rules.boxes.lost_classes import classes_left, unlabelled_val
from mmlabelcheck.rules.boxes.malformed import annotation_encodings, malformed_annotations
from mmlabelcheck.rules.classes.across_splits import class_lists_agree, joined_lists_agree
from mmlabelcheck.rules.classes.class_lists import background_is_named, usable_class_lists
from mmlabelcheck.rules.classes.coco_names import coco_names
from mmlabelcheck.rules.classes.palettes import palettes
from mmlabelcheck.rules.classes.subclass_names import subclass_names
from mmlabelcheck.rules.classes.voc_names import voc_names
from mmlabelcheck.rules.contents.boxes import boxes_fit_their_images, repeated_boxes
from mmlabelcheck.rules.contents.checkpoints import checkpoint_classes
from mmlabelcheck.rules.contents.exported_names import exported_names
from mmlabelcheck.rules.contents.leaks import near_duplicates
from mmlabelcheck.rules.contents.masks import masks_fit_their_images
from mmlabelcheck.rules.contents.normalisation import normalisation
from mmlabelcheck.rules.files.datasets import broken_lists, unusable_datasets
from mmlabelcheck.rules.files.overlap import overlap_of_splits
from mmlabelcheck.rules.files.suffixes import suffixes
from mmlabelcheck.rules.files.unreadable import unreadable_files
from mmlabelcheck.rules.heads.arguments import refused_loss_arguments, untyped_heads
from mmlabelcheck.rules.heads.one_channel import one_channel_losses
from mmlabelcheck.rules.heads.sizes import head_sizes, tied_values
from mmlabelcheck.rules.heads.weights import weight_lengths, weights_meet_ignore
from mmlabelcheck.rules.judging import Registry, Symptoms
from mmlabelcheck.rules.masks.channels import colour_masks
from mmlabelcheck.rules.masks.ignore_values import ignore_values_agree
from mmlabelcheck.rules.masks.palette_files import palette_files
from mmlabelcheck.rules.masks.photos import photos_as_masks
from mmlabelcheck.rules.masks.sizes import mask_sizes, one_image_size, pillow_limit
from mmlabelcheck.rules.masks.values import mask_values
from mmlabelcheck.rules.mmengine.leftovers import (
    old_data_section,
    unused_label_maps,
    voc_names_in_the_table,
)
from mmlabelcheck.rules.mmengine.pipelines import (
    check_follows_loader,
    instance_masks_are_loaded,
    labels_are_loaded,
    unbuildable_pipelines,
)
from mmlabelcheck.rules.mmengine.value_kinds import value_kinds
from mmlabelcheck.rules.mmengine.variables import (
    is_about_its_keys,
    variables_without_effect,
    with_variable,
)
from mmlabelcheck.rules.observed.crashes import crashes
from mmlabelcheck.rules.observed.images import image_pixels
from mmlabelcheck.rules.observed.scores import best_scores, score_of_the_checkpoint
from mmlabelcheck.rules.observed.steps import harmful_steps

# Findings of one severity are reported in this order.
CHECKS = (
    box_conventions,
    box_geometry,
    usable_class_lists,
    class_lists_agree,
    joined_lists_agree,
    background_is_named,
    palettes,
    head_sizes,
    tied_values,
    one_channel_losses,
    untyped_heads,
    mask_values,
    annotation_encodings,
    malformed_annotations,
    duplicate_ids,
    unknown_ids,
    box_label_range,
    dropped_by_size,
    instance_masks,
    classes_left,
    dropped_images,
    images_the_trainer_skips,
    unlabelled_val,
    coco_names,
    subclass_names,
    evaluator_files,
    unreadable_files,
    broken_lists,
    unusable_datasets,
    overlap_of_splits,
    ignore_values_agree,
    refused_loss_arguments,
    image_sizes,
    value_kinds,
    photos_as_masks,
    colour_masks,
    palette_files,
    mask_sizes,
    one_image_size,
    pillow_limit,
    labels_are_loaded,
    check_follows_loader,
    unbuildable_pipelines,
    instance_masks_are_loaded,
    suffixes,
    voc_names,
    weight_lengths,
    weights_meet_ignore,
    variables_without_effect,
    old_data_section,
    unused_label_maps,
    voc_names_in_the_table,
    repeated_boxes,
    exported_names,
    checkpoint_classes,
    crowded_images,
    image_pixels,
    masks_fit_their_images,
    boxes_fit_their_images,
    near_duplicates,
    normalisation,
    crashes,
    harmful_steps,
    best_scores,
    score_of_the_checkpoint,
    unmatched_objects,
)

_WRONG_NAMES = (
    'classes-missing',
    'classes-is-string',
    'classes-misplaced',
    'classes-not-subset',
    'class-name-mismatch',
    'duplicate-categories',
)
_DROPPED_BOXES = (
    'boxes-invalid',
    'boxes-under-one-pixel',
    'area-not-positive',
    'filter-removes-class',
)

_NO_BOXES = (*_DROPPED_BOXES, 'box-convention', 'unknown-ids', 'categories-differ')
_BAD_FILES = (
    'missing-files',
    'unreadable-files',
    'broken-list-file',
    'suffix-mismatch',
    'annotation-encoding',
    'malformed-annotations',
    'duplicate-ids',
    'unknown-ids',
)
_BAD_SAMPLES = (
    'labels-not-loaded',
    'reduce-zero-conflict',
    'photos-as-masks',
    'colour-masks',
    'mask-size-differs',
    'mask-too-large-for-pillow',
    'boxes-invalid',
    'box-convention',
    'image-size-differs',
    'instance-masks-unusable',
)

# The entries are applied in this order. The most remote symptoms come first, so that they are gone
# before their own cause turns out to be the symptom of another.
PRECEDENCE = (
    Symptoms(
        ('mask-size-differs',),
        causes=('masks-misplaced',),
        when=lambda cause, symptom: cause.count >= symptom.count or cause.severity == ERROR,
        absorb=lambda cause, symptom: (
            replace(cause, severity=ERROR) if symptom.severity == ERROR else cause
        ),
    ),
    Symptoms(
        ('boxes-invalid', 'boxes-overhang', 'image-size-differs', 'objects-without-anchor'),
        causes=('boxes-misplaced',),
    ),
    Symptoms(
        ('best-score-low',),
        causes=('boxes-repeated',),
        when=lambda cause, symptom: cause.severity == WARNING,
    ),
    Symptoms(('boxes-repeated',), causes=('duplicate-ids', 'box-convention')),
    Symptoms(
        ('checkpoint-differs', 'export-names-differ'),
        causes=(*_WRONG_NAMES, 'class-order', 'head-too-small'),
    ),
    Symptoms(
        (*_BAD_FILES, 'dataset-build-failed', 'dataset-empty', 'evaluator-file-differs'),
        causes=('old-data-section',),
    ),
    Symptoms(
        ('best-score-low',),
        causes=('too-many-objects', 'annotation-id-zero', 'evaluator-file-differs', *_NO_BOXES),
        when=lambda cause, symptom: symptom.severity == WARNING and not symptom.fixes,
    ),
    Symptoms([rule.name for rule in mask_values.emits], causes=('labels-blended',)),
    Symptoms(
        ('pipeline-fails',),
        causes=(*_BAD_SAMPLES, *_BAD_FILES, *_WRONG_NAMES, 'dataset-build-failed'),
    ),
    Symptoms(
        ('dataset-empty',),
        causes=(*_NO_BOXES, *_BAD_FILES, *_WRONG_NAMES, 'class-lost'),
    ),
    Symptoms(('dataset-build-failed',), causes=(*_BAD_FILES, *_WRONG_NAMES, 'palette-length')),
    Symptoms(
        ('images-dropped',), causes=(*_NO_BOXES, *_WRONG_NAMES, 'class-lost', 'dataset-empty')
    ),
    Symptoms(
        ('class-lost',),
        causes=(
            *_DROPPED_BOXES,
            'box-convention',
            'malformed-annotations',
            'unknown-ids',
            'instance-masks-unusable',
            'class-name-mismatch',
            'missing-files',
        ),
    ),
    Symptoms((*_DROPPED_BOXES, 'boxes-overhang'), causes=('box-convention',)),
    Symptoms(('boxes-invalid',), causes=('malformed-annotations', 'image-size-differs')),
    Symptoms(('unknown-ids', 'image-size-differs'), causes=('malformed-annotations',)),
    Symptoms(('head-too-large', 'one-channel-without-sigmoid'), causes=('class-list-too-short',)),
    Symptoms(
        ('head-too-small', 'head-too-large', 'classes-differ', 'palette-length'),
        causes=_WRONG_NAMES,
    ),
    Symptoms(('class-order', 'label-out-of-range'), causes=('duplicate-categories',)),
    Symptoms(('categories-differ', 'class-name-mismatch'), causes=('evaluator-file-differs',)),
    Symptoms(
        ('class-name-mismatch', 'missing-files'),
        causes=('annotation-encoding', 'malformed-annotations'),
    ),
    Symptoms(('classes-missing', 'unreadable-files'), causes=('annotation-encoding',)),
    Symptoms(('missing-files',), causes=('suffix-mismatch', 'broken-list-file')),
    Symptoms(('suffix-mismatch',), causes=('broken-list-file',)),
    Symptoms(
        (*(rule.name for rule in mask_values.emits), 'colour-masks', 'ignore-mismatch'),
        causes=('photos-as-masks',),
    ),
    Symptoms(
        [rule.name for rule in mask_values.emits], causes=('palette-differs', 'label-map-unused')
    ),
    Symptoms(('ignore-mismatch', 'class-weight-meets-ignore'), causes=('binary-0-255',)),
    Symptoms(('ignore-mismatch', 'void-not-ignored'), causes=('loss-argument-refused',)),
    # The fault that such a variable leaves behind makes the better headline.
    Symptoms(
        ('variable-has-no-effect',), causes=None, when=is_about_its_keys, absorb=with_variable
    ),
)

# The loader's own assertion comes before any code of the user's.
_OF_MASK_VALUES = (
    *(rule.name for rule in mask_values.emits if rule.name != 'reduce-zero-conflict'),
    'ignore-mismatch',
    'ignore-on-dataset-only',
    'class-weight-meets-ignore',
)
_OF_HEADS = (
    'head-too-small',
    'head-too-large',
    'head-channels',
    'one-channel-without-sigmoid',
    'one-channel-dice',
    'class-weight-length',
    'class-weight-meets-ignore',
    'ignore-mismatch',
)
# The rules whose findings are only warnings where that part is the user's, and was not observed.
ASSUMPTIONS = {
    RestsOn.PIPELINE: (
        *_OF_MASK_VALUES,
        'colour-masks',
        'photos-as-masks',
        'palette-differs',
        'mask-size-differs',
        'mask-too-large-for-pillow',
        'head-too-small',
        'class-order',
        'boxes-invalid',
        'box-convention',
        'boxes-misplaced',
        'image-size-differs',
        'instance-masks-unusable',
        'too-many-objects',
    ),
    RestsOn.READER: (*_OF_MASK_VALUES, 'labels-blended', 'labels-padded'),
    RestsOn.HEAD: _OF_HEADS,
}

REGISTRY = Registry(CHECKS, PRECEDENCE, ASSUMPTIONS)
RULES = REGISTRY.rules
