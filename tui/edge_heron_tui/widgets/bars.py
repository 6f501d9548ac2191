"""Bars drawn in characters."""

from rich.text import Text

from edge_heron.reports.intervals import Interval

_EIGHTHS = " ▏▎▍▌▋▊▉"


def bar(
    value: float | None, top: float, width: int, interval: Interval | None = None, style: str = "cyan"
) -> Text:
    """Solid up to the interval's low end, then shaded to its high end, with a tick at the value."""
    if value is None or width < 1:
        return Text(" " * width)

    def cell(amount: float) -> float:
        return max(0.0, min(amount / top, 1.0)) * width

    if interval is None or cell(interval[1]) - cell(interval[0]) < 1:
        whole, part = divmod(round(cell(value) * 8), 8)
        return Text(("█" * whole + _EIGHTHS[part]).ljust(width)[:width], style)
    cells = list(("█" * round(cell(interval[0]))).ljust(round(cell(interval[1])), "░").ljust(width))
    cells[min(int(cell(value)), width - 1)] = "┃"
    return Text("".join(cells), style)
