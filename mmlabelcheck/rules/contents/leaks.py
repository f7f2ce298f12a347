"""Images of val or test that are nearly images of train."""

from __future__ import annotations

from dataclasses import replace

from mmlabelcheck.core.contents import Leak, LeakSearch
from mmlabelcheck.core.observations import NotChecked, select_observations
from mmlabelcheck.core.outcome import Evidence
from mmlabelcheck.core.report import MOST_FILES, WARNING, Sample
from mmlabelcheck.core.words import agreeing, listed, plural, share
from mmlabelcheck.labels.conversions import cleaned_splits
from mmlabelcheck.rules.files.overlap import exact_overlap
from mmlabelcheck.rules.judging import Results, check
from mmlabelcheck.rules.listing import limit
from mmlabelcheck.rules.rule import Rule

NEAR_DUPLICATES = Rule(
    'near-duplicates',
    """Images of val or test are copies of training images, or their neighbours in a video.
    The scores then measure memory. Copies may have been saved again, resized, mirrored or
    brightened. Where many training images look alike, as with a fixed camera, a pair counts only if
    it is far closer than any of those, or if the names show a video.""",
    example='The frames of one video were split at random.',
    repair='Split by video, or convert val with --without-leaks --config CONFIG.',
)


@check('whether val and test are like train', emits=[NEAR_DUPLICATES], observes=True)
def check_near_duplicates(evidence: Evidence) -> Results:
    exact, parts, leaks, leftover = exact_overlap(evidence), [], [], []
    for search in select_observations(evidence.observed, LeakSearch):
        own = [leak for leak in search.leaks if leak.image not in exact]
        if own:
            among = plural(search.compared, f'{search.split} image')
            if search.compared < sum(
                o.total for o in evidence.outcomes if o.source.split == search.split
            ):
                among += ' that were compared'
            parts.append(f'{len(own):,} of {among} ({share(len(own), search.compared)})')
            leaks += own
            leftover.append(len(search.leaks) < search.compared)
        if search.undecided:
            yield NotChecked(
                f'{plural(search.undecided, f"{search.split} image")} could not be compared with '
                'train, because the training images all look alike'
            )
    if not leaks:
        return
    keys = {leak.source_key for leak in leaks}
    sources = [source for source in evidence.setup.sources if source.key in keys]
    verb = agreeing(
        len(leaks),
        'is almost the same as a training image',
        'are almost the same as training images',
    )
    finding = NEAR_DUPLICATES.found(
        WARNING,
        f'{listed(parts)} {verb}, which inflates the scores',
        sources,
        count=len(leaks),
        notes=['Frames of one video, and photos of one scene, belong in one split.'],
        conversions=cleaned_splits(evidence.setup, sources) if all(leftover) else (),
    )
    yield replace(
        finding, samples=tuple(_sample(leak, evidence) for leak in limit(leaks, MOST_FILES))
    )


def _sample(leak: Leak, evidence: Evidence) -> Sample:
    source = next(source for source in evidence.setup.sources if source.key == leak.source_key)
    storage = source.image_loading.storage
    original = Sample(leak.original, 'in train', image=leak.original, image_storage=storage)
    kind = 'a mirror image of' if leak.mirrored else 'like'
    detail = f'{kind} {leak.original} (similarity {leak.similarity:.2f})'
    return Sample(leak.image, detail, image=leak.image, image_storage=storage, beside=original)
