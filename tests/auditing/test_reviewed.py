"""An audit that is given a review, and the tables of its page."""

import json
from pathlib import Path

import numpy as np
import pytest
from reviews import read_rows, write_rows
from scenes import write_backbone, write_config, write_scenes
from trained import edit_masks

import mmlabelcheck
from mmlabelcheck.auditing.report.score_tables import make_matrix, tabulate_classes
from mmlabelcheck.auditing.results import SplitScores


@pytest.mark.slow
def test_what_is_fine_stays_out_with_another_model_and_only_faults_are_handed_on():
    write_scenes({'train': 24, 'val': 8})
    write_config('masks')
    edit_masks('train/00[59].png', lambda mask: np.where(mask == 1, 2, mask))
    report = mmlabelcheck.audit('config.py', backbone=write_backbone(), csv='review.csv')
    assert 'data:image/jpeg' in report._repr_html_()
    rows = read_rows('review.csv')
    first = {Path(row['image']).stem: row for row in reversed(rows)}
    first['005'].update(verdict='fine')
    first['009'].update(verdict='wrong', correct_class='wedge')
    files = dict(reviewed=write_rows('done.csv', rows), csv='next.csv', coco='faults.json')
    again = mmlabelcheck.audit('config.py', backbone=write_backbone(width=128), **files)
    assert '005' not in [Path(one.image).stem for one in again.likely] and again.marked_fine == 1
    assert sorted(row['verdict'] for row in read_rows('next.csv') if row['verdict']) == [
        'fine',
        'wrong',
    ]
    document = json.loads(Path('faults.json').read_text())
    assert [image['file_name'] for image in document['images']] == ['009.jpg']
    assert document['categories'][-1]['name'] == 'suggested: wedge'
    edit_masks('train/009.png', lambda mask: np.where(mask == 2, 3, mask))
    last = mmlabelcheck.audit('config.py', backbone='tiny.safetensors', reviewed='done.csv')
    left = [one.box for one in last.likely if Path(one.image).stem == '009']
    assert len(left) == 1 and round(left[0][0]) != int(first['009']['x1'])


def test_among_40_classes_the_worst_is_shown_with_its_mistakes_in_both_directions():
    confusion = np.diag([*range(50_000, 10_000, -1000), 0]) + 0
    confusion[:30, :30] += 100
    confusion[39, [39, 35]], confusion[33, 39] = (5, 95), 40
    right = confusion.diagonal()[:-1]
    ious = right / (confusion.sum(0)[:-1] + confusion.sum(1)[:-1] - right)
    names = [f'c{label}' for label in range(40)]
    scores = SplitScores('val', 'pixels', names, 9, confusion, ious, np.ones(40, int), np.ones(40))
    matrix, first = make_matrix(scores), tabulate_classes(scores).rows[0]
    assert matrix.names[0] == 'c39' and {'c35', 'c33'} < set(matrix.names) and matrix.left_out == 20
    assert (first[0], first[-2][:3], first[-1][:3]) == ('c39', 'c35', 'c33')
