"""Time whole processes."""

from __future__ import annotations

import subprocess
import sys
import time


def seconds(*words: str) -> float:
    """Return how long Python takes with these arguments."""
    start = time.perf_counter()
    done = subprocess.run([sys.executable, *words], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
    return time.perf_counter() - start
