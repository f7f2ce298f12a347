"""A job whose loss becomes NaN is told so once, and goes on."""

import json
import math
from pathlib import Path

from kit import HOOK, alarms

TOO_FAST = """
optim_wrapper = dict(optimizer=dict(lr=1e12))
auto_scale_lr = dict(enable=False, base_batch_size=16)
"""


def findings():
    return alarms(json.loads(Path('work/mmlabelcheck.json').read_text()))


def test_the_first_such_step_is_explained(project):
    project.seg(TOO_FAST, HOOK.format('time_budget=None'))
    lost = [step for step, loss in enumerate(project.train(), 1) if not math.isfinite(loss)]
    (finding,) = findings()
    assert len(project.losses) == 6 and len(lost) > 1
    assert f'in step {lost[0]}, at a learning rate of 1e+12' in finding['message']
    assert [Path(one['path']).parent.as_posix() for one in finding['samples']] == [
        'data/masks/train'
    ] * 2
    assert 'are sound' in finding['notes'][0]
    assert 'Its base has 0.01 for 16, which is 0.00125 for 2' in finding['notes'][1]


def test_the_rule_can_be_silenced(project):
    project.seg(TOO_FAST, HOOK.format("time_budget=None, ignore=['loss-not-finite']"))
    assert not math.isfinite(project.train()[-1]) and findings() == []
