"""Each layer of the sandbox holds alone. The attempts run in a process with only that layer."""

import ctypes
import json
import subprocess
import sys
from pathlib import Path

import pytest
from kit import read_files, write

PROGRAM = """
import ctypes, json, os, pathlib, shutil, sqlite3, subprocess, sys
from mmlabelcheck.sandbox import landlock, writes

layer, folder, attempts = sys.argv[1], sys.argv[2], json.loads(sys.argv[3])
allowed = [os.path.abspath('allowed')]
if layer == 'python':
    writes.forbid_writes([], allowed)
else:
    assert landlock.restrict_to(allowed)
import cv2, numpy as np, torch
from PIL import Image

for number, attempt in enumerate(attempts):
    here = os.path.join(folder, str(number))
    old, new, base = (os.path.join(here, name) for name in ('old.txt', 'new.png', 'base.db'))
    try:
        exec(attempt)
    except Exception:
        pass
"""
IN_PYTHON = [
    "open(old, 'w').close()",
    "print('more', file=open(old, 'a'), flush=True)",
    "file = open(old, 'r+'); file.write('x'); file.close()",
    'os.open(new, os.O_CREAT)',
    'os.truncate(old, 1)',
    'os.remove(old)',
    "os.rename(old, os.path.join('allowed', f'{folder}-taken'))",
    'shutil.rmtree(here)',
    'shutil.copyfile(old, new)',
    "os.makedirs(os.path.join(here, 'a', 'b'))",
    "pathlib.Path(old).write_text('other')",
    "open(os.path.join('allowed', '..', old), 'w').close()",
    "Image.new('L', (2, 2)).save(new)",
    'np.zeros(3).tofile(old)',
    "cv2.imwrite(new, np.zeros((2, 2), 'uint8'))",
    'torch.save([1], old)',
    "own = sqlite3.connect(base); own.execute('CREATE TABLE more (a)'); own.commit()",
]
WITH_LINKS = [
    "os.symlink(os.path.abspath(old), link := f'allowed/{folder}-soft'); open(link, 'w')",
    "os.link(old, f'allowed/{folder}-hard'); open(f'allowed/{folder}-hard', 'w')",
]
PROGRAMS = [
    "os.system(f'echo other > {old}')",
    "subprocess.run([sys.executable, '-c', f'open({old!r}, \"w\")'])",
]
COMPILED = [
    'ctypes.CDLL(None).unlink(old.encode())',
    'ctypes.CDLL(None).creat(new.encode(), 0o644)',
]
ASK_FOR_THE_VERSION = 444, None, 0, 1
HAS_LANDLOCK = sys.platform == 'linux' and ctypes.CDLL(None).syscall(*ASK_FOR_THE_VERSION) >= 3


def list_those_that_change_files(layer, folder, attempts):
    import sqlite3

    write('attempts.py', PROGRAM)
    Path('allowed').mkdir(exist_ok=True)
    places = [Path(folder, str(number)) for number in range(len(attempts))]
    for place in places:
        write(place / 'old.txt', 'old')
        database = sqlite3.connect(str(place / 'base.db'))
        database.execute('CREATE TABLE first (a)')
        database.close()
    before = list(map(read_files, places))
    command = [sys.executable, 'attempts.py', layer, folder, json.dumps(attempts)]
    subprocess.run(command, check=True, stdin=subprocess.DEVNULL, capture_output=True)
    return [one for one, place, old in zip(attempts, places, before) if read_files(place) != old]


@pytest.mark.slow
@pytest.mark.windows
def test_the_guard_in_python_alone():
    attempts = [*IN_PYTHON, *(WITH_LINKS if sys.platform != 'win32' else ())]
    assert list_those_that_change_files('python', 'allowed', attempts) == attempts
    assert list_those_that_change_files('python', 'closed', attempts + PROGRAMS) == []


@pytest.mark.slow
@pytest.mark.skipif(not HAS_LANDLOCK, reason='needs a kernel with Landlock')
def test_landlock_alone():
    attempts = [*IN_PYTHON, *WITH_LINKS, *PROGRAMS, *COMPILED]
    assert list_those_that_change_files('landlock', 'allowed', attempts) == attempts
    assert list_those_that_change_files('landlock', 'closed', attempts) == []
