"""Objects that a detector cannot return, or cannot learn."""

from __future__ import annotations

from typing import Sequence

import numpy as np

from mmlabelcheck.core.observations import AnchorMatches, select_observations
from mmlabelcheck.core.outcome import BoxOutcome, Evidence
from mmlabelcheck.core.place import Place, place_at
from mmlabelcheck.core.report import INFO, WARNING, Finding, Sample
from mmlabelcheck.core.setting import Setting
from mmlabelcheck.core.words import agreeing, plural, share
from mmlabelcheck.rules.boxes.hits import distinct, select_annotated
from mmlabelcheck.rules.judging import Results, check
from mmlabelcheck.rules.rule import Rule, Stock
from mmlabelcheck.rules.symptoms import has_no_other_cause

TOO_MANY_OBJECTS = Rule(
    'too-many-objects',
    """Images have more objects than the model can return.
    max_per_img and num_queries limit the detections of one image, and so the recall. It is a
    warning once 5% of the objects are beyond the limit.""",
    example='Images have 400 cells, and max_per_img=100.',
    repair='Raise max_per_img or num_queries, or cut the images into tiles.',
    hides_if={'best-score-low': has_no_other_cause},
    assumes=Stock.PIPELINE,
)
OBJECTS_WITHOUT_ANCHOR = Rule(
    'objects-without-anchor',
    """Half or more of the objects match no anchor.
    The real assigner was given the real anchors, and the boxes of a few training samples. An object
    without a positive anchor trains as background. Use smaller anchors, or a larger input.""",
    example='The objects are 6 pixels wide, and the smallest anchor has 32.',
    repair='Lower the scales of the anchor generator, or train on larger images.',
)
_WARNING_FROM = 0.05
_FEWEST_BOXES = 6


def _limits(model: Place) -> list[Setting]:
    """The proposals of a first stage are not the detections."""
    places = [node for node in model['test_cfg'].walk() if not node.key.endswith('.rpn')]
    places += [node for node in model.walk() if 'num_queries' in node.value]
    names = ('max_per_img', 'max_per_image', 'num_queries')
    settings = [place.setting(name) for place in places for name in names if place[name]]
    return [one for one in settings if type(one.value) is int and one.value > 0]


@check('whether the model can return every object', emits=[TOO_MANY_OBJECTS], reads=['labels'])
def check_crowded_images(evidence: Evidence) -> Results:
    root = evidence.setup.config
    limits = _limits(root['model']) if root else []
    findings = []
    for limit in limits:
        outcomes = [o for o in select_annotated(evidence) if not o.reshaped]
        if limit.name != 'num_queries':  # only that one limits training too
            outcomes = [outcome for outcome in outcomes if outcome.source.split != 'train']
        findings.append(_report_crowded(limit, distinct(outcomes)))
    if found := [finding for finding in findings if finding]:
        yield max(found, key=lambda finding: (finding.severity == WARNING, finding.count))


def _report_crowded(limit: Setting, outcomes: Sequence[BoxOutcome]) -> Finding | None:
    counts = {o: np.bincount(o.data.image[o.trains], minlength=1) for o in outcomes}
    crowded = {
        o.image_paths[i]: int(own[i])
        for o, own in counts.items()
        for i in np.flatnonzero(own > limit.value).tolist()
    }
    if not crowded:
        return None
    total = sum(int(own.sum()) for own in counts.values())
    lost = sum(count - limit.value for count in crowded.values())
    worst = sorted(crowded, key=crowded.__getitem__, reverse=True)
    return TOO_MANY_OBJECTS.found(
        WARNING if lost >= _WARNING_FROM * total else INFO,
        f'{plural(len(crowded), "image")} {agreeing(len(crowded), "has", "have up to")} '
        f'{crowded[worst[0]]:,} objects, but {limit.name} is {limit.value}, so '
        f'{share(lost, total)} of the objects cannot be found',
        [outcome.source for outcome, own in counts.items() if own.max() > limit.value],
        config=[limit],
        count=len(crowded),
        samples=[Sample(path, f'has {crowded[path]:,} objects') for path in worst],
        notes=[
            f"Raise {limit.name}. CocoMetric's mAP counts at most 100 detections of each class "
            'in an image.'
        ],
    )


@check('whether the objects match anchors', emits=[OBJECTS_WITHOUT_ANCHOR], observes=True)
def check_unmatched_objects(evidence: Evidence) -> Results:
    root = evidence.setup.config
    for matches in select_observations(evidence.observed, AnchorMatches):
        sides = matches.unmatched_sides
        if root is None or len(sides) < max(_FEWEST_BOXES, matches.boxes / 2):
            continue
        generator, assigner = place_at(root, matches.generator), place_at(root, matches.assigner)
        yield OBJECTS_WITHOUT_ANCHOR.found(
            WARNING,
            f'{len(sides)} of {plural(matches.boxes, "box")} of some training samples match no '
            'anchor, so they train as background',
            [source for source in evidence.setup.boxes if source.split == 'train'],
            config=[generator.here(), assigner.setting('min_pos_iou', 0)],
            count=len(sides),
            samples=[Sample(path, 'has such a box') for path in matches.paths],
            notes=[
                f'In the network they are about {np.median(sides):.0f} pixels wide, and the '
                f'smallest anchor is {matches.smallest_anchor:.0f}. Change the scales or ratios of '
                'the anchors, or the size in Resize.'
            ],
        )
