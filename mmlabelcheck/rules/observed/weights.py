"""Layers that keep their random weights, and classes that a text model cannot see."""

from __future__ import annotations

from mmlabelcheck.core.observations import LostPrompts, UnusedWeights, select_observations
from mmlabelcheck.core.outcome import Evidence
from mmlabelcheck.core.place import named, place_at
from mmlabelcheck.core.report import WARNING, Fix
from mmlabelcheck.core.words import plural, quoted
from mmlabelcheck.rules.boxes.lost_classes import CLASS_LOST
from mmlabelcheck.rules.judging import Results, check
from mmlabelcheck.rules.rule import Rule

WEIGHTS_UNUSED = Rule(
    'weights-unused',
    """No weight of a checkpoint arrives in the model.
    MMEngine only logs the names that do not match, and the model trains from random weights.""",
    example="The backbone's init_cfg names the checkpoint of a whole segmentor.",
    repair="Add prefix='backbone.' to init_cfg, or give the file as load_from.",
)
RANDOM_WEIGHTS_FROZEN = Rule(
    'random-weights-frozen',
    """Layers are frozen, although no pretrained weights are loaded into them.
    They keep their random weights for the whole training.""",
    example='init_cfg was set to None, and frozen_stages=1 is still inherited.',
    repair='Load pretrained weights, or set frozen_stages=-1 and norm_eval=False.',
)
_LOADS_WEIGHTS = ('pretrained', 'teacher_ckpt', 'load_from', 'resume')


@check('whether the weights are loaded', emits=[WEIGHTS_UNUSED], observes=True)
def check_unused_weights(evidence: Evidence) -> Results:
    root = evidence.setup.config
    for unused in select_observations(evidence.observed, UnusedWeights):
        assert root is not None
        parent, _, name = unused.key.rpartition('.')
        config, fixes = [place_at(root, unused.key).here()], []
        advice = "A whole model's checkpoint belongs in load_from, and a backbone's in init_cfg."
        if unused.prefix and name == 'checkpoint':
            prefix = place_at(root, parent).setting('prefix')
            config.append(prefix)
            title = f'take the weights whose names start with {unused.prefix!r}'
            fixes = [Fix(title, prefix.to(unused.prefix), needs_model=True)]
        yield WEIGHTS_UNUSED.found(
            WARNING,
            f'none of the weights in {unused.path} is loaded, because their names or shapes do not '
            'match',
            config=config,
            notes=[f'It has names such as {quoted(unused.names, 2)}.', advice],
            fixes=fixes,
        )


@check('whether frozen layers have weights', emits=[RANDOM_WEIGHTS_FROZEN])
def check_frozen_layers(evidence: Evidence) -> Results:
    root = evidence.setup.config
    if root is None or not evidence.setup.trains or any(map(root.get, _LOADS_WEIGHTS)):
        return
    parts = list(root['model'].walk())
    if any(part.type_name == 'Pretrained' or any(map(part.get, _LOADS_WEIGHTS)) for part in parts):
        return
    for part in (part for part in parts if part.key in evidence.setup.stock_backbones):
        stages = part.get('frozen_stages')
        if type(stages) is not int or stages < 0:
            continue
        frozen, statistics = part.setting('frozen_stages'), part.setting('norm_eval')
        patch = {**frozen.to(-1), **(statistics.to(False) if statistics.value else {})}
        yield RANDOM_WEIGHTS_FROZEN.found(
            WARNING,
            f'frozen_stages={stages} freezes layers of {named(part)} that have only random weights',
            config=[frozen, statistics if statistics.value else None, part.setting('init_cfg')],
            notes=['Neither init_cfg nor load_from names pretrained weights.'],
            fixes=[Fix('train all layers', patch, doubt='you may mean to load pretrained weights')],
        )


@check('whether each class gets a token', emits=[CLASS_LOST], observes=True)
def check_prompts(evidence: Evidence) -> Results:
    sources = evidence.setup.boxes
    for lost in select_observations(evidence.observed, LostPrompts):
        yield CLASS_LOST.found(
            WARNING,
            f'the text model reads {lost.limit} tokens, so the names of '
            f'{plural(len(lost.names), "class")} are cut off, and cannot be predicted',
            sources,
            config=[source.classes.setting for source in sources],
            count=len(lost.names),
            notes=[
                f'The prompt has {lost.tokens:,} tokens. It loses {quoted(lost.names, 4)}.',
                'Use shorter names, or set chunked_size in model.test_cfg for the evaluation.',
            ],
        )
