"""The weights that a host has released for one of its configs."""

from __future__ import annotations

import glob
import os
from contextlib import suppress

from mmlabelcheck.formats.common.class_lists import load_yaml_as_text
from mmlabelcheck.formats.common.text import read_text


def find_released_weights(config: str) -> str | None:
    """The model index has a file for each family, in the folder of its configs or one above."""
    folder, name = os.path.split(os.path.abspath(config))
    for parent in (folder, os.path.dirname(folder)):
        for path in glob.glob(os.path.join(glob.escape(parent), 'metafile.y*ml')):
            with suppress(ValueError, LookupError, TypeError, AttributeError):
                for model in load_yaml_as_text(read_text(path))['Models']:
                    weights = str(model.get('Weights')).strip()
                    if os.path.basename(model.get('Config', '')) == name and weights.startswith(
                        'http'
                    ):
                        return weights
    return None
