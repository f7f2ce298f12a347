"""The page of a check, in a real browser."""

import pytest

pytestmark = pytest.mark.browser


@pytest.mark.parametrize('values', [(1, 2, 3), (0, 1, 2, 3), (0, 128, 255)], ids=str)
def test_each_repair_is_on_the_first_screen_and_can_be_copied(project, open_page, values):
    project.seg(values=values)
    project.run('check config.py --html page.html')
    page = open_page('page.html')
    commands = page.locator('.finding').first.locator('.command:visible')
    bottoms = [one.bounding_box()['y'] + one.bounding_box()['height'] for one in commands.all()]
    assert bottoms and max(bottoms) <= 800
    assert ('(tested)' in page.inner_text('.repairs')) <= (len(bottoms) == 1)
    assert f'value {values[1]}' in page.locator('.finding .legend').first.inner_text()
    commands.first.locator('button').click()
    page.evaluate("document.body.append(document.createElement('input'))")
    page.focus('input')
    page.keyboard.press('Control+V')
    assert page.input_value('input') == commands.first.locator('pre').inner_text()
