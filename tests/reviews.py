"""Reviews, as a person fills them in."""

import csv


def read_rows(path):
    with open(path, encoding='utf-8-sig', newline='') as file:
        return list(csv.DictReader(file))


def write_rows(path, rows, encoding='utf-8', **dialect):
    with open(path, 'w', encoding=encoding, newline='') as file:
        table = csv.DictWriter(file, rows[0], restval='', **dialect)
        table.writeheader()
        table.writerows(rows)
    return path


def make_row(image, kind, given, box, verdict='wrong', correct_class='', **cells):
    row = dict(image=image, kind=kind, given=given, verdict=verdict, correct_class=correct_class)
    new_box = dict(zip(('new_x1', 'new_y1', 'new_x2', 'new_y2'), cells.pop('new_box', [''] * 4)))
    return {**row, 'suggested': '', **dict(zip(('x1', 'y1', 'x2', 'y2'), box)), **new_box, **cells}
