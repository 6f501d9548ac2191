"""Sizes in bytes, as people write them."""

import re
from contextlib import suppress


def size_text(size: float) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.{int(size < 1e8)}f} MB"


def parse_size(text: str) -> int:
    from pydantic import ByteSize, TypeAdapter

    with suppress(ValueError):
        if (size := TypeAdapter(ByteSize).validate_python(re.sub("(?i)i$", "iB", text.strip()))) >= 10**6:
            return int(size)  # less than that is a number whose unit was forgotten
    raise ValueError("write it with a unit, such as 5.2GB, 5GiB or 800MB")
