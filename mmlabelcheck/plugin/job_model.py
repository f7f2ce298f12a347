"""What the hook may do with the model of a running job."""

from __future__ import annotations

from enum import Enum, auto
from typing import TYPE_CHECKING, Any, NamedTuple

from mmlabelcheck.hosts.openmmlab.code.classes import overrides
from mmlabelcheck.observe import child

if TYPE_CHECKING:
    from mmengine.runner import Runner

_SHARDING = ('FullySharded', 'FSDP', 'DeepSpeed', 'Colossal')


class Use(Enum):
    """Where a few steps of the model can run."""

    IN_A_CHILD = auto()  # on a copy, so any step is safe
    IN_THE_JOB = auto()  # a child cannot use a GPU, so only predictions
    NOWHERE = auto()


class JobModel(NamedTuple):
    """The model without its wrapper."""

    module: Any = None
    use: Use = Use.NOWHERE
    why_not: str = ''


def job_model(runner: Runner) -> JobModel:
    if why := why_untouchable(runner):
        return JobModel(why_not=why)
    module = unwrapped(runner.model)
    kinds = {type(part) for part in module.modules()}
    if child.CAN_FORK and all(p.device.type == 'cpu' for p in module.parameters()):
        return JobModel(module, Use.IN_A_CHILD)
    methods = ('forward', 'predict', 'val_step', 'predict_by_feat', 'extract_feat', 'train')
    if own := sorted(kind.__name__ for kind in kinds if overrides(kind, *methods)):
        return JobModel(why_not=f'{own[0]} is your own code, and may keep state')
    return JobModel(module, Use.IN_THE_JOB)


def why_untouchable(runner: Runner) -> str:
    """Empty for a model that may be run or watched."""
    if not hasattr(runner.model, 'modules'):
        return 'it is not built yet'
    names = ' '.join({type(part).__name__ for part in runner.model.modules()})
    if any(word in names for word in _SHARDING):
        return 'it is sharded over the ranks'
    return 'it is compiled' if runner.cfg.get('compile') or 'OptimizedModule' in names else ''


def unwrapped(model: Any) -> Any:
    from mmengine.model import is_model_wrapper

    return model.module if is_model_wrapper(model) else model
