"""The table for a vendor, and the reports for a pull request."""

import csv
import re
import sys
from pathlib import Path

from kit import classes, heads, stripes, write

import mmlabelcheck

ODD_NAMES = 'background', '```\n::stop-commands::x', '@team <b>100%,</b>'


def read_rows(path='faults.csv'):
    with open(path, encoding='utf-8-sig', newline='') as file:
        return list(csv.DictReader(file))


def test_the_table_has_every_mask_with_its_split(project):
    project.seg(values=(0, 1, 7), train=60)
    assert project.run('check config.py --csv faults.csv').status == 1
    rows = read_rows()
    assert list(rows[0]) == ['rule', 'severity', 'split', 'path', 'detail']
    expected = {(path.parent.name, str(path)) for path in Path('data/masks').glob('*/*')}
    assert sorted((row['split'], row['path']) for row in rows) == sorted(expected)


def test_the_table_has_every_annotation(project):
    project.coco()
    with project.edit() as document:
        row = document['annotations'][0]
        document['annotations'] += [dict(row, id=900 + n, bbox=[n, 1, 0, 5]) for n in range(45)]
    mmlabelcheck.check('config.py', csv='faults.csv')
    ids = [re.match(r'annotation (\d+)', row['detail'])[1] for row in read_rows()]
    assert sorted(map(int, ids)) == list(range(900, 945))


def test_a_finding_without_files_has_a_row_and_a_name_is_no_formula(project):
    project.seg(heads('num_classes=2'))
    project.run('check config.py --csv faults.csv')
    assert [(row['rule'], row['path']) for row in read_rows()] == [('head-too-small', '')]
    write('=1+1/a.png', stripes((0, 7)))
    project.run('scan =1+1 --num-classes 3 --csv faults.csv')
    assert read_rows()[0]['path'].startswith("'=1+1")
    write('faults.csv', 'rule,severity,split,path,detail,done\n')
    assert 'choose a new name' in project.run('check config.py --csv faults.csv').err


def test_github_gets_the_line_and_no_name_starts_a_command(project):
    project.seg(classes(*ODD_NAMES), heads('num_classes=2'))
    result = project.run('check config.py --format github')
    first, last = result.out.splitlines()
    line = int(re.match(r'::error file=config.py,line=(\d+),title=head-too-small::', first)[1])
    assert 'num_classes=2' in Path('config.py').read_text().splitlines()[line - 1]
    assert result.status == 1 and '100%25,' in first and last.startswith('::notice ')


def test_markdown_keeps_every_name_in_a_code_block(project):
    project.seg(classes(*ODD_NAMES), heads('num_classes=2'))
    text = project.run('check config.py --format markdown').out
    outside = re.sub(r'^(`{3,})text\n.*?^\1$', '', text, flags=re.DOTALL | re.MULTILINE)
    assert '@team' in text and '````text' in text
    assert outside.split('\n', 1)[1].split() == ['**Error**', '`head-too-small`']


def test_a_notebook_gets_the_pictures_of_a_clean_check(project, monkeypatch):
    project.seg()
    monkeypatch.setitem(sys.modules, 'ipykernel', sys)
    assert 'data:image/jpeg' in mmlabelcheck.check('config.py')._repr_html_()
