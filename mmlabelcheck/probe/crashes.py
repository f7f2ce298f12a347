"""Turn an error of the real code into data: which parts of the config were running."""

from __future__ import annotations

import errno
import os
import re
import traceback
from dataclasses import replace
from types import FrameType
from typing import Any, Sequence

from mmlabelcheck.core.debugging import bug_text, surviving_a_bug
from mmlabelcheck.core.errors import describe
from mmlabelcheck.core.keys import is_within
from mmlabelcheck.core.likeness import list_alike_classes
from mmlabelcheck.core.observations import Crash, NotChecked, SeenSample, Stage
from mmlabelcheck.core.paths import is_library_file
from mmlabelcheck.core.sources import Split
from mmlabelcheck.hosts.openmmlab.code.classes import STOCK_PACKAGES, name_own_code, overrides
from mmlabelcheck.hosts.openmmlab.code.released import RELEASES
from mmlabelcheck.hosts.openmmlab.config.node import UNREGISTERED, Node, list_names_in
from mmlabelcheck.hosts.openmmlab.runtime.intrusions import MissingOperator
from mmlabelcheck.probe.statements import trace_to_keys
from mmlabelcheck.sandbox.refusals import explain_by_the_sandbox

# The parts of torch, and the libraries under it, that fail for the machine's sake.
_MACHINE_CODE = ('torch.cuda', 'torch.distributed', 'torch._dynamo', 'torch._inductor', 'triton')
_MACHINE_NUMBERS = (errno.EMFILE, errno.ENOMEM, errno.ENOSPC)
# torch's compiled code has only RuntimeError for these, so its own phrases have to tell them.
_FAULT_OF_THE_MACHINE = re.compile(
    r'\b(CUDA|HIP|MUSA|NCCL|cuDNN|cuFFT|cusolver|nvrtc):? (\w+ )?(error|out of memory)'
    r"|\bCU(BLAS|DNN)_STATUS_|NVIDIA driver|DefaultCPUAllocator|can't allocate memory"
    r'|implementation for device|not compiled with|Connection (reset|closed) by peer'
)
# What a trial on the CPU, and without the job's other ranks, cannot offer.
_NEEDS_MORE = re.compile(
    r'(?i)\b(not |please |pip |mim )install|\bcuda\b|\bgpus?\b|process group|\bon (the )?cpu\b'
    r"|not implemented for 'half'"
)
_NOT_REGISTERED = re.compile(r'([\w.]+) is not in the .* registry')
_RUNNING_SECTIONS = ('model', 'optim_wrapper', 'param_scheduler', 'train_cfg', 'visualizer')
_CONSTRUCTORS = ('build_from_cfg', '__init__', 'full_init')
_OUR_FOLDER = os.path.dirname(__file__)


def describe_crash(
    error: BaseException,
    stage: Stage,
    split: Split,
    samples: Sequence[SeenSample] = (),
    within: Node | None = None,
    model: Any = None,
    in_the_job: bool = False,
) -> Crash | NotChecked:
    """``within`` is the part of the config that ran, and ``model`` what was built from it."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    if why := explain_by_the_sandbox(error) or _find_excuse(error, frames, stage, in_the_job):
        return NotChecked.of_stage(stage, split, why)
    own_code = next(filter(None, map(_own_code, reversed(frames))), '')
    crash = Crash(stage, split, describe(error), samples, own_code=own_code)
    crash = replace(crash, certain=in_the_job, in_a_job=in_the_job)
    with surviving_a_bug():  # The crash stands, even if we cannot tell where it comes from.
        crash = _add_places(crash, error, within, model)
    return crash


def _add_places(crash: Crash, error: BaseException, within: Node | None, model: Any) -> Crash:
    calls = [call for call in traceback.walk_tb(error.__traceback__) if not _is_ours(call[0])]
    frames = running = [frame for frame, _ in calls]
    if crash.stage is Stage.DATASET:  # A wrapper's constructor calls methods of a sound dataset.
        running = [frame for frame in frames if frame.f_code.co_name in _CONSTRUCTORS]
    parts = _running_parts(running, within, model) if within else {}
    nodes = [node for node in within.walk() if node.key in parts] if within else []
    return replace(
        crash,
        keys=list(parts),
        part_input=_first_shape(list(parts.values())[-1]) if parts else (),
        channels=_channels(frames[-1]) if frames else None,
        suspects=trace_to_keys(calls, nodes or within.each()) if within else (),
        code='\n'.join(frame.line or '' for frame in traceback.extract_tb(error.__traceback__)),
    )


def _find_excuse(
    error: BaseException, frames: Sequence[FrameType], stage: Stage, in_the_job: bool
) -> str | None:
    """Return why this error says nothing about the job, if it does not. It completes "since"."""
    if isinstance(error, Exception) and all(map(_is_ours, frames)):
        return bug_text(error)
    if is_of_this_machine(error) or (not in_the_job and _needs_the_job(error, frames)):
        return f'it needs more than is here: {describe(error)}'
    unknown = _NOT_REGISTERED.search(str(error))
    if unknown and not in_the_job and not _is_misspelt(unknown[1], frames[-1]):
        return f'{unknown[1]} is not registered. {UNREGISTERED}'
    if stage is Stage.PREDICTION and _is_of_random_weights(frames):
        return f'it needs trained weights: {describe(error)}'
    return None


def _is_misspelt(type_name: str, builder: FrameType) -> bool:
    known = list_names_in(builder.f_locals.get('registry'))
    return bool(list_alike_classes(type_name.rpartition('.')[2], known))


def _is_ours(frame: FrameType) -> bool:
    return frame.f_code.co_filename.startswith(_OUR_FOLDER)


def is_of_this_machine(error: BaseException) -> bool:
    """Decide by the error's type, and by where it was raised."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    if isinstance(error, (ConnectionError, ImportError, MemoryError, MissingOperator)):
        return True
    if isinstance(error, OSError):
        return error.errno in _MACHINE_NUMBERS
    raiser = frames[-1].f_globals.get('__name__') if frames else ''
    if any(
        is_within(str(m), one) for m in (raiser, type(error).__module__) for one in _MACHINE_CODE
    ):
        return True
    return isinstance(error, RuntimeError) and bool(_FAULT_OF_THE_MACHINE.search(str(error)))


def _needs_the_job(error: BaseException, frames: Sequence[FrameType]) -> bool:
    """Code that needs a GPU, the other ranks or a package says so with one of these types."""
    if any(map(_is_focal_loss_on_the_cpu, frames)):
        return True
    text = re.sub(r'\S*[/\\]\S*', '', describe(error))  # a path may hold any word
    return isinstance(error, (AssertionError, RuntimeError)) and bool(_NEEDS_MORE.search(text))


def _is_of_random_weights(frames: Sequence[FrameType]) -> bool:
    """They can give boxes that are inverted, or not finite."""
    if any(frame.f_code.co_name == '_do_paste_mask' for frame in frames):
        return True
    tensors = [value for value in frames[-1].f_locals.values() if hasattr(type(value), 'isfinite')]
    try:
        return any(not tensor.isfinite().all() for tensor in tensors)
    except Exception:  # after an error on a GPU, no tensor can be read
        return False


def _is_focal_loss_on_the_cpu(frame: FrameType) -> bool:
    """That of MMSegmentation 1.2.2 gives its CPU code a target of the wrong shape."""
    place = frame.f_globals.get('__name__'), frame.f_code.co_name
    if place != ('mmseg.models.losses.focal_loss', 'py_sigmoid_focal_loss'):
        return False
    return frame.f_locals['target'].ndim == 1


def _own_code(frame: FrameType) -> str:
    package = str(frame.f_globals.get('__name__')).partition('.')[0]
    file, owner = frame.f_code.co_filename, frame.f_locals.get('self')
    if package in RELEASES and owner is not None:  # it may have been added to a clone
        cls, method = type(owner), frame.f_code.co_name
        return name_own_code(cls, cls.__name__, method) if overrides(cls, method) else ''
    if package in ('torch', *STOCK_PACKAGES) or is_library_file(file):
        return ''
    if package != '__main__' and not os.path.isfile(file):  # a notebook's code has no file
        return ''
    if owner is None:  # a comprehension goes by the function around it
        return '' if frame.f_code.co_name.endswith(('comp>', 'expr>')) else frame.f_code.co_name
    return type(owner).__name__


def _running_parts(frames: Sequence[FrameType], within: Node, model: Any) -> dict[str, FrameType]:
    """The keys of the objects whose methods were running, each with its last call."""
    sections = [within] if within.key else [within[name] for name in _RUNNING_SECTIONS]
    nodes = [node for section in sections for node in section.walk() if node.type_name]
    names = {id(module): name for name, module in model.named_modules()} if model else {}
    parts: dict[str, FrameType] = {}
    for frame in frames:
        owner = frame.f_locals.get('self')
        # A constructor that refuses its arguments has no frame; the registry's has its class.
        cls = frame.f_locals.get('obj_cls') if owner is None else type(owner)
        alike = [node for node in nodes if node.type_name == getattr(cls, '__name__', None)]
        if node := _likeliest(alike, frame, names.get(id(owner)), list(parts)):
            parts[node.key] = frame
    return parts


def _likeliest(
    alike: Sequence[Node], frame: FrameType, module_name: str | None, outer: Sequence[str]
) -> Node | None:
    if len(alike) < 2:
        return next(iter(alike), None)

    def likeness(node: Node) -> tuple[bool, ...]:
        given = frame.f_locals.get('cfg')
        return (
            bool(module_name) and node.key.endswith(f'.{module_name}'),
            isinstance(given, dict) and repr(dict(given)) == repr(node.value),
            *(is_within(node.key, key) for key in reversed(outer)),
        )

    return max(alike, key=likeness)


def _first_shape(frame: FrameType) -> tuple[int, ...]:
    code = frame.f_code
    given: list[Any] = [frame.f_locals.get(name) for name in code.co_varnames[1 : code.co_argcount]]
    given += frame.f_locals.get('args') or ()
    return next((tuple(value.shape) for value in given if hasattr(type(value), 'grad')), ())


def _channels(frame: FrameType) -> tuple[int, int] | None:
    layer, shape = frame.f_locals.get('self'), _first_shape(frame)
    takes = getattr(layer, 'in_channels', None)
    if hasattr(layer, 'kernel_size') and isinstance(takes, int) and len(shape) == 4:
        return (takes, shape[1]) if takes != shape[1] else None
    return None
