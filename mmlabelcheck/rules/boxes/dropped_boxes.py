"""Sound boxes that do not train, and the classes that suffer from it."""

from __future__ import annotations

from collections import Counter, defaultdict

import numpy as np

from mmlabelcheck.model.annotations import Outline
from mmlabelcheck.model.box_formats import COCO, COCO_PANOPTIC, Fate
from mmlabelcheck.model.outcome import BoxOutcome, Evidence
from mmlabelcheck.model.report import ERROR, INFO, WARNING, Fix
from mmlabelcheck.model.words import listed, quoted
from mmlabelcheck.model.words import share as percent
from mmlabelcheck.rules.boxes.hits import Hits, file_settings, selected, with_data
from mmlabelcheck.rules.conversions import coco_conversions
from mmlabelcheck.rules.masks.values import ABSENT
from mmlabelcheck.rules.rule import Results, Rule, assign, check, places_of

NO_AREA = Rule(
    'area-not-positive',
    """COCO annotations have an area of 0.
    The dataset drops them whatever their box says. Some exporters write 0 for all.""",
    ('class-lost',),
)
TINY = Rule(
    'boxes-under-one-pixel',
    """COCO boxes are narrower than one pixel, and are dropped.
    A few are normal.""",
    ('class-lost',),
)
POLYGONS = Rule(
    'instance-masks-unusable',
    """with_mask=True meets annotations without a usable segmentation.
    A missing or malformed one stops training, and a point of NaN kills the loader's process.
    Polygons of fewer than three points make the whole instance ignored, box included.""",
    ('class-lost',),
)
SUBSET = Rule(
    'class-subset',
    """The files hold more classes than the config trains.
    That is valid. Their boxes are dropped, and count as background.""",
)
FILTERED = Rule(
    'filter-removes-class',
    """A size filter removes much of a class.
    bbox_min_size and min_size come with base configs for photographs of large objects. It is a
    warning from 15% of a class's boxes, and an error when none is left.""",
    ('class-lost',),
)
CLASS_LOST = Rule(
    'class-lost',
    """The files have boxes of a class, but none of them trains.
    They are all crowds, difficult or dropped. The notes give the reasons. It also fires where train
    or val has no box at all.""",
)
_MUCH = 0.15
_REASONS = {Fate.CROWD: 'marked iscrowd or difficult', Fate.MARKED_IGNORE: 'marked ignore'}


@check
def dropped_by_size(evidence: Evidence) -> Results:
    outcomes = with_data(evidence, (COCO, COCO_PANOPTIC))

    def sound(outcome: BoxOutcome) -> np.ndarray:
        return selected(outcome) & (outcome.data.numbers[:, 2:] >= 1).all(1)

    if hits := Hits.where(outcomes, lambda o: (o.fate == Fate.NO_AREA) & sound(o)):
        share = hits.worst_share
        yield NO_AREA.found(
            ERROR if share >= 0.5 else WARNING if share >= 0.001 else INFO,
            f'{hits.subject} {hits.verb("has", "have")} an area of 0 or less, so the dataset drops '
            f'{hits.verb("it", "them")}',
            **hits.fields(),
            config=file_settings(hits.sources),
            conversions=coco_conversions(
                evidence.setup, [s.annotations.file for s in hits.sources], '--recompute-areas'
            ),
        )

    def tiny(outcome: BoxOutcome) -> np.ndarray:
        dropped = np.isin(outcome.fate, [Fate.NO_AREA, Fate.UNDER_ONE_PIXEL]) & selected(outcome)
        return dropped & ~sound(outcome) & (outcome.data.numbers[:, 2:] > 0).all(1)

    if hits := Hits.where(outcomes, tiny):
        share = hits.worst_share
        yield TINY.found(
            ERROR if share >= 0.5 else WARNING if share >= 0.05 and hits.count > 2 else INFO,
            f'{hits.subject} {hits.verb("is", "are")} under one pixel wide or high, and dropped',
            **hits.fields(),
        )


@check
def instance_masks(evidence: Evidence) -> Results:
    outcomes = [
        o for o in with_data(evidence, [COCO]) if o.source.loads_instance_masks and not o.relabelled
    ]
    words = {
        Outline.ABSENT: 'no segmentation',
        Outline.MALFORMED: 'a segmentation that is no list of polygons, or an RLE of another size',
        Outline.WILD_POINT: 'a polygon point that is no finite number, or is far beyond any image',
        Outline.TOO_SHORT: 'no polygon of three or more points',
        Outline.NO_COUNTS: 'an RLE without counts or size',
        Outline.RLE: 'an RLE, which poly2mask=False cannot use',
    }

    def normalised(outcome: BoxOutcome) -> np.ndarray:
        index, bounds = outcome.data.outline_bounds[:, 0], outcome.data.outline_bounds[:, 1:]
        tiny = (bounds.max(1, initial=0) <= 1.01) & (outcome.corners[index.astype(int), 2] > 4)
        return outcome.trains & (len(tiny) > 0 and tiny.mean() >= 0.9)

    if hits := Hits.where(outcomes, normalised):
        message = f'the polygons of {hits.subject} are normalised to 0..1, so their masks are empty'
        yield POLYGONS.found(ERROR, message, **hits.fields(), config=file_settings(hits.sources))

    def remark(outcome: BoxOutcome, index: int) -> str:
        return words[Outline(outcome.data.outline[index])]

    def fatal(outcome: BoxOutcome) -> np.ndarray:
        loaded = outcome.fate <= Fate.NO_USABLE_MASK
        states = [Outline.ABSENT, Outline.MALFORMED, Outline.WILD_POINT]
        return loaded & np.isin(outcome.data.outline, states)

    crashing = Hits.where(outcomes, fatal)
    if hits := crashing or Hits.where(outcomes, lambda o: o.fate == Fate.NO_USABLE_MASK):
        outcome, indices = hits.parts[0]
        share, flags = (
            hits.worst_share,
            [s.instance_masks.flag for s in hits.sources if s.instance_masks],
        )
        effect = 'so loading fails' if crashing else 'so the whole instance is ignored'
        yield POLYGONS.found(
            ERROR if crashing or share >= 0.5 else WARNING if share >= 0.001 else INFO,
            f'with_mask is True, but {hits.subject} {hits.verb("has", "have")} '
            f'{remark(outcome, indices[0])}, {effect}',
            **hits.fields(remark),
            config=[*flags, *file_settings(hits.sources)],
            notes=['A model without a mask head needs only with_mask=False.'] * bool(crashing),
        )


@check
def classes_left(evidence: Evidence) -> Results:
    outcomes = [o for o in with_data(evidence) if o.source.split == 'train']
    outcomes = [o for o in outcomes if not o.relabelled and not o.source.classes.broken]
    if not outcomes:
        return
    sources, complete = [o.source for o in outcomes], all(o.data.complete for o in outcomes)
    fates: dict[str, Counter[Fate]] = defaultdict(Counter)
    for outcome in outcomes:
        listed_classes = (outcome.label >= 0) & (outcome.fate != Fate.NO_SUCH_CATEGORY)
        codes = outcome.data.category[listed_classes] * len(Fate) + outcome.fate[listed_classes]
        for code, amount in zip(*(part.tolist() for part in np.unique(codes, return_counts=True))):
            name = outcome.data.categories[code // len(Fate)].name
            fates[name][Fate(code % len(Fate))] += amount
    yield from _filters(outcomes, fates, complete)

    sliced = any(source.filters.indices is not None for source in sources)
    lost = {name: why for name, why in fates.items() if not why[Fate.TRAINS] + why[Fate.STUFF]}
    if lost and not sliced:
        # A class of nothing but crowds is how datasets mark regions to ignore.
        deliberate = len(lost) < len(fates) and all(
            set(why) == {Fate.CROWD} for why in lost.values()
        )
        few = all(sum(why.values()) < 3 for why in lost.values())
        yield CLASS_LOST.found(
            ERROR if complete and not deliberate and not few else WARNING,
            f'no box of {quoted(lost, 5)} trains',
            sources,
            config=file_settings(sources),
            count=len(lost),
            notes=[
                f'{name!r}: ' + listed(f'{n:,} {_REASONS.get(f, f.reason)}' for f, n in why.items())
                for name, why in list(lost.items())[:5]
            ],
        )
    elif (
        complete
        and not any(len(o.fate) for o in outcomes)
        and any(s.pipeline.loads_labels for s in sources)
    ):
        message = 'the training set has no annotations, so the model learns only background'
        yield CLASS_LOST.found(ERROR, message, sources, config=file_settings(sources))
    names = dict.fromkeys(name for outcome in outcomes for name in outcome.label_names)
    if absent := [name for name in names if name not in fates]:
        yield ABSENT.found(INFO, f'no box of {quoted(absent)} was seen', sources, count=len(absent))
    if hits := Hits.where(outcomes, lambda outcome: outcome.fate == Fate.CLASS_NOT_LISTED):
        left_out = {
            o.data.categories[c].name for o, i in hits.parts for c in set(o.data.category[i])
        }
        message = f'{hits.subject} are of unlisted classes: {quoted(sorted(map(str, left_out)))}'
        yield SUBSET.found(INFO, message, hits.sources, count=hits.count)


def _filters(
    outcomes: list[BoxOutcome], fates: dict[str, Counter[Fate]], complete: bool
) -> Results:
    reasons = (Fate.BELOW_MIN_BOX_SIZE, Fate.BELOW_MIN_IMAGE_SIZE)
    removed = {name: sum(why[fate] for fate in reasons) for name, why in fates.items()}
    totals = {name: removed[name] + why[Fate.TRAINS] for name, why in fates.items()}
    hurt = [n for n in fates if removed[n] >= max(_MUCH * totals[n], min(3, totals[n]), 1)]
    if not hurt:
        return
    hits = Hits.where(outcomes, lambda outcome: np.isin(outcome.fate, reasons))
    active = {fate for name in hurt for fate in reasons if fates[name][fate]}
    settings = [s.filters.min_box_size for s in hits.sources if Fate.BELOW_MIN_BOX_SIZE in active]
    settings += [
        s.filters.min_image_size for s in hits.sources if Fate.BELOW_MIN_IMAGE_SIZE in active
    ]
    keys = listed({f'{s.key.rpartition(".")[2]}={s.value}': 0 for s in settings if s})
    gone = any(removed[name] == totals[name] >= 3 for name in hurt)
    yield FILTERED.found(
        ERROR if gone and complete else WARNING,
        f'{keys} removes '
        + listed((f'{percent(removed[name], totals[name])} of {name!r}' for name in hurt), 4),
        **hits.fields(),
        config=settings,
        fixes=[Fix('keep everything that has a size', assign(settings, 1))],
    )


@check
def unlabelled_val(evidence: Evidence) -> Results:
    outcomes = [outcome for outcome in with_data(evidence) if outcome.source.split == 'val']
    if outcomes and all(o.data.complete and not len(o.fate) for o in outcomes):
        sources = [outcome.source for outcome in outcomes]
        message = 'val has no annotations, so there is nothing to score'
        yield CLASS_LOST.found(WARNING, message, sources, config=places_of(sources))
