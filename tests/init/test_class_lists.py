"""Lists of classes, as spreadsheets and editors save them again."""

import os
import random
from contextlib import suppress

import pytest
from kit import write
from mangling import mangled

from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.formats.common.class_lists import read_exported_classes
from mmlabelcheck.formats.common.export_folder import ExportFolder


def read(name, text):
    write(f'x/{name}', text)
    return read_exported_classes(ExportFolder('x'))


@pytest.mark.parametrize(
    'name, text',
    [
        ('class_dict.csv', 'name,r,g,b\nsky,1,2,3\n"a, b",4,5,6\n'),
        ('class_dict.csv', 'sep=;\nB;G;R;Class name\n3;2;1;sky\n;;;\n6.0;5;4;a, b\n'),
        ('class_dict.csv', 'name\tred\tgreen\tblue\r\nsky\t1\t2\t3\r\na, b\t4\t5\t6'),
        ('labelmap.txt', '# label:color_rgb\nsky: 1 , 2 , 3 ::\na, b:4,5,6::\n'),
    ],
)
def test_colours(name, text):
    assert read(name, text)[:2] == (['sky', 'a, b'], [(1, 2, 3), (4, 5, 6)])


def test_values():
    found = read('_classes.csv', 'Class;Pixel Value\nsky;0\nroad;2.0\n')
    assert found[:2] == (['sky', 'road'], [0, 2])


def test_tags_of_whole_images_are_no_list():
    assert read('_classes.csv', 'filename, cat, dog\na.jpg, 0, 1\n') is None


@pytest.mark.parametrize(
    'name, text, words',
    [
        ('_classes.csv', 'Pixel Value, Class\n0, sky\nn/a, road', 'line 3 has'),
        ('class_dict.csv', 'sky,1,2,3', 'titles of the columns name, r, g'),
        ('labelmap.txt', 'sky:1,2,3::\nroad:4;5;6::', 'road:4;5;6'),
        ('data.yaml', 'names:\n\t0: sky', 'line 2'),
        ('data.yaml', 'names: classes.txt', 'no list of names'),
    ],
)
def test_the_fault_is_named(name, text, words):
    with pytest.raises(CannotRun, match=words):
        read(name, text)


@pytest.mark.parametrize(
    'name, text',
    [
        ('class_dict.csv', 'name,r,g,b\nsky,1,2,3\nroad,4,5,6\n'),
        ('label_colors.txt', '1 2 3 sky\n4 5 6 road\n'),
        ('classes.txt', '0 sky\n1 road\n'),
    ],
)
def test_mangled_lists_are_read_or_refused(name, text):
    dice = random.Random(1)
    for _ in range(int(os.environ.get('FUZZ_ROUNDS', 100))):
        with suppress(CannotRun):
            found = read(name, mangled(text.encode(), dice))
            assert found is None or len(found.values) in (0, len(found.names))


@pytest.mark.parametrize('text', ['2 dog\n0 soil\n1 cat', 'soil,cat,dog\n', 'soil; cat; dog;'])
def test_names_in_any_order_of_ids_or_on_one_line(text):
    assert read('classes.txt', text).names == ['soil', 'cat', 'dog']


def test_a_title_among_colours_is_no_class():
    with pytest.raises(CannotRun, match="'Our classes' is not of the form"):
        read('labelmap.txt', 'Our classes\nsky:1,2,3::\nroad:4,5,6::\n')
