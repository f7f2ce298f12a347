"""The page of an audit, in a real browser."""

from pathlib import Path

import numpy as np
import pytest
import trained
from kit import classes
from PIL import Image
from reviews import read_rows, write_rows
from trained import CHECKPOINT, edit_masks, exchange

pytestmark = pytest.mark.browser
AUDIT = f'audit config.py {CHECKPOINT}'
NAMES = ('background', '=1+1', '</script><b>"é",葉')
NO_STORAGE = "Storage.prototype.setItem = () => { throw new Error('full'); };"


@pytest.fixture
def audited(segmentor):
    segmentor.config('segmentation', trained.SEGMENTOR, classes(*NAMES))
    edit_masks('train/5.png', exchange)
    edit_masks('val/2.png', lambda mask: mask * (mask != 1))
    assert segmentor.run(f'{AUDIT} --html audit.html --csv all.csv --top 6').status == 0
    return segmentor


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def save(page):
    with page.expect_download() as download:
        page.evaluate("document.getElementById('save').click()")
    return read_rows(download.value.path())


def list_verdicts(page):
    return page.locator('.suspect').evaluate_all('cards => cards.map((one) => one.dataset.verdict)')


def test_a_review_by_keys_is_saved_with_all_rows_and_corrects_the_masks(audited, open_page):
    page = open_page('audit.html')
    assert page.locator('.suspect:visible').count() == 3
    press(page, 'Enter', 'n')
    page.keyboard.type('=swapped, "twice"')
    press(page, 'Enter', 'c', 'Enter', 'w', 'w')
    rows = save(page)
    assert rows[0]['note'] == """'=swapped, "twice\"""" and rows[3]['verdict'] == ''
    blank = dict(verdict='', correct_class='', note='')
    assert [dict(row, **blank) for row in rows] == read_rows('all.csv') and len(rows) > 6
    result = audited.run(f'fix config.py -o new.py --reviewed {write_rows("saved.csv", rows)}')
    assert '2 x region given its class' in result.out and '1 x region ignored' in result.out
    truth = exchange(np.array(Image.open('data/masks/train/5.png')))
    assert np.array_equal(Image.open('new_labels/train/5.png'), truth)


def test_the_viewer_fills_the_screen_and_shows_what_the_legend_says(audited, open_page):
    page = open_page('audit.html')
    page.select_option('#kind', 'missing')
    page.locator('.suspect:visible').click()
    assert 'lacks its label' in page.inner_text('#question')
    note, picture = page.locator('#note').bounding_box(), page.locator('dialog .predicted svg')
    assert note['y'] + note['height'] <= 800 and picture.bounding_box()['height'] > 500
    assert picture.get_attribute('viewBox') == '0 0 48 32'
    page.mouse.move(900, 400)
    page.mouse.wheel(0, -100)
    page.wait_for_function("() => document.querySelector('dialog svg').viewBox.baseVal.width < 48")

    def count_pixels(colour):
        page.locator('dialog .sides').screenshot(path='seen.png')
        return (abs(np.array(Image.open('seen.png'), int)[..., :3] - colour).max(2) < 25).sum()

    swatch = page.locator('dialog .legend span', has_text=NAMES[1]).locator('i')
    colour = swatch.evaluate('one => one.style.background.match(/\\d+/g).map(Number)')
    press(page, 'z', '3')
    assert count_pixels(colour) > 20_000
    press(page, '4')
    assert count_pixels(colour) < 500 and count_pixels(trained.COLOURS[1]) > 20_000


def test_no_verdict_is_lost_to_a_second_tab_or_to_another_audit(audited, open_page):
    first, second = open_page('audit.html'), open_page('audit.html')
    press(first, 'Enter', 'w')
    second.locator('.suspect').nth(2).click()
    press(second, 'f')
    first.wait_for_function("() => document.querySelectorAll('.suspect[data-verdict=fine]').length")
    assert list_verdicts(open_page('audit.html'))[:4] == ['wrong', '', 'fine', '']
    verdicts = {(one['image'], one['x1']): one['verdict'] for one in save(first) if one['verdict']}
    audited.run(f'{AUDIT} --html other.html --top 50 --only 2.jpg')
    other = open_page('other.html')
    assert {
        (one['image'], one['x1']): one['verdict'] for one in save(other) if one['verdict']
    } == verdicts
    page = open_page('audit.html')
    page.check('#open')
    assert page.locator('.suspect:visible').count() == 1


def test_without_storage_it_warns_and_loads_what_a_spreadsheet_saved(audited, open_page):
    page = open_page('audit.html', NO_STORAGE)
    assert 'stores nothing' in page.inner_text('#alert')
    rows = read_rows('all.csv')
    rows[1].update(verdict='Wrong', correct_class=NAMES[2], note='a;b')
    rows[-1].update(verdict='fine')
    page.set_input_files('#load', write_rows('saved.csv', rows[::-1], 'utf-16', delimiter=';'))
    page.wait_for_selector('.suspect[data-verdict=wrong]')
    rows[1].update(verdict='wrong')
    assert save(page) == rows
    page.set_input_files('#load', Path('config.py'))
    page.wait_for_selector('#loaded:has-text("cannot be loaded")')
