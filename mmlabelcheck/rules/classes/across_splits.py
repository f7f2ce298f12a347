"""The class list of training against those of the other splits."""

from __future__ import annotations

from mmlabelcheck.core.outcome import Evidence
from mmlabelcheck.core.report import ERROR, WARNING, Fix
from mmlabelcheck.core.sources import splits_of
from mmlabelcheck.core.words import agreeing, listed, plural, quoted
from mmlabelcheck.labels.patches import names_patch
from mmlabelcheck.rules.judging import Results, check
from mmlabelcheck.rules.rule import Rule

CLASSES_DIFFER = Rule(
    'classes-differ',
    """The class list differs between splits, or between the datasets of one ConcatDataset.
    The model's outputs follow the training list and the scores follow the evaluation list.
    Trackers and text-prompted models may differ on purpose, and are not reported.""",
    example='Train has your metainfo, and val still has the classes of its base.',
    repair='Give every dataset the same metainfo.',
    blocks_checks=True,
)


@check('whether the splits have the same classes', emits=[CLASSES_DIFFER])
def check_class_lists_agree(evidence: Evidence) -> Results:
    setup = evidence.setup
    sources = [s for s in setup.sources if s.classes.names and not s.classes.broken]
    sources = [s for s in sources if not s.classes.may_differ or s.split == 'train']
    trained = [source for source in sources if source.split == 'train']
    if not trained or any(source.classes.may_differ for source in trained):
        return
    lists = {source.classes.names for source in trained}
    others = [s for s in sources if s.split != 'train' and s.classes.names not in lists]
    if not others or len(lists) > 1:  # a mix of datasets has no one list to compare with
        return
    right, wrong = (others, trained) if trained[0].classes.stock_default else (trained, others)
    ours, theirs = trained[0].classes.names or (), others[0].classes.names or ()
    moved = any(a != b and b in ours for a, b in zip(ours, theirs))
    splits = splits_of(others)
    if len(ours) != len(theirs):
        how = f'{agreeing(len(splits), "has", "have")} {plural(len(theirs), "class")}, '
        how += f'but train has {len(ours)}'
    elif moved:
        how = f'{agreeing(len(splits), "lists", "list")} the classes in another order than train'
    else:
        how = f'{agreeing(len(splits), "names", "name")} the classes differently than train'
    # A test split without data may be a leftover of the base config.
    in_use = any(source.split != 'test' or source.listing for source in others)
    harmful = in_use and (moved or len(ours) != len(theirs))
    reference = right[0].classes
    if reference.stock_default and wrong[0].classes.stock_default:
        fixes = []
    else:
        patch = names_patch(setup, wrong, reference.names or ())
        fixes = [Fix(f"use {right[0].split}'s classes everywhere", patch)]
    yield CLASSES_DIFFER.found(
        ERROR if harmful else WARNING,
        f'{listed(splits)} {how}',
        [*trained, *others],
        config=[source.classes.setting for source in (*trained, *others)],
        notes=[f'train: {quoted(ours)}', f'{others[0].split}: {quoted(theirs)}'],
        fixes=fixes,
    )


@check('whether joined datasets have the same classes', emits=[CLASSES_DIFFER])
def check_joined_lists_agree(evidence: Evidence) -> Results:
    """MMSegmentation refuses such datasets. MMDetection joins them, and each counts from 0."""
    setup = evidence.setup
    sources = [s for s in setup.boxes if s.split == 'train' and s.classes.names]
    sources = [
        s for s in sources if not (s.classes.broken or s.classes.may_differ or s.pipeline.custom)
    ]
    if not setup.box_heads or not sources:
        return
    first, ours = sources[0], sources[0].classes.names or ()
    for other in sources[1:]:
        pairs = enumerate(zip(ours, other.classes.names or ()))
        if clashes := [
            (label, a, b) for label, (a, b) in pairs if str(a).lower() != str(b).lower()
        ]:
            label, one, another = clashes[0]
            yield CLASSES_DIFFER.found(
                ERROR if len(clashes) > 1 else WARNING,  # a single name may be a synonym
                f'the joined datasets have different classes, so {one!r} and {another!r} both '
                f'train as the label {label}',
                [first, other],
                config=[first.classes.setting, other.classes.setting],
                notes=[
                    f'{first.key}: {quoted(ours)}',
                    f'{other.key}: {quoted(other.classes.names or ())}',
                    'Give every annotation file, and every dataset, the list of all classes.',
                ],
            )
            return
