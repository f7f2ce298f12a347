"""Watch the first training step, and explain its failure."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any, Callable, ContextManager

from mmlabelcheck.engine.commands import Commands
from mmlabelcheck.hosts.openmmlab.runtime.runner import project_of
from mmlabelcheck.hosts.openmmlab.runtime.sample_labels import labels_of
from mmlabelcheck.model.census import Census
from mmlabelcheck.model.observations import Crash, SeenSample, Stage
from mmlabelcheck.model.outcome import Evidence
from mmlabelcheck.model.report import Report
from mmlabelcheck.observe.crashes import crash_of
from mmlabelcheck.plugin.job_model import unwrapped
from mmlabelcheck.rules.engine import Judgement, judge
from mmlabelcheck.rules.registry import REGISTRY

if TYPE_CHECKING:
    from mmengine.runner import Runner


def watch_next_step(
    runner: Runner,
    on_failure: Callable[[Exception, object], None],
    around: ContextManager[object],
) -> Callable[[], None]:
    """Returns the function that gives the model its own ``train_step`` back."""
    model = runner.model
    step, replaced = model.train_step, vars(model).get('train_step')

    def restore() -> None:
        if vars(model).get('train_step') is train_step:
            del vars(model)['train_step']
            vars(model).update({'train_step': replaced} if replaced else {})

    def train_step(data: object, *arguments: object, **keywords: object) -> object:
        restore()
        try:
            with around:
                return step(data, *arguments, **keywords)
        except Exception as error:
            on_failure(error, data)
            raise

    vars(model)['train_step'] = train_step
    return restore


def explanation(
    runner: Runner, error: Exception, batch: object, silenced: tuple[str, ...]
) -> Report:
    """It has no finding where the failure is the machine's."""
    project = project_of(runner, ['train'])
    root, model = project.root({}), unwrapped(runner.model)
    crash = crash_of(error, Stage.TRAINING, 'train', _samples(batch), root['model'], model, True)
    if not isinstance(crash, Crash):
        return Report()
    evidence = Evidence(replace(project.model_only(), config=root), Census(), observed=(crash,))
    findings = judge(evidence, REGISTRY, silenced, Judgement()).findings
    return Report(findings=tuple(map(Commands(project).spelled_out, findings)))


def _samples(batch: Any) -> list[SeenSample]:
    if not isinstance(batch, dict) or not isinstance(batch.get('data_samples'), list):
        return []
    inputs = batch.get('inputs')
    shapes = (
        [tuple(getattr(one, 'shape', ())) for one in inputs] if isinstance(inputs, list) else []
    )
    labels = map(labels_of, batch['data_samples'])
    return [SeenSample(one.path, one.mask_path, shape) for one, shape in zip(labels, shapes)]
