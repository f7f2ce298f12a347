"""The classes that are trained, against those that are scored."""

from __future__ import annotations

from collections import Counter

from mmlabelcheck.core.outcome import Evidence
from mmlabelcheck.core.report import INFO, WARNING, Tally
from mmlabelcheck.core.words import agreeing, alternatives, plural
from mmlabelcheck.labels.tally import tallies
from mmlabelcheck.rules.doubts import is_sampled
from mmlabelcheck.rules.judging import Results, check
from mmlabelcheck.rules.rule import Rule, Stock, places_of

CLASS_NOT_SCORED = Rule(
    'class-not-scored',
    """A class is trained, but the validation does not score it.
    Either the metric ignores it, or val has no example of it. The mean score then says nothing
    about that class. A class that is too rare to be expected in val is only a remark.""",
    example="No val image has a 'fox', although a third of the training images do.",
    repair='Split the data so that val has each class.',
    assumes=Stock.PIPELINE | Stock.LOSS_AND_METRIC,
)
_BEYOND_CHANCE = 3  # So many val images would show the class, if val were like train.


@check('whether each class is scored', emits=[CLASS_NOT_SCORED], reads=['labels'], observes=True)
def check_scored_classes(evidence: Evidence) -> Results:
    counts = tallies(evidence)
    train, val = counts.get('train'), counts.get('val')
    if not train or not val or list(train.classes) != list(val.classes):
        return
    yield from _find_ignored(evidence, train)
    outcomes = [one for one in evidence.outcomes if one.source.split == 'val']
    is_partial = any(one.source.listing and one.source.listing.partial for one in outcomes)
    # Labels that are out of range may be the missing class, and have a finding of their own.
    is_unclear = val.unit == 'pixels' and bool(val.dropped)
    if is_partial or is_unclear or is_sampled(outcomes) or not any(val.counts):
        return
    size = (val.images_stored - val.images_dropped) / max(1, train.images_stored)
    absent = Counter(
        {name: images for name, images, n in zip(train.classes, train.images, val.counts) if not n}
    )
    ignored = [one.ignore.value for one in evidence.setup.evaluators if one.ignore]
    unscored = [name for label, name in enumerate(train.classes) if label in ignored]
    names = [name for name, images in absent.most_common() if images and name not in unscored]
    expected = [name for name in names if absent[name] * size >= _BEYOND_CHANCE]
    if names := expected or names:
        sources = [one.source for one in outcomes]
        yield CLASS_NOT_SCORED.found(
            WARNING if expected else INFO,
            f'val has no example of {alternatives(names, 5)}, so the scores say nothing about '
            f'{agreeing(len(names), "it", "them")}',
            sources,
            config=places_of(sources),
            count=len(names),
            notes=[f'{names[0]!r} is in {plural(absent[names[0]], "training image")}.'],
        )


def _find_ignored(evidence: Evidence, train: Tally) -> Results:
    setup = evidence.setup
    ignored = [one.ignore for one in setup.evaluators if one.ignore and one.split == 'val']
    label = ignored[0].value if ignored else -1
    is_ignored_by_all = all(setting.value == label for setting in ignored)
    if is_ignored_by_all and label in range(len(train.counts)) and train.counts[label]:
        name = train.classes[label]
        yield CLASS_NOT_SCORED.found(
            WARNING,
            f'{name!r} is trained, but the metric has ignore_index={label}',
            [source for source in setup.masks if source.split == 'val'],
            config=[*ignored, *(one for head in setup.pixel_heads for one in head.ignores[:1])],
            notes=[
                f'So class {label} scores 0 or NaN, and false objects on it cost nothing.',
                'If it means "unlabelled", give the heads the same ignore_index.',
            ],
        )
