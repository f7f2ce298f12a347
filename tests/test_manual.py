"""The commands and snippets of the README and the tutorial work, and so does every link."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from kit import ROOT, Result, write
from reference import PAGES

from mmlabelcheck import LabelCheckError

README = (ROOT / 'README.md').read_text()


def blocks(language):
    return re.findall(rf'```{language}\n(.*?)```', README, re.DOTALL)


def commands(program):
    return [
        line for block in blocks('sh') for line in block.splitlines() if line.startswith(program)
    ]


@pytest.mark.slow
def test_demo_and_the_commands_in_its_folder(project, monkeypatch):
    result = project.run('demo')
    assert result.status == 0, result.err
    assert 'error[class-order]' in result.out
    row = next(line for line in result.out.splitlines() if line.startswith('  triangle'))
    faulty, fixed = (float(word.rstrip('%')) for word in row.split()[-2:])
    assert faulty < 10 < 50 < fixed
    assert re.search(r"first suspect.*017.jpg:\n.*'square'.*'circle'", result.out)
    (message,) = blocks('text')
    assert set(message.splitlines()) - {'  ...'} <= set(result.out.splitlines())

    monkeypatch.chdir('mmlabelcheck-demo')
    assert commands('mmlabelcheck')
    for line in commands('mmlabelcheck'):
        if line.startswith('mmlabelcheck run'):  # it takes over the process
            subprocess.run(f'"{sys.executable}" -m {line}', shell=True, check=True)
        else:
            result = project.run(line.partition('#')[0])
            assert result.status == ('exits with 1' in line), (line, result.err)


def run_tutorial_line(project, monkeypatch, line):
    program, *words = line.partition('#')[0].split()
    if program == 'cd':
        monkeypatch.chdir(*words)
        return ''
    if program == 'python':
        done = subprocess.run([sys.executable, *words], capture_output=True, text=True)
        result = Result(done.returncode, done.stdout, done.stderr)
    else:
        result = project.run(line.partition('#')[0])
    assert result.status == line.endswith('# fails'), (line, result.err)
    return result.out + result.err


def hide_scores(text):
    """They and the box of a suspect differ a little from one version of torch to the next."""
    text = re.sub(r'\d+\.\.\d+', 'range', text)
    return re.sub(r' +\d+\.\d+ +', ' score ', text)


@pytest.mark.slow
@pytest.mark.parametrize('online', [False, pytest.param(True, marks=pytest.mark.weights)])
def test_tutorial(project, monkeypatch, online):
    page, output, outputs = (ROOT / 'docs/tutorial.md').read_text(), '', 0
    if not online:
        page = re.sub(r'```sh\n.*# downloads once\n```\n\n```text\n[^`]*```', '', page)
    for language, block in re.findall(r'```(\w+)\n(.*?)```', page, re.DOTALL):
        lines = block.splitlines()
        if language == 'sh':
            output = ''.join(run_tutorial_line(project, monkeypatch, line) for line in lines)
        elif language == 'python':
            write(lines[0].lstrip('# '), block)
        elif language == 'diff':
            path, old, new = Path(lines[0].lstrip('- ')), lines[1][1:], lines[2][1:]
            path.write_text(path.read_text().replace(old, new))
        else:
            printed = iter(hide_scores(output).splitlines())
            for line in hide_scores(block).splitlines():
                assert line == '...' or line in printed, (line, output)
            outputs += 1
    assert outputs


@pytest.mark.parametrize('name', PAGES)
def test_generated_pages_are_current(name):
    assert (ROOT / 'docs' / name).read_text('utf-8') == PAGES[name](), 'run `make docs`'


def test_config_snippets(project):
    hook, transform = blocks('python')
    project.seg(hook, values=(1, 2, 3))
    with pytest.raises(LabelCheckError, match='one-based-ids'):
        project.train()
    project.seg("custom_imports = dict(imports=['mmlabelcheck'])", transform, values=(1, 2, 3))
    with pytest.raises(LabelCheckError, match='the label 3 is out of range'):
        project.train()


@pytest.mark.parametrize(
    'page', [ROOT / 'README.md', *sorted(ROOT.glob('docs/*.md'))], ids=lambda page: page.name
)
def test_links(page):
    for target, anchor in re.findall(r'\]\(([^)#]*)#?([^)]*)\)', page.read_text()):
        if target.startswith('https://'):
            continue
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r'^#+ (.*)', Path(path).read_text(), re.MULTILINE)
            assert anchor in [
                re.sub('[,".]', '', heading).lower().replace(' ', '-') for heading in headings
            ]
