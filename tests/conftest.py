import gc
import multiprocessing
import os
import shutil
import sys
from collections import Counter
from functools import partial
from pathlib import Path

import pytest
import warm
from kit import HAS_OPERATORS, Project
from PIL import Image

from mmlabelcheck.core.user_rules import USER_RULES
from mmlabelcheck.engine.worker import parent as worker
from mmlabelcheck.engine.workplace import Subject
from mmlabelcheck.hosts.openmmlab.runtime.parcels import list_registries
from mmlabelcheck.hosts.registry import open_project

os.environ['MMLABELCHECK_DEBUG'] = '1'  # a bug that the hook would survive has to fail a test
os.environ.setdefault('OMP_NUM_THREADS', '1')
# Otherwise LLVM's OpenMP, which conda's torch uses, makes a file in /dev/shm for each forked
# process. A process that is killed at once can leave that file empty, and the next one with the
# same id then dies of SIGBUS.
os.environ['KMP_INIT_AT_FORK'] = 'FALSE'


def pytest_addoption(parser):
    parser.addoption('--require-operators', action='store_true', help='skip no test for their lack')


def pytest_configure(config):
    from mmlabelcheck.hosts.openmmlab.runtime.intrusions import allow_missing_operators

    if config.getoption('--require-operators') and not HAS_OPERATORS:
        raise pytest.UsageError('this mmcv has no compiled operators')
    allow_missing_operators()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Of a test that is mostly slow, every fifth case stays in `make test`."""
    cases = Counter()
    for item in items:
        if item.get_closest_marker('mostly_slow'):
            if cases[item.function] % 5:
                item.add_marker('slow')
            cases[item.function] += 1


def pytest_runtest_setup(item):
    if item.get_closest_marker('operators') and not HAS_OPERATORS:
        pytest.skip('needs compiled operators')
    for marker in ('browser', 'weights'):
        if item.get_closest_marker(marker) and item.config.option.markexpr != marker:
            pytest.skip(f'`make test-{marker}` runs it')


@pytest.fixture(autouse=True)
def own_folders(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv('MMLABELCHECK_CACHE_DIR', str(tmp_path_factory.mktemp('cache')))
    monkeypatch.setattr(sys, 'path', list(sys.path))
    monkeypatch.setattr(Image, 'MAX_IMAGE_PIXELS', Image.MAX_IMAGE_PIXELS)


@pytest.fixture(autouse=True)
def no_weight_from_earlier_tests():
    """MMEngine collects garbage for every dataset, and copies every scope that was ever made."""
    for child in multiprocessing.active_children():
        child.terminate()  # a data loader that is collected would wait five seconds for each
        child.join()
    gc.collect()
    gc.freeze()
    if 'mmengine' in sys.modules:
        scopes = sys.modules['mmengine'].DefaultScope._instance_dict
        while len(scopes) > 1:
            scopes.popitem(last=False)


@pytest.fixture
def project(capfd):
    return Project(capfd)


@pytest.fixture(autouse=True)
def warm_worker(request, monkeypatch):
    """The imports of a fresh worker take longer than a tiny check."""
    if warm.IS_POSSIBLE and not request.node.get_closest_marker('fresh_worker'):
        monkeypatch.setattr(worker, 'start_interpreter', warm.WarmInterpreter)


@pytest.fixture
def no_worker(monkeypatch):
    """Run a command in this process, for a test that replaces one of its parts."""

    def stay_here(config, **opening):
        return Subject(partial(open_project, config, **opening))

    monkeypatch.setattr(Subject, 'from_config', stay_here)


@pytest.fixture(autouse=True)
def no_class_from_earlier_tests():
    """Each worker would be given them, and their files are gone."""
    yield
    for registry in list_registries().values() if 'mmengine' in sys.modules else ():
        for name, cls in list(registry.module_dict.items()):
            if cls.__module__.startswith(('own_', 'test_')):
                del registry.module_dict[name]


@pytest.fixture(autouse=True)
def no_rule_from_earlier_tests():
    yield
    USER_RULES.clear()


@pytest.fixture
def open_page():
    """A function that opens a file in a new tab of Chromium. No script may log or raise."""
    from playwright.sync_api import sync_playwright

    problems = []

    def open_page(path, script=''):
        page = context.new_page()
        page.on('pageerror', lambda error: problems.append(error))
        page.on('console', lambda message: problems.append(message.text))
        page.add_init_script(script)
        page.goto(Path(path).resolve().as_uri())
        return page

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=os.environ.get('CHROMIUM') or shutil.which('chromium'),
            args=['--disable-background-networking', '--disable-component-update'],
        )
        context = browser.new_context(offline=True, viewport=dict(width=1280, height=800))
        yield open_page
    assert problems == []
