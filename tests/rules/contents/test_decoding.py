"""An image is reported exactly if the host's own loader fails on it."""

import io

import numpy as np
import photos
import pytest
from kit import alarms, write
from PIL import Image

IMAGE = Image.fromarray(photos.shapes(1, (48, 32))[0])


def saved(image, kind):
    file = io.BytesIO()
    image.save(file, kind)
    return file.getvalue()


def damaged(data):
    return data[:200] + bytes(300) + data[500:]


FILES = {
    'short JPEG': saved(IMAGE, 'JPEG')[:-200],
    'short PNG': saved(IMAGE, 'PNG')[:-200],
    'damaged PNG': damaged(saved(IMAGE, 'PNG')),
    'damaged JPEG': damaged(saved(IMAGE, 'JPEG')),
    'GIF': saved(IMAGE, 'GIF'),
    'WebP': saved(IMAGE, 'WEBP'),
    'CMYK': saved(IMAGE.convert('CMYK'), 'JPEG'),
    'float TIFF': saved(Image.fromarray(np.asarray(IMAGE, np.float32)[..., 0]), 'TIFF'),
}


def loads(project, path='config.py'):
    try:
        return project.runner(path).val_dataloader.dataset[1]['inputs'].shape[1:] == (32, 48)
    except Exception:
        return False


@pytest.mark.mostly_slow
@pytest.mark.parametrize('backend', ['cv2', 'pillow'])
@pytest.mark.parametrize('kind', FILES)
def test_the_verdict_is_the_loaders(project, kind, backend):
    project.seg(f'_base_.val_dataloader.dataset.pipeline[0].imdecode_backend = {backend!r}')
    write('data/images/val/1.jpg', FILES[kind])
    found = [one for one in alarms(project.check()) if one['severity'] == 'error']
    assert [one['rule'] for one in found] == ([] if loads(project) else ['unreadable-files'])
    for fix in (fix for finding in found for fix in finding['fixes']):
        assert project.run(fix['command']).status == 0 and loads(project, 'config_fixed.py')


def test_a_jpeg_file_whose_rest_the_loader_makes_up(project):
    project.seg()
    whole = saved(IMAGE, 'JPEG')
    write('data/images/val/1.jpg', whole + b'a trailer, as cameras write one')
    assert not alarms(project.check())
    write('data/images/val/1.jpg', FILES['short JPEG'])
    (finding,) = alarms(project.check())
    assert finding['severity'] == ('warning' if loads(project) else 'error')
