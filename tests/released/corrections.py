"""Where today's code rightly differs from what a release recorded. The records themselves never change."""

import re

_INTERVAL_END = re.compile(r".*(?:(?:intervals/\w+/(?P<end>[01]))|_(?P<side>low|high))")


def is_correction(path, old, new):
    if path.endswith("/many"):  # an argument may now be repeated
        return new is True
    if path.endswith("/--vision/default"):  # int8 where it drifts less than the decoder, and else fp32
        return (old, new) == ("fp32", "auto")
    if path.endswith("/cost_usd"):  # this run's written reference was paid for too
        return (str(old), round(float(new), 9)) == ("0.0075", 0.01125)
    if found := _INTERVAL_END.fullmatch(path):
        # Marks on two or three images agreed by chance, and made these too narrow. They may only have grown.
        was_too_narrow = old is not None and round(float(old), 2) in (62.59, 73.21, 66.67, 37.38, 84.84)
        lower = found["end"] == "0" or found["side"] == "low"
        return was_too_narrow and (float(new) < float(old)) == lower
    return False
