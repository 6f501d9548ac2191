"""Bars and plots, drawn in characters."""

from collections.abc import Mapping, Sequence

from rich.console import RenderableType
from rich.text import Text
from textual.widget import Widget

from edge_heron.reports.charts import Dot
from edge_heron.scoring.intervals import Interval
from edge_heron.text.language import tr

_MARGIN = 5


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


class Plot(Widget):
    dots: Sequence[Dot] = ()
    labels: Mapping[str, Text] = {}

    def show(self, title: str, dots: Sequence[Dot], labels: Mapping[str, Text]) -> None:
        self.border_title, self.dots, self.labels = tr("Score against {cost}", cost=title), dots, labels
        self.border_subtitle = tr("letter: candidate, │: interval")
        self.refresh()

    def render(self) -> RenderableType:
        points = [(run, x, y, ends or (y, y)) for run, x, y, ends in self.dots if x and y is not None]
        width, height = self.size.width - _MARGIN - 1, self.size.height - 2
        if not points or min(width, height) < 2:
            return Text(tr("No scores yet."), "dim")
        right, bottom = 1.1 * max(point[1] for point in points), min(point[3][0] for point in points)
        top = max(bottom + 1, *(point[3][1] for point in points))

        def row_of(score: float) -> int:
            return round((top - score) / (top - bottom) * (height - 1))

        grid = [[Text(" ")] * width for _ in range(height)]
        taken = set[int]()
        for run, x, y, (low, high) in sorted(points, key=lambda point: point[1]):
            # Two that fall in one column stand side by side, so that neither is hidden.
            column = min(set(range(width)) - taken or {0}, key=lambda c: abs(c - x / right * (width - 1)))
            taken.add(column)
            for row in range(row_of(high), row_of(low) + 1):
                grid[row][column] = Text("│", "dim")
            grid[row_of(y)][column] = self.labels[run]
        ticks = {0: f"{top:.0f}", height - 1: f"{bottom:.0f}"}
        lines = [
            Text.assemble((f"{ticks.get(row, ''):>4} {'┤' if row in ticks else '│'}", "dim"), *cells)
            for row, cells in enumerate(grid)
        ]
        axis = [" " * _MARGIN + "└" + "─" * width, " " * _MARGIN + "0" + f"{right:.2g}".rjust(width)]
        return Text("\n").join([*lines, *(Text(line, "dim") for line in axis)])
