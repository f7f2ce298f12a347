"""Types and arguments that their constructors cannot take."""

from __future__ import annotations

from dataclasses import replace

from mmlabelcheck.core.misfits import Misfit
from mmlabelcheck.core.outcome import Evidence
from mmlabelcheck.core.report import ERROR, Fix
from mmlabelcheck.core.sources import SPLITS
from mmlabelcheck.labels.patches import merge_patches
from mmlabelcheck.rules.judging import Results, check
from mmlabelcheck.rules.rule import Rule

_SYMPTOMS = ['dataset-build-failed', 'labels-not-loaded']
UNKNOWN_TYPE = Rule(
    'unknown-type',
    """A type is not registered, and the config shows what was meant.

    It is a misspelling of a registered class, or a variable in quotes. Any other unknown type may
    come from your script, so its part is listed as not checked.""",
    example="dict(type='RandomFilp')",
    repair="Write type='RandomFlip'.",
    blocks_checks=True,
    hides=_SYMPTOMS,
)
UNKNOWN_ARGUMENT = Rule(
    'unknown-argument',
    """A dict has a key that its class does not take.

    The key may be misspelt, have its name from another version, or stand in the wrong dict. A class
    that reads its **kwargs itself is taken to accept any key.""",
    example="dict(type='RandomCrop', crop_sizes=(512, 512))",
    repair='Write crop_size=(512, 512).',
    blocks_checks=True,
    hides=_SYMPTOMS,
)
MISSING_ARGUMENT = Rule(
    'missing-argument',
    """A dict lacks its type, or an argument that its class needs.

    A value for it is taken from the other splits, from your bases or from the shipped configs. So
    you have to confirm it.""",
    example="dict(type='RepeatDataset', dataset=...)",
    repair='Add times=2.',
    blocks_checks=True,
    hides=[*_SYMPTOMS, 'head-without-type'],
)
_RULES = {rule.name: rule for rule in (UNKNOWN_TYPE, UNKNOWN_ARGUMENT, MISSING_ARGUMENT)}


@check('the types and their arguments', emits=list(_RULES.values()))
def check_misfits(evidence: Evidence) -> Results:
    by_problem: dict[str, list[Misfit]] = {}
    for misfit in evidence.setup.misfits:
        by_problem.setdefault(misfit.problem, []).append(misfit)
    for problem, alike in by_problem.items():
        settings = [one for misfit in alike for one in (misfit.setting, misfit.other_type) if one]
        finding = _RULES[alike[0].kind].found(
            ERROR, problem, config=settings, notes=[alike[0].advice]
        )
        guesses = [
            Fix.from_cure(cures[0]._replace(patch=merge_patches(one.patch for one in cures)))
            for cures in zip(*(misfit.cures for misfit in alike))
        ]
        guesses = [replace(guess, reason='') for guess in guesses]  # The headline has said it.
        splits = [split for split in SPLITS if any(s.key.startswith(split) for s in settings)]
        yield replace(finding, splits=tuple(splits), guesses=tuple(guesses))
