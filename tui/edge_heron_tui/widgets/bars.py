"""Bars drawn in characters."""

from rich.text import Text

from edge_heron.scoring.intervals import Interval


def bar(
    value: float | None, top: float, width: int, interval: Interval | None = None, style: str = "cyan"
) -> Text:
    """Lower than its row, so that bars stay apart. Its interval is dim below the value, and a line above."""
    if value is None or width < 4:
        return Text(" " * width)

    low, middle, high = (
        round(max(0.0, min(amount / top, 1.0)) * width)
        for amount in ((interval or (value,))[0], value, (interval or (value,))[-1])
    )
    drawn = Text("■" * low, style) + Text("■" * (middle - low) + "─" * (high - middle), f"dim {style}")
    return Text.assemble(drawn, " " * (width - drawn.cell_len))
