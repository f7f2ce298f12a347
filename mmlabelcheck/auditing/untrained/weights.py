"""Find and read the weights of the backbone. Only this module downloads anything."""

from __future__ import annotations

import hashlib
import os
import re
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mmlabelcheck.core.errors import CannotRun, describe
from mmlabelcheck.hosts.openmmlab.runtime.environment import require

MODEL, _FILE = 'facebook/dinov2-small', 'model.safetensors'
_REVISION = 'ed25f3a31f01632728cabb09d1542f84ab7b0056'
# Transformers names the tensors on the left. The authors and timm name them as on the right.
_RENAMES = {
    'embeddings.cls_token': 'cls_token',
    'embeddings.position_embeddings': 'pos_embed',
    'embeddings.patch_embeddings.projection': 'patch_embed.proj',
    'encoder.layer': 'blocks',
    'attention.output.dense': 'attn.proj',
    'attention.attention': 'attn',
    'layer_scale1.lambda1': 'ls1.gamma',
    'layer_scale2.lambda1': 'ls2.gamma',
}


class Weights(NamedTuple):
    """The tensors of a DINOv2, under the names that its authors gave them."""

    tensors: dict[str, np.ndarray]
    path: str
    checksum: str


def read_weights(path: str | None) -> Weights:
    """Return the weights in this file. Without a path, return those of DINOv2-S."""
    path = path or _fetch_default()
    if not os.path.isfile(path):
        raise CannotRun(f'--backbone {path} is not a file. {spell_source()}')
    content, load = Path(path).read_bytes(), require('safetensors.numpy').load
    try:
        tensors = {_rename(name): tensor for name, tensor in load(content).items()}
    except Exception as error:
        raise CannotRun(
            f'{path} is damaged, or is no safetensors file: {describe(error)}. {spell_source()}'
        ) from error
    _join_attention(tensors)
    return Weights(tensors, path, hashlib.sha256(content).hexdigest())


def spell_source() -> str:
    """Return the sentence that says which file `--backbone` takes."""
    address = require('huggingface_hub').hf_hub_url(MODEL, _FILE, revision=_REVISION)
    return f'Fetch {address} (88 MB), and name that file with --backbone.'


def _fetch_default() -> str:
    hub = require('huggingface_hub')
    cached = hub.try_to_load_from_cache(MODEL, _FILE, revision=_REVISION)
    if isinstance(cached, str):
        return cached
    print(
        f'mmlabelcheck: downloading the weights of {MODEL} from Hugging Face (88 MB, Apache-2.0). '
        'This happens once, and none of your data is sent.',
        file=sys.stderr,
    )
    try:
        return str(hub.hf_hub_download(MODEL, _FILE, revision=_REVISION, token=False))
    except Exception as error:
        raise CannotRun(
            f'the weights of {MODEL} cannot be downloaded ({type(error).__name__}). '
            f'{spell_source()}'
        ) from error


def _rename(name: str) -> str:
    for old, new in _RENAMES.items():
        name = name.replace(old, new)
    return name


def _join_attention(tensors: dict[str, np.ndarray]) -> None:
    """Make one tensor of the three that Transformers has for query, key and value."""
    for name in [name for name in tensors if re.fullmatch(r'blocks\.\d+\.attn\.query\.\w+', name)]:
        parts = [name.replace('query', part) for part in ('query', 'key', 'value')]
        if all(part in tensors for part in parts):
            tensors[name.replace('query', 'qkv')] = np.concatenate([*map(tensors.pop, parts)])
