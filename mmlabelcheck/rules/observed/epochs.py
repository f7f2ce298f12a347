"""An epoch that does not end, or has no batch."""

from __future__ import annotations

from dataclasses import replace

from mmlabelcheck.core.observations import BadEpoch, select_observations
from mmlabelcheck.core.outcome import Evidence
from mmlabelcheck.core.place import Place, named
from mmlabelcheck.core.report import ERROR, Finding, Fix
from mmlabelcheck.core.words import plural
from mmlabelcheck.rules.judging import Results, check
from mmlabelcheck.rules.rule import Rule

EPOCH_BROKEN = Rule(
    'epoch-broken',
    """The sampler does not give one pass over the dataset.
    A loop that counts epochs waits for the end of its data loader, so with an endless sampler it
    never validates or saves. A sampler can also hang, or leave no full batch.""",
    example='train_cfg is an EpochBasedTrainLoop, and the sampler is still an InfiniteSampler.',
    repair="Set sampler=dict(type='DefaultSampler').",
)


@check('the samplers', emits=[EPOCH_BROKEN], observes=True)
def check_epochs(evidence: Evidence) -> Results:
    root = evidence.setup.config
    for epoch in select_observations(evidence.observed, BadEpoch):
        assert root is not None
        describe = {'endless': _report_endless, 'hangs': _report_hang, 'empty': _report_empty}
        yield replace(describe[epoch.fault](root, epoch), splits=(epoch.split,))


def _report_endless(root: Place, epoch: BadEpoch) -> Finding:
    sampler, loop = root[f'{epoch.split}_dataloader']['sampler'], root[f'{epoch.split}_cfg']
    is_plain = sampler.type_name == 'InfiniteSampler'
    return EPOCH_BROKEN.found(
        ERROR,
        f'{epoch.split}: the first epoch never ends, because {sampler.type_name} is endless',
        config=[sampler.setting('type'), loop.setting('type' if loop['type'] else 'by_epoch')],
        notes=['This loop counts epochs. An endless sampler is for a loop that counts iterations.'],
        fixes=[Fix('use a sampler that ends', sampler.setting('type').to('DefaultSampler'))]
        if is_plain
        else [],
    )


def _report_hang(root: Place, epoch: BadEpoch) -> Finding:
    sampler = root[f'{epoch.split}_dataloader']['sampler']
    note = 'It runs in a loop, and gives no further sample. Often it draws from an empty group.'
    if sampler.type_name == 'GroupMultiSourceSampler':
        note = (
            'It makes a batch of upright images or of wide ones, and takes a part from each '
            'dataset. So each dataset needs images of both shapes. MultiSourceSampler does not.'
        )
    return EPOCH_BROKEN.found(
        ERROR,
        f'{epoch.split}: {named(sampler)} hangs',
        config=[sampler.setting('type')],
        notes=[note],
    )


def _report_empty(root: Place, epoch: BadEpoch) -> Finding:
    loader = root[f'{epoch.split}_dataloader']
    size = loader.setting('batch_size', 1)
    return EPOCH_BROKEN.found(
        ERROR,
        f'{epoch.split}: an epoch has no batch, because drop_last is set and '
        f'{plural(epoch.samples, "sample")} cannot fill a batch of {size.value} on each rank',
        config=[size, (loader['batch_sampler'] or loader).setting('drop_last')],
        notes=['Choose a smaller batch_size.'],
    )
