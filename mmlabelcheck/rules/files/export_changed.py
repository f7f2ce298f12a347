"""Labels that were made from files which have changed since."""

from __future__ import annotations

from mmlabelcheck.core.observations import select_observations
from mmlabelcheck.core.outcome import Evidence
from mmlabelcheck.core.record import RECORD_KEY, EmptiedImages
from mmlabelcheck.core.report import WARNING, Sample
from mmlabelcheck.core.words import agreeing, listed, plural
from mmlabelcheck.rules.judging import Results, check
from mmlabelcheck.rules.listing import limit
from mmlabelcheck.rules.rule import Rule, interleave

EXPORT_CHANGED = Rule(
    'export-changed',
    """The files from which the labels were converted have changed since.
    That is the export of `init`, or the source of `convert` or `fix --convert`. The config still
    reads the old labels, so new images and corrections do not train.""",
    example='15 images were added to the export, and 3 labels were corrected.',
    repair='Run `mmlabelcheck update` on the config, or convert the labels again.',
)
LABELS_LOST = Rule(
    'labels-lost',
    """An image had labels, and has none in a new delivery.
    Its objects would train as background. Only `update` reports it.""",
    example='The export was made while two images were still open in the labelling tool.',
    repair='Have those images labelled again, unless they really show nothing.',
)
_CONVERT_AGAIN = 'Run the same `fix --convert` or `convert` again, with --force.'


@check('whether the sources of the labels have changed', emits=[EXPORT_CHANGED])
def check_sources(evidence: Evidence) -> Results:
    """A copy is made again only after the update, so the export comes first."""
    root = evidence.setup.config
    for changes in evidence.setup.source_changes:
        settings = [root[RECORD_KEY].here()] if root and root[RECORD_KEY] else []
        kinds = {'changed': changes.changed, 'added': changes.added, 'removed': changes.removed}
        parts = [f'{plural(len(paths), "file")} {kind}' for kind, paths in kinds.items() if paths]
        if changes.is_superseded:
            yield EXPORT_CHANGED.found(
                WARNING,
                f'train reads {changes.copy} from before the last update, so the new labels do '
                'not train',
                config=settings,
                notes=[
                    'Train the config that `init` wrote. If `fix` wrote this one, run `fix` on '
                    'that config again.'
                ],
            )
        elif parts:
            since = (
                f'{changes.copy} was made from it' if changes.copy else 'its labels were converted'
            )
            yield EXPORT_CHANGED.found(
                WARNING,
                f'{changes.source} has changed since {since} ({listed(parts)}), so the old labels '
                'train',
                count=sum(map(len, kinds.values())),
                config=[] if changes.copy else settings,
                samples=interleave(
                    [Sample(p, kind) for p in limit(paths)] for kind, paths in kinds.items()
                ),
                notes=[_CONVERT_AGAIN if changes.copy else None],
            )
        if parts and not changes.copy:
            return


@check('whether a delivery has lost labels', emits=[LABELS_LOST], observes=True)
def check_emptied_images(evidence: Evidence) -> Results:
    for (splits,) in select_observations(evidence.observed, EmptiedImages):
        if splits:
            have = agreeing(len(splits), 'has lost all its', 'have lost all their')
            yield LABELS_LOST.found(
                WARNING,
                f'{plural(len(splits), "image")} {have} labels',
                samples=[Sample(path, f'is in {split}') for path, split in splits.items()],
            )
