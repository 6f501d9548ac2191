"""Handing freed memory back between the stages of a conversion."""

import ctypes
import gc
import sys


def release_memory() -> None:
    gc.collect()
    if sys.platform == "linux":
        # glibc keeps freed tensors for reuse, and they would count against the next stage's peak.
        trim = getattr(ctypes.CDLL(None), "malloc_trim", None)
        if trim:
            trim(0)
