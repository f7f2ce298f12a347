"""A running job whose loss is no longer a number."""

from __future__ import annotations

from mmlabelcheck.core.observations import LostLoss, select_observations
from mmlabelcheck.core.outcome import Evidence
from mmlabelcheck.core.report import WARNING, Sample
from mmlabelcheck.rules.judging import Results, check
from mmlabelcheck.rules.rule import Rule

LOSS_NOT_FINITE = Rule(
    'loss-not-finite',
    """The loss of the running job has become NaN or infinite.
    The hook says so once, with the files of that batch and the learning rate. It does not stop the
    job, since mixed precision can recover from such a step.""",
    example='The base has lr=0.02 for 16 images in a step, and the job has 2 images in a step.',
    repair='Scale the learning rate with the batch size; here, lr=0.0025.',
)


@check('the loss of the job', emits=[LOSS_NOT_FINITE], observes=True)
def check_lost_loss(evidence: Evidence) -> Results:
    for lost in select_observations(evidence.observed, LostLoss):
        rate = '' if lost.rate is None else f', at a learning rate of {lost.rate:.3g}'
        yield LOSS_NOT_FINITE.found(
            WARNING,
            f'the loss is {lost.value} in step {lost.step:,}{rate}',
            samples=[
                Sample(path, fault or 'is in that batch') for path, fault in lost.files.items()
            ],
            notes=[_describe_labels(lost), lost.base_rate],
        )


def _describe_labels(lost: LostLoss) -> str:
    if not lost.has_judged_labels:
        return (
            'The labels of that batch were not judged, since we do not know which your model takes.'
        )
    if any(lost.files.values()):
        return 'That batch has faulty labels, which are the likely cause.'
    return 'The labels of that batch are sound, so the learning rate is the likelier cause.'
