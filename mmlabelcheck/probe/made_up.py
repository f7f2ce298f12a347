"""Hand a step a sample of our own making, which it cannot take for a real one."""

from __future__ import annotations

import os
import tempfile
from typing import Any, Callable

from mmlabelcheck.probe.watched import Results
from mmlabelcheck.sandbox.writes import trying_made_up_sample


def run_on_made_up(run: Callable[[Results], Any], sample: Results) -> Any:
    """A step may save a sample under its path, or keep it in a cache under its name."""
    with trying_made_up_sample():
        return run(_hide_paths(sample))


def _hide_paths(sample: Results) -> Results:
    hidden = dict(sample)
    for name, value in sample.items():
        if '_path' in str(name) and isinstance(value, (str, os.PathLike)):
            hidden[name] = os.path.join(tempfile.gettempdir(), f'made-up-{os.path.basename(value)}')
    if sample.get('mix_results'):
        hidden['mix_results'] = list(map(_hide_paths, sample['mix_results']))
    return hidden
