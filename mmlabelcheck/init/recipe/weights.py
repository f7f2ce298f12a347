"""The weights that a host has released for one of its configs."""

from __future__ import annotations

import glob
import os
import re
from contextlib import suppress
from typing import Any

from mmlabelcheck.formats.common.class_lists import load_yaml_as_text
from mmlabelcheck.formats.common.text import read_text

_RESNET = re.compile(r'_(r\d+b?)[-_]')  # Those with a "b" have another stem.


def find_released_weights(config: str) -> str | None:
    """Return the address of the weights that the host's index lists for this config.

    The index has a file for each family, in the folder of its configs or one above.
    """
    folder, name = os.path.split(os.path.abspath(config))
    for parent in (folder, os.path.dirname(folder)):
        for path in glob.glob(os.path.join(glob.escape(parent), 'metafile.y*ml')):
            with suppress(ValueError, LookupError, TypeError, AttributeError):
                for model in _list_models(path):
                    weights = str(model.get('Weights')).strip()
                    if os.path.basename(model.get('Config', '')) == name and _fits(weights, name):
                        return weights
    return None


def _list_models(path: str) -> Any:
    index = load_yaml_as_text(read_text(path))
    return index if isinstance(index, list) else index['Models']


def _fits(weights: str, config: str) -> bool:
    """Return False if the two names show different ResNets, as they do in a few wrong entries."""
    wanted, offered = (_RESNET.search(os.path.basename(name)) for name in (config, weights))
    return weights.startswith('http') and not (wanted and offered and wanted[1] != offered[1])
