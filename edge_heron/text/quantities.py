"""Counts, sizes and progress, as people write them."""

import re
from contextlib import suppress

from edge_heron.events import Progress
from edge_heron.text.language import tr


def counted(number: int, noun: str) -> str:
    return tr("{n} " + noun + "s" * (number != 1), n=f"{number:,}")


def size_text(size: float) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.{int(size < 1e8)}f} MB"


def parse_size(text: str) -> int:
    from pydantic import ByteSize, TypeAdapter

    with suppress(ValueError):
        if (size := TypeAdapter(ByteSize).validate_python(re.sub("(?i)i$", "iB", text.strip()))) >= 10**6:
            return int(size)  # less than that is a number whose unit was forgotten
    raise ValueError("write it with a unit, such as 5.2GB, 5GiB or 800MB")


def progress_text(step: Progress) -> str:
    """Empty for one step of unknown length."""
    if step.unit == "bytes":
        return tr("{done} of {total}", done=size_text(step.done), total=size_text(step.total))
    return f"{step.done}/{step.total}" if step.total > 1 else ""
