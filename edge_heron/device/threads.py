"""How long llama.cpp's threads spin before they sleep. See docs/performance.md."""

import os

_SPINS = "1000"


def limit_spinning() -> None:
    """OpenMP's default is milliseconds, which are wasted whenever another program holds a thread's core.

    Its runtimes read these once, as they load. What the user has set stays.
    """
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", _SPINS)
