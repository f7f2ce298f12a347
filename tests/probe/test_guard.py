import subprocess
import sys

import pytest
import torch
from kit import write
from torch.nn import functional

from mmlabelcheck import LabelCheckError, guard

SCORES = torch.zeros(2, 3, 4)


def labels(value, dtype=torch.int64):
    target = torch.zeros(2, 4, dtype=dtype)
    target[1, 2:] = value
    return target


def message(call):
    with guard(), pytest.raises(LabelCheckError) as stop:
        call()
    return str(stop.value)


def test_message():
    text = message(lambda: torch.nn.CrossEntropyLoss(torch.ones(3))(SCORES, labels(255)))
    for words in (
        '255 (2 of them)',
        'sample 1 of the batch',
        'index [1, 2]',
        'classes: 3',
        'ignore_index: -100',
        'weight: 3 values',
        'test_guard.py:',
        'torch.nn.CrossEntropyLoss(',
        '255 marks void',
    ):
        assert words in text


@pytest.mark.parametrize(
    'call, words',
    [
        (lambda: functional.nll_loss(input=SCORES, target=labels(-1)), '-1 (2 of them)'),
        (lambda: functional.cross_entropy(SCORES, labels(156, torch.uint8)), '156'),
        (lambda: functional.cross_entropy(torch.zeros(3), torch.tensor(3)), 'start at 1'),
        (lambda: functional.cross_entropy(SCORES, labels(0), torch.ones(19)), '19 values for 3'),
        (lambda: functional.binary_cross_entropy(SCORES + 2, SCORES), 'logits'),
        (lambda: functional.binary_cross_entropy(SCORES / 0, SCORES), 'NaN (24 of them)'),
        (lambda: torch.nn.BCELoss()(SCORES, SCORES + 255), 'divide it by 255'),
        (lambda: functional.one_hot(labels(3), 3), 'classes: 3'),
        (lambda: functional.one_hot(labels(3), num_classes=2), 'classes: 2'),
        (lambda: functional.one_hot(labels(-1)), 'inferred'),
    ],
)
def test_faults(call, words):
    assert words in message(call)


def test_valid_calls_and_their_gradients_are_unchanged():
    def run():
        torch.manual_seed(0)
        scores = torch.randn(2, 3, 4, requires_grad=True)
        loss = functional.cross_entropy(scores, labels(255), ignore_index=255, label_smoothing=0.1)
        loss = loss + functional.cross_entropy(scores, torch.rand(2, 3, 4).softmax(1))
        loss = loss + functional.nll_loss(scores, labels(-100), torch.rand(3))
        loss = loss + functional.binary_cross_entropy(scores.sigmoid(), torch.rand(2, 3, 4))
        loss = loss + functional.one_hot(labels(7)).sum()
        loss.backward()
        return loss.item(), scores.grad.tolist()

    with guard():
        guarded = run()
    assert guarded == run()


def test_one_synchronisation_per_call():
    with torch.profiler.profile() as plain:
        functional.cross_entropy(SCORES, labels(1)), functional.binary_cross_entropy(SCORES, SCORES)
    with torch.profiler.profile() as guarded, guard():
        functional.cross_entropy(SCORES, labels(1)), functional.binary_cross_entropy(SCORES, SCORES)
    counts = [sum(event.name == 'aten::item' for event in run.events()) for run in (plain, guarded)]
    assert counts[1] - counts[0] == 2


@pytest.mark.filterwarnings('error::torch.jit.TracerWarning')
@pytest.mark.parametrize(
    'traced',
    [
        lambda loss, *inputs: torch.compile(loss, backend='eager', fullgraph=True)(*inputs),
        lambda loss, *inputs: torch.jit.trace(loss, inputs)(*inputs),
        lambda loss, *inputs: torch.vmap(torch.func.grad(loss))(*(one[None] for one in inputs)),
    ],
    ids=['compile', 'trace', 'vmap'],
)
def test_traced_code_runs_as_before(traced):
    def loss(scores, target):
        return functional.cross_entropy(scores, target)

    with guard():
        guarded = traced(loss, SCORES, labels(1))
    assert torch.equal(guarded, traced(loss, SCORES, labels(1)))


def test_ends_with_its_block():
    message(lambda: functional.cross_entropy(SCORES, labels(9)))
    with pytest.raises(IndexError):
        functional.cross_entropy(SCORES, labels(9))


def run(*words):
    command = [sys.executable, '-m', 'mmlabelcheck', 'run', *words]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.slow
def test_script_sees_its_own_arguments_and_exit_status():
    write('app/helper.py', 'STATUS = 7')
    write('app/train.py', 'import sys, helper\nprint(__name__, sys.argv)\nsys.exit(helper.STATUS)')
    result = run('app/train.py', '--help', '--', '-x')
    assert (result.returncode, result.stdout) == (
        7,
        "__main__ ['app/train.py', '--help', '--', '-x']\n",
    )


@pytest.mark.slow
def test_script_with_a_bad_label():
    write('train.py', 'import torch\ntorch.nn.functional.one_hot(torch.tensor([5]), 3)')
    result = run('train.py')
    assert result.returncode == 1
    assert 'called from train.py:2' in result.stderr
