"""A real shell splits each printed command into the words that were meant."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from kit import write

from mmlabelcheck.core.shell import make_path_argument, quote_for_windows, shell

pytestmark = pytest.mark.windows

WORDS = [
    'plain.py',
    'D:\\data\\masks',
    'C:\\My Data (2)\\a&b.py',
    '数据 集/标签',
    'model.decode_head.num_classes=3',
    "metainfo.classes=(background,it's,a b)",
    '#000000=0,#ff0000=1',
    '[1,2];x|y<z>^',
    '@home',
    '100%',
    'a%PATH%b',
    'C:\\$Recycle.Bin\\a b',
    'costs $',
    make_path_argument('$HOME'),
    '--num-classes=3',
    '*.py',
    '~',
]
HOSTILE = [
    'a$(mkdir hit)',
    'a" & mkdir hit & "',
    'a`"; mkdir hit; "',
    'a\nmkdir hit',
    'a”;mkdir hit;”',
]
ECHO = 'import json, sys; json.dump(sys.argv[1:], open("words.json", "w"))'
POWERSHELL = shutil.which('pwsh') if os.name != 'nt' else None


def through_the_system_shell(words):
    write('echo.py', ECHO)
    line = shell([sys.executable, 'echo.py', *words])
    subprocess.run(line, shell=True, check=True, executable=shutil.which('bash'))


def through_powershell(words):
    if not POWERSHELL:
        pytest.skip('needs pwsh')
    write('echo.py', ECHO)
    write('line.ps1', ' '.join(['&', *map(quote_for_windows, [sys.executable, 'echo.py', *words])]))
    quiet = dict(POWERSHELL_TELEMETRY_OPTOUT='1', POWERSHELL_UPDATECHECK='Off')
    command = [POWERSHELL, '-NoProfile', '-File', 'line.ps1']
    subprocess.run(command, check=True, env={**os.environ, **quiet})


def received():
    with open('words.json') as file:
        return json.load(file)


@pytest.mark.parametrize('send', [through_the_system_shell, through_powershell])
def test_words_arrive_as_they_are(send):
    send(WORDS)
    assert received() == WORDS


@pytest.mark.parametrize('send', [through_the_system_shell, through_powershell])
def test_no_name_becomes_a_command(send):
    send(HOSTILE)
    assert len(received()) == len(HOSTILE) and not os.path.exists('hit')


@pytest.mark.parametrize('send', [through_the_system_shell, through_powershell])
def test_a_folder_may_end_with_a_backslash(send):
    send(['C:\\my data\\', 'next'])
    assert [word.rstrip('\\') for word in received()] == ['C:\\my data', 'next']
