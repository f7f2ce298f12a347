"""Where Ultralytics looks for a dataset, and which images it lists."""

from __future__ import annotations

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Callable, Sequence

from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.core.paths import shorten_path
from mmlabelcheck.core.sources import Listing
from mmlabelcheck.formats.common.folders import IMAGE_SUFFIXES, files_under
from mmlabelcheck.formats.common.limits import MOST_LIST_BYTES
from mmlabelcheck.formats.common.text import (
    MARKED_UTF_8,
    name_encoding_mark,
    read_file,
    read_text,
    split_lines,
)

SUFFIXES = tuple(
    f'.{name}' for name in 'avif bmp dng heic heif jp2 jpeg jpg mpo png tif tiff webp'.split()
)


def label_path(image: str) -> str:
    before, found, after = (os.sep + image).rpartition(f'{os.sep}images{os.sep}')
    moved = f'{before}{os.sep}labels{os.sep}{after}'[1:] if found else image
    return os.path.splitext(moved)[0] + '.txt'


def datasets_folder() -> str:
    """Where it looks for a relative `path` that is not in the working folder."""
    from platformdirs import user_config_dir

    for folder in filter(None, (os.environ.get('YOLO_CONFIG_DIR'), user_config_dir())):
        with suppress(OSError, ValueError, KeyError, TypeError):
            settings = Path(folder, 'Ultralytics', 'settings.json').read_text(encoding='utf-8')
            return str(json.loads(settings)['datasets_dir'])
    return 'datasets'


def resolve_entry(base: str, entry: str, is_alone: bool) -> str:
    """It follows links, so the labels have to lie beside the real images."""
    path = os.path.join(base, entry)
    if is_alone and entry.startswith('../') and not os.path.exists(path):  # as Roboflow writes it
        path = os.path.join(base, entry[3:])
    return shorten_path(os.path.realpath(path)) if '\0' not in path else path


def listing_of(paths: Sequence[str], locate: Callable[[str], str]) -> Listing:
    images: list[str] = []
    passed_over: list[str] = []
    faults: list[tuple[int, str]] = []
    list_file = None
    for path in paths:
        if os.path.isdir(path):
            for file in files_under(path, (*SUFFIXES, *IMAGE_SUFFIXES)):
                (images if file.lower().endswith(SUFFIXES) else passed_over).append(file)
        elif os.path.exists(path):
            named, own = _read_list(path, locate)
            images += named
            if own:
                faults, list_file = own, path
        else:
            raise CannotRun(f'{path} does not exist; --root says where the data lies')
    return Listing(
        images,
        [label_path(image) for image in images],
        other_images=[file for file in passed_over if os.path.isfile(label_path(file))],
        list_file=list_file,
        list_faults=faults,
        skips_bad_lines=True,
    )


def _read_list(path: str, locate: Callable[[str], str]) -> tuple[list[str], list[tuple[int, str]]]:
    if (mark := name_encoding_mark(read_file(path, MOST_LIST_BYTES))) not in ('', MARKED_UTF_8):
        raise CannotRun(f'{path} is saved as {mark}; save it as UTF-8')
    text = read_text(path, MOST_LIST_BYTES)
    beside, images, faults = os.path.join(os.path.dirname(path), ''), [], []
    first = len(split_lines(text[: len(text) - len(text.lstrip())]))
    for number, line in enumerate(split_lines(text.strip()), first):
        if line.lower().endswith(SUFFIXES):
            image = line.replace('/', os.sep)
            images.append(beside + image[2:] if line.startswith('./') else locate(image))
        elif line.strip().lower().endswith(SUFFIXES):
            faults.append((number, f'{line[-80:]!r} ends in a space, so the image is left out'))
        elif line.strip() and not line.startswith('#'):
            faults.append((number, f'{line[-80:]!r} is no image that Ultralytics lists'))
    return images, faults
