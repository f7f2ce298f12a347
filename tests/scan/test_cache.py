import os
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest
from kit import both, rules, stripes, write

from mmlabelcheck.scan import cache, scanner

READS = 27  # of 9 masks, and of the headers and the pixels of 9 images


@pytest.fixture
def reads(monkeypatch, no_worker):
    paths, read = [], scanner.read
    monkeypatch.setattr(scanner, 'read', lambda job: paths.append(job.path) or read(job))
    return paths


def test_only_changed_files_are_read_again(project, reads):
    project.seg()
    project.check()
    assert len(reads) == READS
    del reads[:]
    write('data/masks/val/1.png', stripes((0, 2)))
    assert rules(project.check()) == []
    assert reads == ['data/masks/val/1.png', 'data/images/val/1.jpg']  # They are compared.
    write('data/masks/val/1.png', stripes((0, 77)))
    assert rules(project.check()) == ['label-out-of-range']
    del reads[:]  # Some masks were read a second time, for the shapes of their values.
    assert rules(project.check()) == ['label-out-of-range']
    assert reads == []
    assert not list(Path('data').rglob('*.sqlite'))


def test_changed_config_reads_nothing_but_another_decoder_does(project, reads):
    project.seg()
    project.check()
    del reads[:]
    project.config('segmentation', both('reduce_zero_label=True'))
    assert rules(project.check()) == ['reduce-zero-drops-class']
    assert reads == []
    project.check(cfg_options={'val_dataloader.dataset.pipeline.1.imdecode_backend': 'cv2'})
    assert len(reads) == 3


@pytest.mark.parametrize('kind', ['coco', 'voc'])
def test_cached_annotations_give_the_same_report(project, reads, kind):
    getattr(project, kind)(names=('ant', 'Bee', 'fly'))
    first = project.check()
    del reads[:]
    assert project.check() == first
    assert reads == []


def test_no_cache_writes_none(project):
    project.seg()
    project.check(no_cache=True)
    assert not os.path.exists(cache.location())


def corrupt(path):
    write(path, b'not a database' * 500)


def torn(path):
    with sqlite3.connect(path) as connection:
        connection.execute("UPDATE results SET result = x'00'")


def of_another_layout(path):
    with sqlite3.connect(path) as connection:
        connection.executescript('DROP TABLE results; CREATE TABLE results (other)')


def locked(path):
    connection = sqlite3.connect(path)
    connection.execute('BEGIN EXCLUSIVE')
    return connection


def unwritable(path):
    os.environ['MMLABELCHECK_CACHE_DIR'] = os.path.join(path, 'below-a-file')


@pytest.mark.mostly_slow
@pytest.mark.parametrize('harm', [corrupt, torn, of_another_layout, locked, unwritable])
def test_broken_cache_costs_a_rescan(project, reads, harm):
    project.seg()
    first = project.check()
    held = harm(cache.location())
    assert project.check() == first
    assert len(reads) == 2 * READS
    del held


def test_concurrent_runs(project):
    project.masks(train=300)
    command = [sys.executable, '-m', 'mmlabelcheck', 'scan', 'data/masks', '--num-classes', '3']
    runs = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(4)]
    assert {run.communicate()[0] for run in runs} == {'no problems found; labels read: all 303\n'}


def test_interrupt_keeps_what_was_read(project, reads, monkeypatch):
    project.masks(train=20)
    read = scanner.read

    def interrupted(job):
        if len(reads) == 10:
            raise KeyboardInterrupt
        return read(job)

    command = 'scan data/masks --num-classes 3 --workers 1'
    with monkeypatch.context() as patch:
        patch.setattr(scanner, 'read', interrupted)
        assert project.run(command).status == 130
    assert project.run(command).status == 0
    assert len(reads) == len(set(reads)) == 23


def test_remote_storage(project):
    from mmengine import fileio

    class Vault(fileio.LocalBackend):
        """Serves data/... from vault/data/..., where nothing else would look."""

        def get(self, filepath):
            return super().get(f'vault/{filepath}')

        def list_dir_or_file(self, dir_path, *arguments, **keywords):
            return super().list_dir_or_file(f'vault/{dir_path}', *arguments, **keywords)

    fileio.register_backend('vault', Vault, force=True)
    project.seg(
        """
        for split in ('train', 'val'):
            dataset = _base_[f'{split}_dataloader'].dataset
            for part in (dataset, *dataset.pipeline[:2]):
                part.backend_args = dict(backend='vault')
        """,
        root='vault/data',
    )
    assert rules(project.check()) == []
    write('vault/data/masks/val/1.png', stripes((0, 77)))
    assert project.check()['findings'][0]['samples'][0]['path'] == 'data/masks/val/1.png'


def test_a_link_that_now_leads_to_other_files_of_one_size_and_time(project):
    for folder, values in (('good', (0, 1, 2)), ('bad', (0, 1, 7))):
        write(f'{folder}/a.bmp', stripes(values))
        os.utime(f'{folder}/a.bmp', ns=(0, 0))
    os.mkdir('links')
    for target, status in (('good', 0), ('bad', 1), ('good', 0)):
        os.symlink(target, 'folder')
        os.symlink(f'../{target}/a.bmp', 'links/a.bmp')
        assert [
            project.run(f'scan {one} --num-classes 3').status for one in ('folder', 'links')
        ] == [status] * 2
        os.remove('folder')
        os.remove('links/a.bmp')


def test_the_oldest_entries_make_room(monkeypatch):
    monkeypatch.setenv('MMLABELCHECK_CACHE_MB', '1')
    store, keys = cache.Cache(True), [str(number).encode() for number in range(800)]
    for start in range(0, 800, 20):
        store.put([cache.Row(key, '', bytes(5000)) for key in keys[start : start + 20]])
    kept = store.get(keys)
    store.close()
    assert 100 < len(kept) < 210 and set(kept) == set(keys[-len(kept) :])
    assert os.path.getsize(cache.location()) <= 2**20
    monkeypatch.setenv('MMLABELCHECK_CACHE_MB', '0.25')
    store = cache.Cache(True)
    store.put([cache.Row(key, '', bytes(5000)) for key in keys])
    store.close()
    assert os.path.getsize(cache.location()) <= 2**18
