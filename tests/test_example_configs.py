import pytest
from kit import ROOT, alarms, rules, write

from mmlabelcheck import LabelCheckError

EXAMPLES = sorted(path for path in (ROOT / 'configs').glob('*/*.py') if path.name[0] != '_')
FRAGMENT = str(ROOT / 'configs' / 'label_sanity.py')


def with_data(project, path):
    if path.parent.name == 'detection':
        project.coco(names=('cat', 'dog', 'fox'), root='data/pets')
    else:
        project.masks(root='data/pets')
        project.masks((0, 1), root='data/cracks')


@pytest.mark.mostly_slow
@pytest.mark.parametrize('path', EXAMPLES, ids=lambda path: path.stem)
def test_example_checks_clean(project, path):
    with_data(project, path)
    report = project.check(path)
    assert (report['findings'], report['not_checked']) == ([], [])
    assert list(report['coverage']) == ['train', 'val', 'test']


@pytest.mark.slow
@pytest.mark.parametrize(
    'path',
    [
        pytest.param(p, id=p.stem, marks=[pytest.mark.operators] * (p.parent.name == 'detection'))
        for p in EXAMPLES
    ],
)
def test_example_trains_and_validates(project, path):
    with_data(project, path)
    smaller = {
        'work_dir': 'work',
        'model.backbone.init_cfg': None,
        'train_dataloader.batch_size': 2,
        'train_dataloader.dataset.indices': 2,
        'val_dataloader.dataset.indices': 1,
        'val_dataloader.dataset.pipeline.1.scale': (96, 64),
        'train_cfg.val_interval': 1,
    }
    if path.parent.name == 'detection':
        smaller.update(
            {'train_cfg.max_epochs': 1, 'train_dataloader.dataset.pipeline.2.scale': (96, 64)}
        )
    else:
        smaller.update(
            {
                'train_cfg.max_iters': 2,
                'model.data_preprocessor.size': (64, 64),
                'train_dataloader.dataset.pipeline.4.crop_size': (64, 64),
                'train_dataloader.dataset.pipeline.3.scale': (32, 32),
            }
        )
    assert project.train(path, **smaller)


def test_fragment_fits_beside_a_base_that_has_every_hook_key(project):
    keys = "custom_hooks = [dict(type='SyncBuffersHook')]\ncustom_imports = dict(imports=['json'])"
    project.seg(keys, values=(1, 2, 3))
    write('both.py', f"_base_ = ['config.py', {FRAGMENT!r}]")
    assert rules(project.check('both.py')) == ['one-based-ids']
    with pytest.raises(LabelCheckError, match='one-based-ids'):
        project.train('both.py')
    hooks = [type(hook).__name__ for hook in project.runner('config.py').hooks]
    assert 'LabelSanityHook' not in hooks


def test_fragment_takes_options(project):
    project.seg()
    write('both.py', f"_base_ = ['config.py', {FRAGMENT!r}]\nlabel_sanity = dict(fail_on='never')")
    assert alarms(project.check('both.py')) == []
    assert [
        hook.fail_on for hook in project.runner('both.py').hooks if hasattr(hook, 'fail_on')
    ] == ['never']
