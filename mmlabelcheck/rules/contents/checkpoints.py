"""The classes of a checkpoint against the config's."""

from __future__ import annotations

from typing import Sequence

from mmlabelcheck.core.heads import CLASS_LAYERS, Head
from mmlabelcheck.core.observations import NotChecked
from mmlabelcheck.core.outcome import Evidence
from mmlabelcheck.core.reading import AS_CHECKPOINT
from mmlabelcheck.core.report import ERROR, WARNING, Finding, Sample, Table
from mmlabelcheck.core.scan_results import DAMAGED, CheckpointFile
from mmlabelcheck.core.setup import CheckpointUse
from mmlabelcheck.core.sources import Source
from mmlabelcheck.core.words import plural, quoted
from mmlabelcheck.labels.names import find_moved, plain_name
from mmlabelcheck.rules.files.unreadable import UNREADABLE_FILES
from mmlabelcheck.rules.judging import FirstCause, Results, check
from mmlabelcheck.rules.rule import Rule

CHECKPOINT_DIFFERS = Rule(
    'checkpoint-differs',
    """A checkpoint was trained with other classes, or with these in another order.
    MMEngine loads it without an error: it skips a layer of another size, and never compares the
    names. That is an error for testing and for resuming. Fine-tuning on other classes is valid; on
    the same classes in another order it is a warning, since the head has to unlearn them.""",
    example="A checkpoint of ('cat', 'dog') is tested with classes=('dog', 'cat').",
    repair='Use the classes and the labels that it was trained with.',
)


@check("the checkpoint's classes", emits=[CHECKPOINT_DIFFERS, UNREADABLE_FILES])
def check_checkpoint_classes(evidence: Evidence) -> Results:
    setup, use = evidence.setup, evidence.setup.checkpoint
    heads = [head for head in setup.heads if head.target != 'prompts']
    if use is None or not heads:
        return
    file = evidence.scanned.of(AS_CHECKPOINT).get(use.path)
    if file is None and use.purpose == 'fine-tuning':
        return  # published weights, which hardly have the user's classes in another order
    if file and file.error and file.error.text == DAMAGED and use.purpose != 'fine-tuning':
        yield UNREADABLE_FILES.found(
            ERROR, f'{use.path} is cut short or damaged', config=[use.setting]
        )
        return
    if file is None or file.error:
        why = f'it cannot be read: {file.error}' if file else 'a URL is not fetched'
        yield NotChecked(f'the classes of {use.path}, since {why}')
        return
    evaluated = [source for source in setup.sources if source.split != 'train']
    sources = evaluated if use.purpose == 'testing' and evaluated else setup.sources
    named = [
        s for s in sources if s.classes.names and not (s.classes.broken or s.classes.may_differ)
    ]
    if not file.classes:
        yield NotChecked(f'the class names of {use.path}, since it records none')
    yield FirstCause(
        [
            _other_order(use, file, named),
            _other_size(use, file, heads) if use.purpose != 'fine-tuning' else None,
            _other_names(use, file, named) if use.purpose != 'fine-tuning' else None,
        ]
    )


def _plain(names: Sequence[str] | None) -> list[str]:
    return [plain_name(str(name)) for name in names or ()]


def _other_order(use: CheckpointUse, file: CheckpointFile, named: list[Source]) -> Finding | None:
    theirs, stored = _plain(file.classes), dict(enumerate(file.classes or ()))
    for source in named:
        ours, names = _plain(source.classes.names), source.classes.names or ()
        moved = find_moved(names, stored)
        if not moved or (use.purpose == 'fine-tuning' and sorted(ours) != sorted(theirs)):
            continue
        alike = [one for one in named if one.classes.names == names]
        rows = [(str(at), repr(stored.get(at, '')), repr(names[at])) for at in moved[:10]]
        effects = {
            'testing': 'so their predictions are scored as other classes',
            'resuming': 'so training would go on with their meanings exchanged',
            'fine-tuning': 'so its head first has to unlearn them',
        }
        return CHECKPOINT_DIFFERS.found(
            WARNING if use.purpose == 'fine-tuning' else ERROR,
            f'{use.path} has {plural(len(moved), "class")} in another order than the config, '
            f'{effects[use.purpose]}',
            alike,
            config=[use.setting, *(one.classes.setting for one in alike)],
            count=len(moved),
            samples=[Sample(use.path, f'was trained on {quoted(file.classes or ())}')],
            table=Table(('label', 'in the checkpoint', 'in the config'), rows),
            notes=['Reordering the names is a repair only if the labels have that order too.'],
        )
    return None


def _trained_count(file: CheckpointFile, head: Head) -> int | None:
    """The checkpoint's number of classes for this head, if that is not the head's."""
    outputs = (head.channels and head.channels.value) or head.size.value
    prefix = head.key.partition('.')[2]
    for layer, size in file.outputs.items():
        owner, _, name = layer.rpartition('.')
        if owner in (prefix, f'module.{prefix}') and head.target in ('pixels', 'boxes'):
            extras = CLASS_LAYERS[name]
            return None if size - outputs in extras else size - extras[len(extras) // 2]
    # In other layers the outputs are also counted by anchor, so only the names can tell.
    by_names = head.target == 'boxes' and file.classes and len(file.classes) > outputs
    return len(file.classes or ()) if by_names and not head.own_code else None


def _other_size(use: CheckpointUse, file: CheckpointFile, heads: list[Head]) -> Finding | None:
    counts = {head.key: (head, _trained_count(file, head)) for head in heads}.values()
    wrong = [(head, count) for head, count in counts if count is not None]
    if use.purpose == 'testing':  # an auxiliary head predicts nothing
        wrong = [(head, count) for head, count in wrong if 'auxiliary_head' not in head.key]
    if not wrong:
        return None
    head, count = wrong[0]
    return CHECKPOINT_DIFFERS.found(
        ERROR,
        f'{use.path} was trained with {plural(count, "class")}, but {head.size.key} is '
        f'{head.size.value}, so that layer would keep its random weights',
        config=[use.setting, *(head.size for head, _ in wrong)],
        count=len(wrong),
        samples=[
            Sample(use.path, f'was trained on {quoted(file.classes or ()) or "unnamed classes"}')
        ],
        notes=[
            'To fine-tune it, use load_from without resume.' if use.purpose == 'resuming' else None
        ],
    )


def _other_names(use: CheckpointUse, file: CheckpointFile, named: list[Source]) -> Finding | None:
    """With as many classes, they may only have been renamed."""
    theirs = _plain(file.classes)
    strangers = [
        s
        for s in named
        if theirs and _plain(s.classes.names) != theirs[: len(s.classes.names or ())]
    ]
    if not strangers:
        return None
    names = strangers[0].classes.names or ()
    new = [name for name in names if plain_name(str(name)) not in theirs]
    return CHECKPOINT_DIFFERS.found(
        ERROR if len(names) > len(theirs) else WARNING,
        f'{use.path} was not trained on {quoted(new, 5)}',
        strangers,
        config=[use.setting, *(source.classes.setting for source in strangers)],
        count=len(new),
        samples=[Sample(use.path, f'was trained on {quoted(file.classes or ())}')],
        notes=[None if len(names) > len(theirs) else 'If they were only renamed, it is no fault.'],
    )
