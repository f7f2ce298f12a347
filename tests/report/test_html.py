import re
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
from kit import classes, photo, write

MARKUP = '<script>alert(1)</script>'


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ''
        self.feed(Path(path).read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def all(self, name):
        return [attributes for tag, attributes in self.tags if tag == name]


def test_single_pixel_is_ringed_and_names_stay_text(project):
    project.seg(classes('background', MARKUP, 'stem'), train=12)
    mask = np.zeros((1000, 2000), np.uint8)
    mask[250, 1500] = 9
    write('data/masks/train/<b>.png', mask)
    photo('data/images/train/<b>.jpg', 2000, 1000)
    assert project.run('check config.py --html out/report.html').status == 1
    page = Page('out/report.html')
    ring = page.all('circle')[0]
    assert (round(float(ring['cx'])), round(float(ring['cy']))) == (270, 45)
    for words in (
        'x=1500, y=250',
        MARKUP,
        '<b>.png',
        'The share of each class',
        'trained as',
        'config.py:2',
    ):
        assert words in page.text
    assert not page.all('script')
    assert all(image['src'].startswith('data:') for image in page.all('img'))
    assert not re.search(r'https?:|href=', Path('out/report.html').read_text())


def test_boxes_are_drawn_with_the_names_that_they_train_under(project):
    project.coco(names=('fly', 'ant', 'bee'))
    project.check(html='report.html')
    examples = Path('report.html').read_text().split('Examples of each class')[1]
    assert re.findall(r'<h3>(\w+)', examples) == ['ant', 'bee', 'fly']
    assert examples.count('<img') == 18


def test_unreadable_samples_get_no_picture(project):
    project.seg()
    write('data/masks/train/0.png', b'broken')
    project.check(html='report.html')
    assert 'not an image' in Page('report.html').text
