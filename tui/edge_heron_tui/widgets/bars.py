"""Bars drawn in characters."""

from rich.text import Text

from edge_heron.scoring.intervals import Interval

_EIGHTHS = " ▏▎▍▌▋▊▉"


def bar(
    value: float | None, top: float, width: int, interval: Interval | None = None, style: str = "cyan"
) -> Text:
    """Its interval is shaded: dark below the value, and light above it."""
    if value is None or width < 1:
        return Text(" " * width)

    def cell(amount: float) -> float:
        return max(0.0, min(amount / top, 1.0)) * width

    if interval is None or cell(interval[1]) - cell(interval[0]) < 1:
        whole, part = divmod(round(cell(value) * 8), 8)
        return Text(("█" * whole + _EIGHTHS[part]).ljust(width)[:width], style)
    solid = "█" * round(cell(interval[0]))
    return Text(solid.ljust(round(cell(value)), "▓").ljust(round(cell(interval[1])), "░").ljust(width), style)
