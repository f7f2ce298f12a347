"""Changes of a pipeline that may cure it: a step that is missing, doubled or out of order."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Iterator, Sequence

from mmlabelcheck.core.keys import lookup
from mmlabelcheck.core.misfits import Cure
from mmlabelcheck.core.words import listed
from mmlabelcheck.hosts.openmmlab.config import meant
from mmlabelcheck.hosts.openmmlab.config.node import Node

# A pipeline cannot do without these, so it is safe to add them.
_NEEDED = ('LoadImageFromFile', 'LoadAnnotations', 'PackSegInputs', 'PackDetInputs')
_SIZING = ('RandomCrop', 'Resize', 'Pad')


def list_step_changes(root: Node, pipeline: Node, suspects: Sequence[str] = ()) -> Iterator[Cure]:
    """``suspects`` are the keys of the steps that were running."""
    if not _is_list_of_steps(pipeline):
        return
    missing = list(_list_insertions(root, pipeline))
    yield from (cure for cure in missing if cure.why)
    for at, step in reversed(list(enumerate(pipeline.each()))):
        if step.value in pipeline.value[:at]:
            steps, why = (
                pipeline.value[:at] + pipeline.value[at + 1 :],
                'A step stands there twice.',
            )
            yield Cure(
                {pipeline.key: steps}, why=why, summary=f'remove the second {step.type_name}'
            )
    pairs = zip(pipeline.each(), pipeline.each()[1:])
    for first, second in sorted(pairs, key=lambda pair: pair[0].key not in suspects):
        steps, at = list(pipeline.value), int(first.name)
        steps[at : at + 2] = second.value, first.value
        why = f'{second.type_name} has to come before {first.type_name}.'
        yield Cure({pipeline.key: steps}, why=why, summary=f'move {second.type_name} up')
    yield from (cure for cure in missing if not cure.why)


def add_needed_steps(root: Node, pipelines: Sequence[Node]) -> Iterator[Cure]:
    """Yield one change that gives these pipelines all the steps that they cannot do without."""
    patch, names = {}, []
    for pipeline in (one for one in pipelines if _is_list_of_steps(one)):
        while cure := next((one for one in _list_insertions(root, pipeline) if one.why), None):
            had = [step.type_name for step in pipeline.each()]
            pipeline = replace(pipeline, value=cure.patch[pipeline.key])
            names += [step.type_name for step in pipeline.each() if step.type_name not in had]
            patch.update(cure.patch)
    if names := list(dict.fromkeys(names)):
        why = f'The pipeline has no {listed(names, joint="and no")}.'
        yield Cure(patch, why=why, summary=f'add {listed(names)}')


def _is_list_of_steps(pipeline: Node) -> bool:
    return isinstance(pipeline.value, list) and len(pipeline.each()) == len(pipeline.value)


def _list_insertions(root: Node, pipeline: Node) -> Iterator[Cure]:
    """Each step goes where the example has it: behind the last step that both pipelines share."""
    own = [step.type_name for step in pipeline.each()]
    examples = [lookup(tree, pipeline.key) for tree in meant.list_example_configs(root)]
    examples += [lookup(root.value, key) for key in meant.list_twins(pipeline.key)]
    offered = set()
    for example in (one for one in examples if isinstance(one, list)):
        position = 0
        for step in (step for step in example if isinstance(step, dict)):
            name = replace(pipeline, value=step).type_name
            if name in own:
                position = max(position, own.index(name) + 1)
            elif name in (*_NEEDED, *_SIZING) and (name, position) not in offered:
                offered.add((name, position))
                steps = list(pipeline.value)
                steps.insert(len(own) if name.startswith('Pack') else position, _fit(root, step))
                why = f'The pipeline has no {name}.' if name in _NEEDED else ''
                yield Cure({pipeline.key: steps}, why=why, summary=f'add {name}')


def _fit(root: Node, step: dict[str, Any]) -> dict[str, Any]:
    """Give an example's step the size and the labels that this model takes."""
    size = root['model']['data_preprocessor'].get('size')
    if 'crop_size' in step and size:
        return {**step, 'crop_size': size}
    return {name: value for name, value in step.items() if name != 'backend_args'}
