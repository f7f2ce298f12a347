import re
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from kit import classes, heads, photo, write

from mmlabelcheck.core.picture import Mark, Picture
from mmlabelcheck.report.name_tags import TAG_HEIGHT, place_tags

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
    assert page.all('script') == [{'type': 'module'}]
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


@pytest.mark.mostly_slow
@pytest.mark.parametrize(
    'lines, options, tone, headline',
    [
        ([], {}, 'good', 'No problems found'),
        ([], {'config_only': True}, 'warning', 'Not everything was checked'),
        ([heads('num_classes=2')], {}, 'error', '1 error: repair it before you train'),
    ],
)
def test_the_page_opens_with_its_verdict(project, lines, options, tone, headline):
    project.seg(*lines)
    project.check(html='report.html', **options)
    assert Page('report.html').all('header') == [{'class': f'verdict {tone}'}]
    assert f'<h1>{headline}</h1>' in Path('report.html').read_text()


def test_names_stay_inside_the_picture_and_cover_no_other():
    random = np.random.default_rng(0)
    for _ in range(20):
        corners = random.uniform(-10, 340, (40, 2))
        marks = [
            Mark('box', x, y, x + 30, y + 40, 'w' * random.integers(1, 40)) for x, y in corners
        ]
        covered = np.zeros((360, 360), int)
        tags = place_tags(Picture('', 360, 360, marks))
        for tag in tags:
            covered[tag.top : tag.top + TAG_HEIGHT, tag.left : tag.left + tag.width] += 1
        assert covered.max() == 1 and len(tags) > 15
        assert covered.sum() == sum(tag.width * TAG_HEIGHT for tag in tags)


def test_sizes_of_images_and_boxes_for_each_split(project):
    project.coco()
    project.check(html='report.html')
    text = Page('report.html').text
    assert '6 images of 96 x 64' in text and '18 boxes; the median is 22 pixels' in text
    assert '3 images of 96 x 64' in text and '9 boxes; the median is 22 pixels' in text


def test_the_objects_of_a_mask_are_its_regions(project):
    def two_squares(stripes):
        mask = np.zeros_like(stripes)
        mask[:10, :10], mask[20:30, 20:30] = 1, 2
        return mask

    project.seg(save=two_squares)
    project.check(html='report.html')
    assert '12 regions in the 6 masks measured; the median is 10 pixels' in Page('report.html').text
