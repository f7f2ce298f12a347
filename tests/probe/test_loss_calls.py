"""A real step shows what the user's own loss code does with the labels."""

import json
from pathlib import Path

import pytest
from kit import HOOK, alarms, classes, heads, rules, stripes, write

from mmlabelcheck import LabelCheckError

HEAD = """
    import torch
    import torch.nn.functional as F
    from mmseg.models import FCNHead

    @MODELS.register_module(force=True)
    class Own(FCNHead):
        def loss_by_feat(self, logits, samples):
            labels = self._stack_batch_gt(samples).squeeze(1)
            logits = F.interpolate(logits, labels.shape[1:])
            {}
            return dict(loss_own=loss)
"""
PLAIN = 'loss = F.cross_entropy(logits, labels, ignore_index=255)'
COPES = {
    'in place': f'labels[labels > 2] = 255; {PLAIN}',
    'with a copy': f'labels = torch.where(labels > 2, 255, labels); {PLAIN}',
    'through a view': f'labels.view(-1).clamp_(max=2); {PLAIN}',
    'through data': f'labels.data.clamp_(max=2); {PLAIN}',
    'through numpy': f'array = labels.numpy(); array[array > 2] = 255; {PLAIN}',
    'only if it must': f'labels = labels.clamp(max=2) if labels.max() > 2 else labels; {PLAIN}',
    'by selection': 'loss = F.cross_entropy(logits.movedim(1, 3)[labels < 3], labels[labels < 3])',
}


def own_heads(project, body, *lines, stray=True, **data):
    hook = HOOK.format('').splitlines()[-1]
    project.seg(
        project.module(HEAD.format(body)), heads("type='Own'"), hook, *lines, train=30, **data
    )
    if stray:
        mask = stripes((0, 1, 2))
        mask[:2, :2] = 7
        write('data/masks/train/13.png', mask)


RESHAPES = {
    'as they are': PLAIN,
    'flattened': f'logits, labels = logits.flatten(2), labels.flatten(1); {PLAIN}',
    'reduced': f'logits, labels = logits[..., ::2, ::2], labels[:, ::2, ::2]; {PLAIN}',
}


@pytest.mark.mostly_slow
@pytest.mark.parametrize('way', RESHAPES)
def test_a_warning_becomes_an_error(project, way):
    own_heads(project, RESHAPES[way])
    plain, deep = (alarms(project.check(deep=deep)) for deep in (False, True))
    assert [finding['severity'] for finding in (*plain, *deep)] == ['warning', 'error']
    assert plain[0]['message'] == deep[0]['message']
    with pytest.raises(IndexError, match='7'):
        project.train(**{'default_hooks.label_sanity.enabled': False, 'train_cfg.max_iters': 15})


def test_the_hook_stops_before_the_first_step_completes(project):
    own_heads(project, PLAIN)
    with pytest.raises(LabelCheckError, match=r'train/13\.png'):
        project.train()
    assert project.losses == []


@pytest.mark.mostly_slow
@pytest.mark.parametrize('way', COPES)
def test_code_that_copes_is_never_stopped(project, way):
    own_heads(project, COPES[way])
    assert len(project.train(**{'train_cfg.max_iters': 15, 'train_cfg.val_interval': 99})) == 15


@pytest.mark.mostly_slow
@pytest.mark.parametrize('way', ['in place', 'with a copy', 'only if it must'])
def test_code_that_is_seen_to_cope_has_no_warning(project, way):
    own_heads(project, COPES[way])
    assert rules(project.check()) == ['label-out-of-range']
    assert rules(project.check(deep=True)) == []


def test_an_ignore_value_that_only_the_call_shows(project):
    own_heads(project, 'loss = F.cross_entropy(logits, labels)', stray=False)
    write('data/masks/train/13.png', stripes((0, 1, 2, 255)))
    assert rules(project.check()) == []
    with pytest.raises(LabelCheckError, match='-100'):
        project.train()
    assert project.losses == []


def test_a_class_count_that_only_the_call_shows(project):
    own_heads(project, PLAIN.replace('logits', 'logits[:, :2]'), stray=False)
    assert rules(project.check()) == []
    (finding,) = alarms(project.check(deep=True))
    assert finding['rule'] == 'head-too-small' and 'a real step' in json.dumps(finding)


def test_a_label_on_which_other_loss_code_fails(project):
    body = 'loss = (logits.softmax(1).permute(0, 2, 3, 1) * F.one_hot(labels, 3)).mean()'
    own_heads(project, body, stray=False)
    assert rules(project.check(deep=True)) == []
    write('data/masks/train/13.png', stripes((0, 1, 2, 255)))
    (finding,) = alarms(project.check(deep=True))
    assert finding['severity'] == 'error' and 'the label 255' in finding['message']
    assert finding['samples'][0]['path'] == 'data/masks/train/13.png'


def test_a_head_that_makes_255_the_foreground(project):
    no_val = 'val_cfg = val_dataloader = val_evaluator = None'
    names = classes('background', 'crack').splitlines()[0]
    count = '_base_.model.decode_head.num_classes = _base_.model.auxiliary_head.num_classes = 2'
    body = 'loss = F.cross_entropy(logits, (labels > 0).long())'
    own_heads(project, body, no_val, names, count, stray=False, values=(0, 255))
    assert rules(project.check()) == ['binary-0-255']
    assert rules(project.check(deep=True)) == []


def test_watching_changes_no_loss(project):
    own_heads(project, PLAIN, stray=False)
    watched = project.train()
    assert not json.loads(Path('work/mmlabelcheck.json').read_text())['findings']
    assert watched == project.train(**{'default_hooks.label_sanity.enabled': False})


@pytest.mark.operators
def test_a_detector_with_its_own_loss_and_too_few_outputs(project):
    imports = project.module("""
        from mmdet.models import YOLOV3

        @MODELS.register_module(force=True)
        class Own(YOLOV3):
            def loss(self, inputs, samples):
                return super().loss(inputs, samples)
    """)
    project.coco(imports, "model = dict(type='Own', bbox_head=dict(num_classes=2))")
    found = [alarms(project.check(deep=deep)) for deep in (False, True)]
    assert [(f['rule'], f['severity']) for (f,) in found] == [
        ('head-too-small', 'warning'),
        ('head-too-small', 'error'),
    ]
