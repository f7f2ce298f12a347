"""The last line says "no problems found" only about labels that were read and judged."""

import json
import shutil

import pytest
from kit import both, heads, photo, rules, step, stripes, write
from sweep import shipped_configs


def last_line(project, options=''):
    return project.run(f'check config.py {options}').out.splitlines()[-1]


def test_all_read_or_a_stated_sample(project):
    project.seg()
    assert last_line(project) == 'no problems found; labels read: train all 6, val all 3'
    sampled = 'no problems found; labels read: train 2 of 6, val 2 of 3'
    assert last_line(project, '--max-samples 4') == sampled
    assert project.check(max_samples=4)['gaps'] == []


def test_a_split_that_the_sample_missed(project):
    project.seg()
    assert last_line(project, '--max-samples 1').startswith('val: no labels were read; nothing')
    assert project.check(max_samples=1)['gaps'] == ['val: no labels were read']


def test_config_only(project):
    project.seg()
    assert last_line(project, '--config-only').startswith('only the config was checked')


def test_silencing_the_reason_does_not_make_unread_labels_clean(project):
    project.seg()
    shutil.rmtree('data/masks/val')
    report = project.check(ignore='missing-files,pipeline-fails')
    assert (rules(report), report['gaps']) == ([], ['val: no labels were read'])
    assert report['coverage']['val'] == {'checked': 0, 'total': 3}


def test_one_unreadable_dataset_among_several(project):
    parts = "[one, dict(one, pipeline=[dict(type='LoadDepthAnnotation')])]"
    concat = f"dict(_delete_=True, type='ConcatDataset', datasets={parts})"
    project.seg(
        'one = _base_.train_dataloader.dataset', f'train_dataloader = dict(dataset={concat})'
    )
    assert project.check()['gaps'] == ['train_dataloader.dataset.datasets.1: no labels were read']


def test_labels_that_only_the_users_loss_reads(project):
    imports = project.module("""
        import torch

        @MODELS.register_module(force=True)
        class OwnLoss(torch.nn.Module):
            def forward(self, scores, labels, **rest):
                return scores.mean()
    """)
    project.seg(imports, heads("loss_decode=dict(type='OwnLoss')"))
    assert 'how OwnLoss uses the labels' in project.check()['not_checked'][0]


def test_a_test_split_without_data_is_not_in_use(project):
    project.seg(
        "test_dataloader = dict(dataset=dict(_base_.val_dataloader.dataset, data_root='x'))"
    )
    report = project.check()
    assert (report['gaps'], report['not_checked']) == (
        [],
        ['test, since no labels were found for it'],
    )


@pytest.mark.mostly_slow
@pytest.mark.parametrize(
    'name, text, words',
    [
        ('other.yaml', 'foo: 1', 'describes no data'),
        ('other.json', '{"images": []}', 'describes no data'),
        ('old.py', "default_scope = 'mmdet'\ndata = dict(train={})", 'MMDetection 2.x'),
    ],
)
def test_a_file_that_describes_no_data(project, name, text, words):
    write(name, text)
    for command in (f'check {name}', f'stats {name}', f'fix {name} -o new.py'):
        result = project.run(command)
        assert (result.status, words in result.err) == (2, True), command
    assert project.run(f'check {name} --config-only').status == 0


def crash(*arguments):
    raise ZeroDivisionError('ours')


@pytest.mark.parametrize(
    'function, lost',
    [
        ('rules.masks.sizes._mismatches', 'the sizes of the masks'),
        ('engine.real_code._choose_masks', 'samples of the pipeline of train_dataloader'),
    ],
)
def test_a_crash_costs_only_its_own_part(project, monkeypatch, no_worker, function, lost):
    project.seg()
    monkeypatch.delenv('MMLABELCHECK_DEBUG')
    monkeypatch.setattr(f'mmlabelcheck.{function}', crash)
    assert last_line(project).startswith(f'not checked: {lost}')
    write('data/masks/val/1.png', stripes((0, 77)))
    report = project.check()
    assert rules(report) == ['label-out-of-range']
    assert any(
        note.startswith(lost) and 'ZeroDivisionError' in note for note in report['not_checked']
    )


def test_a_fix_is_not_verified_by_a_crash_of_its_check(project, monkeypatch, no_worker):
    project.seg(both('reduce_zero_label=True'))
    monkeypatch.delenv('MMLABELCHECK_DEBUG')
    monkeypatch.setattr('mmlabelcheck.rules.masks.values.judge_remaining_classes', crash)
    (finding,) = project.check()['findings']
    assert (finding['rule'], finding['fixes']) == ('reduce-zero-drops-class', [])


def test_a_finding_from_a_sample_says_so(project):
    project.seg(values=(0, 100, 200))
    (whole,), (sampled,) = project.check()['findings'], project.check(max_samples=4)['findings']
    assert whole['message'].startswith('9 of 9 masks') and 'sample' not in whole['message']
    assert sampled['message'].endswith('(from a sample: 4 of 9 masks)')


def test_dropped_images_are_counted(project):
    project.coco()
    with project.edit() as document:
        document['annotations'] = [a for a in document['annotations'] if a['image_id'] <= 2]
    assert len(project.runner().train_dataloader.dataset) == 2
    assert 'train all 6 (4 images dropped)' in last_line(project)
    assert '6 images in the files, 2 used, 4 dropped' in project.run('stats config.py').out
    train = json.loads(project.run('stats config.py --format json').out)['splits']['train']
    assert (train['images_stored'], train['images_dropped']) == (6, 4)
    assert train['image_reasons'] == [{'setting': 'filter_empty_gt', 'count': 4}]


def test_a_large_dataset_has_its_transforms_built(project, monkeypatch):
    monkeypatch.setattr('mmlabelcheck.hosts.openmmlab.splits.QUICK_DOCUMENT_BYTES', 0)
    project.coco(step(2, "type='RandomFlip', prob=2.0"))
    assert rules(project.check()) == ['pipeline-fails']


def test_a_shipped_base_has_a_short_name_and_a_line_is_shown_once(project):
    base = next(
        path for path in shipped_configs() if path.name.startswith('fcn_r50-d8_4xb4-80k_ade')
    )
    write('config.py', f'_base_ = {str(base)!r}\nmodel = dict(decode_head=dict(num_classes=3))')
    out = project.run('check config.py --config-only').out
    assert '--> mmseg::_base_/datasets/ade20k.py:' in out and 'site-packages' not in out
    project.seg(values=(1, 2, 3))
    (line,) = [
        line for line in project.run('check config.py').out.splitlines() if 'metainfo' in line
    ]
    assert line.endswith('(the same for val)')


def test_a_test_split_that_has_data_is_not_said_to_have_none(project):
    val = '_base_.val_dataloader'
    line = f'test_dataloader = dict({val}, dataset=dict({val}.dataset, {{}}))'
    project.seg(line.format("img_suffix='.png'"))
    assert project.check()['gaps'] == ['test: no labels were read']
    project.seg(line.format('clases=3'))
    assert rules(project.check()) == ['unknown-argument']


@pytest.mark.parametrize(
    'dataset, words',
    [
        ("dict(_delete_=True, type='RepeatDataset', times=0, dataset=one)", 'gives no samples'),
        ('[one, one]', 'it is a list'),
    ],
)
def test_a_data_loader_that_cannot_give_a_batch(project, dataset, words):
    project.seg(
        'one = _base_.train_dataloader.dataset', f'train_dataloader = dict(dataset={dataset})'
    )
    (finding,) = project.check()['findings']
    assert (finding['severity'], words in finding['message']) == ('error', True)


def test_a_subset_of_masks_is_counted(project):
    project.seg('train_dataloader = dict(dataset=dict(indices=2))')
    train = project.check()['labels']['train']
    assert (train['images_stored'], train['images_dropped']) == (6, 4)


def test_silenced_findings_are_counted(project):
    project.seg(heads('num_classes=19'))
    assert [project.check(ignore=name)['silenced'] for name in ('', 'head-too-large')] == [0, 1]


def test_yolo_split_without_any_label_file(project):
    for split in ('train', 'val'):
        photo(f'images/{split}/0.jpg')
    write('labels/train/0.txt', '0 0.5 0.5 0.2 0.2')
    write('data.yaml', 'train: images/train\nval: images/val\nnames: [ant]')
    assert project.check('data.yaml')['gaps'] == ['val: no labels were read']
