"""The loss guard: it checks a loss's arguments, and names the label that would crash it."""

from __future__ import annotations

import linecache
import os
import traceback
from typing import Any, Callable, ContextManager, Iterable

import torch

from mmlabelcheck.core.errors import LabelCheckError
from mmlabelcheck.core.paths import is_library_file
from mmlabelcheck.core.words import label_range, listed, plural, printable
from mmlabelcheck.labels.values import likely_cause
from mmlabelcheck.probe.loss_calls import LossInterceptor

_SHOWN = 6
_LIBRARIES = tuple(
    os.path.join(folder, '')
    for folder in (os.path.dirname(os.path.dirname(__file__)), os.path.dirname(torch.__file__))
)


def guard() -> ContextManager[object]:
    """Inside this context, a loss with invalid labels raises ``LabelCheckError``.

    It covers ``cross_entropy``, ``nll_loss``, ``binary_cross_entropy`` and ``one_hot``, and the
    modules that call them, in the current thread.
    """
    return LossInterceptor(_check_call)


def _check_call(name: str, arguments: dict[str, Any]) -> None:
    _CHECKS[name](name, **arguments)


def _class_targets(
    name: str,
    input: torch.Tensor = None,
    target: torch.Tensor = None,
    weight: torch.Tensor = None,
    ignore_index: int = -100,
    **others: object,
) -> None:
    if not torch.is_tensor(input) or not torch.is_tensor(target) or not input.dim():
        return
    classes = input.shape[min(1, input.dim() - 1)]
    weights = 'none' if weight is None else plural(weight.numel(), 'value')
    facts = (
        f'classes: {classes}, so labels are {label_range(classes)} (the input is {_shape(input)})',
        f'ignore_index: {ignore_index}',
        f'weight: {weights}',
    )
    if weight is not None and weight.numel() != classes:
        cause = 'the class weights were made for another dataset'
        _fail(f'{name}: weight has {weights} for {plural(classes, "class")}', facts, cause)
    if target.is_floating_point():  # probabilities for each class
        return
    wide = target.long()  # against uint8, -100 would be compared as 156
    bad = ((wide < 0) | (wide >= classes)) & (wide != ignore_index)
    if bad.any():
        labels = wide.unique().tolist()
        cause = likely_cause(labels, classes, [ignore_index])
        if classes == 1:
            cause = 'the model has one output; use two, or binary_cross_entropy_with_logits'
        _fail(f'{name}: the target is out of range', (*_offenders(wide, bad), *facts), cause)


def _probabilities(
    name: str, input: torch.Tensor = None, target: torch.Tensor = None, **others: object
) -> None:
    if not torch.is_tensor(input) or not torch.is_tensor(target):
        return
    bad_input, bad_target = (~((values >= 0) & (values <= 1)) for values in (input, target))
    if not bad_input.any() | bad_target.any().to(input.device):
        return
    role, values, bad = (
        ('input', input, bad_input) if bad_input.any() else ('target', target, bad_target)
    )
    if values.isnan().any():
        cause = 'training has diverged' if role == 'input' else 'the labels were divided by zero'
    elif role == 'input':
        cause = 'these are logits; apply a sigmoid, or use binary_cross_entropy_with_logits'
    elif values.max() == 255:
        cause = 'the mask is stored as 0 and 255; divide it by 255. This loss has no ignore value'
    else:
        cause = 'the target holds class ids or normalised pixels, not values within 0..1'
    _fail(f'{name}: the {role} is not within 0..1', _offenders(values, bad), cause)


def _one_hot(
    name: str, input: torch.Tensor = None, num_classes: int = -1, tensor: torch.Tensor = None
) -> None:
    labels, classes = input if tensor is None else tensor, int(num_classes)
    if not torch.is_tensor(labels) or labels.dtype != torch.int64:
        return
    bad = labels < 0 if classes == -1 else (labels < 0) | (labels >= classes)
    if bad.any():
        cause = likely_cause(labels.unique().tolist(), max(0, classes) or int(labels.max()) + 1, [])
        facts = f'classes: {"inferred" if classes == -1 else classes}; one_hot has no ignore value'
        _fail(f'{name}: a label is out of range', (*_offenders(labels, bad), facts), cause)


def _shape(tensor: torch.Tensor) -> str:
    return 'x'.join(map(str, tensor.shape)) or 'a scalar'


def _offenders(values: torch.Tensor, bad: torch.Tensor) -> tuple[str, str]:
    wrong = values.detach()[bad].cpu().double()
    nans = int(wrong.isnan().sum())
    distinct, counts = wrong[~wrong.isnan()].unique(return_counts=True)
    found = [f'NaN ({nans:,} of them)'] if nans else []
    found += [f'{v:g} ({n:,} of them)' for v, n in zip(distinct[:_SHOWN].tolist(), counts.tolist())]
    if len(distinct) > _SHOWN:
        found.append(plural(len(distinct) - _SHOWN, 'other value'))
    places = torch.atleast_1d(bad).nonzero()
    samples = places[:, 0].unique().tolist()
    return (
        f'bad values: {listed(found)}, among {values.numel():,}',
        f'place: sample {listed(samples)} of the batch; the first is at index {places[0].tolist()}',
    )


def _user_line() -> str:
    frames = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_stack(None)]
    outside = [entry for entry in frames if not entry[0].startswith(_LIBRARIES)]
    own = [entry for entry in outside if not is_library_file(entry[0])]
    file, line = (own or outside or frames)[0]
    return f'{file}:{line}: {linecache.getline(file, line).strip()}'


def _fail(headline: str, facts: Iterable[str], cause: str) -> None:
    lines = [headline, *facts, f'called from {_user_line()}', f'likely cause: {cause}']
    raise LabelCheckError('\n  '.join(map(printable, lines)))


_CHECKS: dict[str, Callable[..., None]] = {
    'cross_entropy': _class_targets,
    'nll_loss': _class_targets,
    'binary_cross_entropy': _probabilities,
    'one_hot': _one_hot,
}
