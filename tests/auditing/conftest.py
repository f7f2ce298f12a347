import shutil

import pytest
import trained


@pytest.fixture(scope='session')
def saved_folders():
    return {}


def restore_or_train(name, saved, tmp_path, train):
    if name in saved:
        shutil.copytree(saved[name], tmp_path, dirs_exist_ok=True)
    else:
        train()
        saved[name] = shutil.copytree(tmp_path, tmp_path.with_name(f'saved_{name}'))


@pytest.fixture
def segmentor(project, saved_folders, tmp_path):
    """A healthy project, with a model that was trained on right labels."""

    def train():
        trained.write_squares()
        trained.train(project)

    restore_or_train('segmentor', saved_folders, tmp_path, train)
    return project


@pytest.fixture
def detector(project, saved_folders, tmp_path):
    def train():
        trained.write_objects()
        trained.train(project, base='detection')

    restore_or_train('detector', saved_folders, tmp_path, train)
    return project
