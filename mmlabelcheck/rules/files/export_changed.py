"""Labels that were converted from an export which has changed since."""

from __future__ import annotations

from mmlabelcheck.core.outcome import Evidence
from mmlabelcheck.core.record import RECORD_KEY
from mmlabelcheck.core.report import WARNING, Sample
from mmlabelcheck.core.words import listed, plural
from mmlabelcheck.rules.judging import Results, check
from mmlabelcheck.rules.rule import Rule, interleave

EXPORT_CHANGED = Rule(
    'export-changed',
    """The export has changed since `init` converted its labels.
    The config still reads the old labels, so new images and corrections do not train.""",
    example='15 images were added to the export, and 3 labels were corrected.',
    repair='Run `mmlabelcheck update` on the config.',
)


@check('whether the export has changed', emits=[EXPORT_CHANGED])
def check_export(evidence: Evidence) -> Results:
    changes, root = evidence.setup.export_changes, evidence.setup.config
    if not changes or not root:
        return
    kinds = {'changed': changes.changed, 'added': changes.added, 'removed': changes.removed}
    if parts := [f'{plural(len(paths), "file")} {kind}' for kind, paths in kinds.items() if paths]:
        yield EXPORT_CHANGED.found(
            WARNING,
            f'{changes.export} has changed since its labels were converted ({listed(parts)}), so '
            'the old labels train',
            count=sum(map(len, kinds.values())),
            config=[root[RECORD_KEY].here()],
            samples=interleave(
                [Sample(p, kind) for p in paths[:20]] for kind, paths in kinds.items()
            ),
        )
    elif changes.outdated:
        yield EXPORT_CHANGED.found(
            WARNING,
            f'train reads {listed(changes.outdated, 2)} from before the last update, so the new '
            'labels do not train',
            config=[root[RECORD_KEY].here()],
            notes=[
                'Train the config that `init` wrote. If `fix` wrote this one, run `fix` on that '
                'config again.'
            ],
        )
