"""The host's own runner around our model, with the job's hooks and optimiser.

We hand it a few batches ourselves, and call its hooks at the points where a loop would.
"""

from __future__ import annotations

import time
import uuid
from contextlib import ExitStack, contextmanager, suppress
from itertools import repeat
from typing import Any, Iterator, Mapping
from unittest.mock import patch

from mmlabelcheck.core.errors import describe
from mmlabelcheck.core.observations import NotChecked
from mmlabelcheck.core.sources import Split
from mmlabelcheck.hosts.openmmlab.code.classes import accepts, is_stock, lineage
from mmlabelcheck.hosts.openmmlab.config.loading import make_config_dict
from mmlabelcheck.hosts.openmmlab.config.node import Node
from mmlabelcheck.hosts.openmmlab.runtime.environment import require
from mmlabelcheck.probe.batches import Batch
from mmlabelcheck.probe.shortcuts import Shortcuts
from mmlabelcheck.sandbox.network import offline
from mmlabelcheck.sandbox.refusals import RECORD, Offline, explain_by_the_sandbox

# These log or measure, and change nothing that a step does. They are only built.
_ONLY_BUILT = {
    'LoggerHook',
    'IterTimerHook',
    'RuntimeInfoHook',
    'ProfilerHook',
    'NPUProfilerHook',
    'MemoryProfilerHook',
    'EmptyCacheHook',
}
_SECONDS_FOR_THE_EPOCHS = 5


class HookFailed(Exception):
    """A hook has raised the error that is the cause of this one."""

    def __init__(self, node: Node) -> None:
        self.node = node


@contextmanager
def keep_global_instances() -> Iterator[None]:
    """A runner makes its message hub and its visualiser the current ones of the process."""
    kinds = require('mmengine').MessageHub, require('mmengine.visualization').Visualizer
    with ExitStack() as stack:
        for kind in kinds:
            stack.enter_context(patch.dict(kind._instance_dict))
        yield


def _make_runner_class() -> Any:
    class QuietRunner(require('mmengine.runner').Runner):  # type: ignore[misc]
        """It changes no setting of the process, writes no log, and stays on the CPU."""

        def setup_env(self, env_cfg: object) -> None:
            self._timestamp, self._rank, self._world_size = 'rehearsal', 0, 1

        def set_randomness(self, *arguments: object, **keywords: object) -> None:
            self._seed, self._deterministic = 0, False

        def build_logger(self, *arguments: object, **keywords: object) -> Any:
            return require('mmengine.logging').MMLogger.get_current_instance()

        def wrap_model(self, model_wrapper_cfg: object, model: object) -> object:
            return model

        def _skip(self, *arguments: object, **keywords: object) -> None:
            return None

        _log_env = dump_config = register_hooks = save_checkpoint = _skip

    return QuietRunner


class MiniJob:
    """``folder`` is its work_dir, and ``datasets`` are those of the splits in use."""

    def __init__(
        self,
        root: Node,
        model: Any,
        datasets: Mapping[Split, Any],
        folder: str,
        confirms_failures: bool,
        draws: bool = True,
    ) -> None:
        self.root, self.folder = root, folder
        self.shortcuts = Shortcuts(model, confirms_failures)
        self.trains = 'train' in datasets and bool(root['optim_wrapper'] and root['train_cfg'])
        self.left_out: list[NotChecked] = []  # the user's hooks that cannot run here
        self._hooks: list[tuple[Node, Any]] = []
        parts: dict[str, Any] = {}
        for split, dataset in datasets.items():
            if split != 'train' or self.trains:
                parts.update(self._configure_split(split, dataset))
        self.runner = _make_runner_class()(
            model,
            folder,
            visualizer=self._configure_visualiser() if draws else None,
            default_scope=None,
            experiment_name=uuid.uuid4().hex,
            **parts,
        )
        self.runner.cfg = make_config_dict({**root.value, 'work_dir': folder})
        set_progress(self.runner.message_hub)

    def _configure_split(self, split: Split, dataset: Any) -> dict[str, Any]:
        size = self.root[f'{split}_dataloader'].get('batch_size') or 1
        parts = {
            f'{split}_dataloader': require('torch.utils.data').DataLoader(dataset, size),
            f'{split}_cfg': make_config_dict(self.root.get(f'{split}_cfg') or {}),
        }
        if split != 'train':  # The metrics are tried apart, on the same predictions.
            return {**parts, f'{split}_evaluator': []}
        wrapper = make_config_dict(self.root['optim_wrapper'].value)
        if self.root['optim_wrapper'].type_name == 'AmpOptimWrapper':  # It needs a GPU.
            wrapper['type'] = 'OptimWrapper'
            for name in ('loss_scale', 'dtype', 'use_fsdp'):
                wrapper.pop(name, None)
        schedulers = make_config_dict({'': self.root.get('param_scheduler')})['']
        return {**parts, 'optim_wrapper': wrapper, 'param_scheduler': schedulers}

    def _configure_visualiser(self) -> Any:
        """Its pictures go into our folder, and to no logging service."""
        node = self.root['visualizer']
        if not node.type_name:
            return None
        local = [dict(type='LocalVisBackend')]
        own = dict(name=uuid.uuid4().hex, vis_backends=local, save_dir=self.folder)
        return make_config_dict({**node.value, **own})

    def start(self) -> None:
        """All that a job does before its first step."""
        runner = self.runner
        defaults = self.root['default_hooks']
        custom = self.root['custom_hooks']
        with patch.object(runner, 'register_hook'):  # The host refuses some shapes of these two.
            runner.register_default_hooks(make_config_dict({'': self.root.get(defaults.key)})[''])
            runner.register_custom_hooks(custom.value if custom else [])
        for hooks in filter(None, (defaults, custom)):
            for name in hooks.value if isinstance(hooks.value, dict) else range(len(hooks.value)):
                self._add_hook(hooks[name])
        if self.trains:
            set_progress(runner.message_hub, runner.train_loop)
            runner.optim_wrapper = runner.build_optim_wrapper(runner.optim_wrapper)
            if runner.param_schedulers is not None:
                runner.param_schedulers = runner.build_param_scheduler(runner.param_schedulers)
            runner.optim_wrapper.initialize_count_status(runner.model, 0, runner.max_iters)
        self.call_hooks('before_run')
        if self.trains:
            self.call_hooks('before_train')
            self.call_hooks('before_train_epoch')
            self._try_schedulers()
            self._try_loop()

    def _try_schedulers(self) -> None:
        """Let each take the first steps of its own phase, and the last that the job reaches."""
        schedulers, loop = self.runner.param_schedulers, self.root['train_cfg']
        for scheduler in schedulers if isinstance(schedulers, list) else ():
            if not is_stock(type(scheduler)) or getattr(scheduler, 'need_val_args', False):
                continue
            length = loop.get('max_epochs' if scheduler.by_epoch else 'max_iters')
            first = max(1, scheduler.begin)
            last = [min(length, scheduler.end - 1)] if isinstance(length, int) else []
            for step in sorted({*range(first, min(scheduler.end, first + 2)), *last}):
                if step >= first:
                    scheduler._global_step = step - 1
                    scheduler.last_step = step - 1 - scheduler.begin
                    scheduler.step()

    def _try_loop(self) -> None:
        """Run one turn of the real loop without its work, to see when it wants to validate."""
        loop = self.runner.train_loop
        if not is_stock(type(loop)):
            return

        def advance(*batch: object) -> None:
            loop._iter, loop._epoch, loop.stop_training = 1, 1, True

        without_work = dict(run_iter=advance, run_epoch=advance, dataloader_iterator=repeat(None))
        with patch.dict(vars(loop), without_work), ExitStack() as stack:
            stack.enter_context(patch.object(self.runner, 'call_hook'))
            if self.root['val_cfg']:
                stack.enter_context(patch.object(type(self.runner), 'val_loop'))
            loop.run()

    def _add_hook(self, node: Node) -> None:
        if not node or node.type_name == 'LabelSanityHook' or hasattr(node.value, 'before_run'):
            return  # A hook that a script has built belongs to its job.
        cls, config = node.resolve('HOOKS'), make_config_dict({'': node.value})['']
        if 'CheckpointHook' in lineage(cls):
            config.pop('out_dir', None)
        if is_stock(cls) and config.get('draw'):  # It draws each sample, and opens no window.
            config.update({name: 1 for name in ('interval',) if accepts(cls, name)})
            config.update({name: None for name in ('show', 'test_out_dir') if name in config})
        before = set(self.runner.hooks)
        with self._watch_hook(node):
            self.runner.register_hook(config)
            if _ONLY_BUILT.isdisjoint(lineage(cls)):
                self._hooks += [(node, hook) for hook in self.runner.hooks if hook not in before]
            self._hooks.sort(key=lambda pair: self.runner.hooks.index(pair[1]))

    def call_hooks(self, point: str, **arguments: object) -> None:
        for node, hook in list(self._hooks):
            with self._watch_hook(node):
                getattr(hook, point)(self.runner, **arguments)

    @contextmanager
    def _watch_hook(self, node: Node) -> Iterator[None]:
        """A hook of the user's may need a GPU, a server or their files, so it is only left out."""
        try:
            with offline():
                yield
        except (Exception, SystemExit, Offline) as error:
            why = explain_by_the_sandbox(error)
            if not why and (not node.type_name or is_stock(node.resolve('HOOKS'))):
                raise HookFailed(node) from error
            why = why or f'it fails outside the job: {describe(error)}'
            self.left_out.append(NotChecked(f'the hook {node.type_name}', why, is_gap=True))
            RECORD.recent = None  # What fails later in this step has another cause.
            self._hooks = [pair for pair in self._hooks if pair[0] is not node]

    def start_evaluation(self, split: Split) -> None:
        if self._hooks:
            getattr(self.runner, f'{split}_loop')  # Building it gives the visualiser the classes.
        self.call_hooks(f'before_{split}')
        self.call_hooks(f'before_{split}_epoch')
        self.runner.model.eval()  # Some layers only now compute what they predict with.

    def update_weights(self, batch: Any) -> None:
        """One real training step, with the backward pass and the optimiser."""
        self.call_hooks('before_train_iter', batch_idx=0, data_batch=batch)
        model, optimiser = self.runner.model, self.runner.optim_wrapper
        outputs = self.shortcuts.run(lambda data: model.train_step(data, optimiser), batch)
        self.call_hooks('after_train_iter', batch_idx=0, data_batch=batch, outputs=outputs)

    def run_to_the_end(self, batch: Batch) -> Node | None:
        """Tell the hooks that time passes. Returns the first one that changes the job for it."""
        loop, hub, changer = self.runner.train_loop, self.runner.message_hub, None
        deadline = time.monotonic() + _SECONDS_FOR_THE_EPOCHS
        for node, hook in [pair for pair in self._hooks if pair[0].key.startswith('custom_hooks')]:
            before = self._describe_state()
            with self._watch_hook(node):
                for epoch in range(1, loop.max_epochs):
                    if time.monotonic() < deadline or epoch == loop.max_epochs - 1:
                        set_progress(hub, loop, epoch, epoch * len(loop.dataloader))
                        hook.before_train_epoch(self.runner)
                # A hook that acts at a certain iteration has that number among its arguments.
                given = [n for n in node.value.values() if type(n) is int and n < loop.max_iters]
                for iteration in sorted({*given, loop.max_iters - 1}):
                    set_progress(hub, loop, loop.max_epochs - 1, iteration)
                    hook.before_train_iter(self.runner, batch_idx=0, data_batch=batch.fresh())
            if self._describe_state() != before:
                changer = changer or node
        return changer

    def _describe_state(self) -> list[object]:
        """The switches of the dataset and of the model."""
        dataset, model = self.runner.train_dataloader.dataset, self.runner.model
        state: list[object] = [id(getattr(dataset, 'pipeline', None))]
        steps = getattr(dataset, 'pipeline', ())
        with suppress(TypeError):
            state += map(id, getattr(steps, 'transforms', steps))
        state += [one.requires_grad for one in model.parameters()]
        state.append(repr(vars(dataset).get('_skip_type_keys')))
        for part in (dataset, *model.modules()):
            state += [v for v in vars(part).values() if isinstance(v, (bool, int, float, str))]
        return state


def set_progress(hub: Any, loop: Any = None, epoch: int = 0, iteration: int = 0) -> None:
    """Tell the message hub how far the run is, since some preprocessors and heads look there."""
    progress = dict(epoch=epoch, iter=iteration, max_epochs=1, max_iters=1000)
    if loop:
        loop._epoch, loop._iter = epoch, iteration
        progress.update(max_epochs=loop.max_epochs, max_iters=loop.max_iters)
    hub.update_info_dict(progress)
