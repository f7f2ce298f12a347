"""The changes of a config that an experiment tries, the likeliest first."""

from __future__ import annotations

import re
from typing import Any, Iterable, Iterator

from mmlabelcheck.core.keys import is_within, lookup
from mmlabelcheck.core.misfits import Cure
from mmlabelcheck.core.observations import Crash, Stage
from mmlabelcheck.core.place import place_at
from mmlabelcheck.core.setting import UNSET, Patch
from mmlabelcheck.hosts.openmmlab.code.classes import default_of
from mmlabelcheck.hosts.openmmlab.config.loading import make_tree
from mmlabelcheck.hosts.openmmlab.config.meant import (
    IMAGE_SIZES,
    list_example_configs,
    list_held_values,
    list_usual_values,
)
from mmlabelcheck.hosts.openmmlab.config.node import Node
from mmlabelcheck.hosts.openmmlab.config.slips import list_slips
from mmlabelcheck.hosts.openmmlab.config.step_changes import list_step_changes

# The parts of a config that a trial runs.
_SECTIONS = (
    'model',
    'optim_wrapper',
    'param_scheduler',
    'custom_hooks',
    'default_hooks',
    'train_cfg',
)
# These say which data there is, and the checks of the files have judged them.
_DATA_KEYS = {'data_root', 'ann_file', 'data_prefix', 'metainfo', 'img_suffix', 'seg_map_suffix'}
_NEVER_CHANGED = {*_DATA_KEYS, '_scope_', 'init_cfg', 'pretrained', 'num_workers', 'backend_args'}
_REGISTRIES = (
    'MODELS',
    'TRANSFORMS',
    'TASK_UTILS',
    'METRICS',
    'HOOKS',
    'DATA_SAMPLERS',
    'OPTIMIZERS',
    'OPTIM_WRAPPERS',
    'PARAM_SCHEDULERS',
)
# These say what the user wants done. Without them a trial passes, because it does less.
_WISHES = re.compile(r'draw|metric|iou_metrics|with_(mask|bbox|seg|label)|mode|prob')
_MOST_SLIPS = 12
_MOST_ARGUMENTS = 40
_MOST_VALUES = 2  # of those that shipped configs give to one argument


def _split_words(text: str) -> set[str]:
    return {word.lower() for word in re.findall(r'[A-Z]?[a-z]{3,}|\d+', text)}


def _rate(crash: Crash, key: str, value: object) -> float:
    """How much the error, and the code that was running, speak of this key and its value."""
    name = next(part for part in reversed(key.split('.')) if not part.isdigit())
    words, said = _split_words(name), _split_words(crash.error)
    rating = 4.0 * (name in crash.error) + 2 * (name in crash.code)
    rating += len(words & said) + 0.5 * len(words & _split_words(crash.code))
    rating += 2 * bool(_split_words(repr(value)) & said)
    if key in crash.suspects:
        rating += 2 + 2 / (1 + crash.suspects.index(key))
    return rating + sum(is_within(key, part) for part in crash.keys)


def _list_sections(crash: Crash) -> list[str]:
    """Return the parts of the config that may have caused this crash."""
    of_the_data = [f'{crash.split}_dataloader', f'{crash.split}_evaluator']
    if crash.needs_model:
        return [*_SECTIONS, *of_the_data]
    return ['model.data_preprocessor', 'data_preprocessor', *of_the_data]


def _sort(crash: Crash, root: Node, cures: Iterable[Cure]) -> list[Cure]:
    def rate(cure: Cure) -> float:
        return max(_rate(crash, key, lookup(root.value, key)) for key in cure.patch)

    sections = _list_sections(crash)
    within = [c for c in cures if any(is_within(next(iter(c.patch)), one) for one in sections)]
    return sorted({repr(cure.patch): cure for cure in within}.values(), key=rate, reverse=True)


def list_likely_slips(crash: Crash, root: Node) -> list[Cure]:
    words = re.findall(r'\w+', f'{crash.error} {crash.code}')
    return _sort(crash, root, list_slips(root, words))[:_MOST_SLIPS]


def list_other_steps(crash: Crash, root: Node) -> list[Cure]:
    if crash.stage in (Stage.DATASET, Stage.SAMPLER, Stage.MODEL, Stage.SETUP, Stage.UPDATE):
        return []
    pipelines = [node['pipeline'] for node in root[f'{crash.split}_dataloader'].walk()]
    return [cure for one in pipelines for cure in list_step_changes(root, one, crash.keys)]


def list_agreeing_sizes(crash: Crash, root: Node) -> list[Cure]:
    """Each gives a part that was running the size of the images that another part has."""
    running = [place_at(root, key) for key in reversed(crash.keys)]
    places = [node[name] for node in running for name in IMAGE_SIZES]
    places = [one for one in places if one or re.search(rf'\b{one.name}\b', crash.error)]
    return [Cure({one.key: size}) for one in places for size in list_held_values(root, one)]


def list_overrides(crash: Crash, root: Node) -> list[Cure]:
    """Each takes back one of the user's changes. Most configs inherit from one that works."""
    names = {section.partition('.')[0] for section in _list_sections(crash)}
    *bases, nearest = list_example_configs(root)
    cures = [c for one in bases for n in sorted(names & {*one}) for c in _compare(root[n], one[n])]
    if 'model' in nearest:  # A config that is a copy has changed that one.
        cures += _compare(root['model'], nearest['model'])
    return _sort(crash, root, cures)


def _compare(node: Node, old: Any) -> Iterator[Cure]:
    new = node.value
    if new == old or node.name in _NEVER_CHANGED:
        return
    if isinstance(new, dict) and isinstance(old, dict):
        # A dataset of another class still has the pipeline that it inherits.
        if new.get('type') == old.get('type') or node.name == 'dataset':
            for name in (name for name in {**new, **old} if name != 'type'):
                yield from _compare(node[name], old.get(name, UNSET))
            return
    elif _is_list_of_parts(new) and _is_list_of_parts(old):
        # Steps may have been added or removed, so each is compared with the first of its type.
        for at, part in enumerate(new):
            twins = [one for one in old if one.get('type') == part.get('type')]
            if twins and part not in twins:
                yield from _compare(
                    node[at], old[at] if len(twins) == len(old) == len(new) else twins[0]
                )
    if node.name != 'dataset':
        replaces_a_part = any("'type':" in repr(one) for one in (new, old))
        is_a_value = not replaces_a_part or node.name.endswith('_cfg')
        yield Cure({node.key: old}, keeps_meaning=is_a_value and not _WISHES.fullmatch(node.name))


def _is_list_of_parts(value: object) -> bool:
    return isinstance(value, (list, tuple)) and all(isinstance(one, dict) for one in value)


def list_arguments(crash: Crash, root: Node) -> list[Cure]:
    """Each gives one argument another value. In a part that was not running, only an odd one."""
    running = _list_suspects(crash, root)
    keys = {node.key for node in running}
    others = [node for node in root['model'].walk() if node.key not in keys and crash.needs_model]
    rated = [
        pair
        for node in (*running, *others)
        for pair in _vary_arguments(crash, root, node, is_running=node.key in keys)
    ]
    rated.sort(key=lambda pair: pair[0], reverse=True)
    return [cure for _, cure in rated[:_MOST_ARGUMENTS]]


def _vary_arguments(
    crash: Crash, root: Node, node: Node, is_running: bool
) -> Iterator[tuple[float, Cure]]:
    """Each change comes with its rating."""
    cls, usual = _find_class(node), list_usual_values(node)
    numbers = [int(text) for text in re.findall(r'(?<![\w.])\d{1,5}(?!\w|\.\d)', crash.error)]
    said = [w for w in re.findall(r'\w+', crash.error) if default_of(cls, w, UNSET) is not UNSET]
    for name in dict.fromkeys([*node.value, *usual, *said]):
        now, shipped = node.get(name, default_of(cls, name)), usual.get(name, [])
        if name in ('type', *_NEVER_CHANGED) or (_WISHES.fullmatch(name) and now is not None):
            continue
        is_written = name in node.value
        is_odd = is_written and bool(shipped) and now not in shipped and name != 'num_classes'
        if not (is_running or is_odd or name in crash.error):
            continue
        has_default = default_of(cls, name, UNSET) not in (UNSET, now)
        values = list_held_values(root, node[name])
        values += [UNSET] if is_written and has_default else []
        values += _list_sizes(now, numbers) if is_written else []
        if isinstance(now, str) and name in said:  # as in "reduction should be 'none'"
            values += re.findall(r'[\'"](\w+)[\'"]', crash.error)[:_MOST_VALUES]
        values += shipped[:_MOST_VALUES]
        values += [not now] if is_written and isinstance(now, bool) else []
        values += [UNSET] if is_written and not has_default and name != 'num_classes' else []
        rating = _rate(crash, node[name].key, now) + is_written + 2 * is_odd
        for place, value in enumerate(one for one in values if one != now):
            if "'type':" not in repr(now) + repr(value) or name.endswith('_cfg'):
                yield rating - 0.6 * place, Cure({node[name].key: value})


def _list_sizes(value: object, numbers: list[int]) -> list[Any]:
    """An error that names this number often names the right one too."""
    if type(value) is not int or value not in numbers:
        return []
    # It stands late in the text, as in "expected 16 channels, but got 8".
    others = [number for number in dict.fromkeys(reversed(numbers)) if number not in (0, 1, value)]
    return [*others[:4], 2 * value]


def _list_suspects(crash: Crash, root: Node) -> list[Node]:
    """The parts that were running, the settings inside the innermost, and the earlier steps."""
    nodes = [place_at(root, key) for key in crash.keys]
    if nodes and nodes[-1].key != 'model':
        nodes += [inner for inner in nodes[-1].walk() if inner.key != nodes[-1].key]
    if crash.stage in (Stage.PIPELINE, Stage.BATCH):
        nodes += _list_steps(crash, root)
    elif crash.stage is Stage.PREDICTION:
        nodes += root['model']['test_cfg'].walk()
    return [node for node in nodes if isinstance(node.value, dict)]


def _list_steps(crash: Crash, root: Node) -> list[Node]:
    owners = list(root[f'{crash.split}_dataloader'].walk())
    pipelines = [owner['pipeline'] for owner in owners]
    if crash.after_hook:
        hook = place_at(root, crash.after_hook)
        pipelines = [hook[name] for name in hook.value if 'pipeline' in name] or pipelines
    return [step for pipeline in pipelines for step in pipeline.each()]


def list_removals(crash: Crash, root: Node) -> Iterator[Cure]:
    """Each leaves out one step of the pipeline, the failing one first."""
    if crash.stage in (Stage.DATASET, Stage.SAMPLER, Stage.MODEL, Stage.SETUP):
        return
    steps = [s for s in _list_steps(crash, root) if not s.type_name.startswith(('Load', 'Pack'))]
    for step in sorted(steps, key=lambda step: step.key not in crash.keys):
        yield Cure({step.key: UNSET}, keeps_meaning=False)


def _find_class(node: Node) -> Any:
    for registry in _REGISTRIES if node.type_name else ():
        if cls := node.resolve(registry):
            return cls
    return None


def spell_defaults(root: Node, cure: Cure) -> Patch:
    """A value says more than the advice to remove an argument."""
    patch, spelled = cure.patch, dict(cure.patch)
    for key in (key for key, value in patch.items() if value is UNSET and '.' in key):
        parent, _, name = key.rpartition('.')
        owner = place_at(root, parent)
        default = default_of(_find_class(owner), name, UNSET)
        if isinstance(default, (int, float, str, tuple, list, dict)):
            spelled[key] = make_tree(default)
    return spelled
