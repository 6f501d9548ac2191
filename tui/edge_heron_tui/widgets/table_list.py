"""A table with headings, whose rows can be chosen."""

from collections.abc import Sequence

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Vertical

from edge_heron_tui.widgets.row_list import RowList
from edge_heron_tui.widgets.text import Line

_LEAST_NAME_CELLS = 20


class TableList(Vertical):
    """The first column holds names. For lack of room they are shortened, and then the last columns go."""

    def __init__(self) -> None:
        super().__init__()
        self.rows, self._heading = RowList(self._row), Line(classes="heading")
        self._cells: Sequence[Sequence[Text]] = [[Text()]]
        self._natural = [0]

    def compose(self) -> ComposeResult:
        yield self._heading
        yield self.rows

    def show(
        self, headings: Sequence[Text], rows: Sequence[Sequence[Text]], cursor: int | None = None
    ) -> None:
        self._cells = [headings, *rows]
        self._natural = [max(cell.cell_len for cell in column) for column in zip(*self._cells, strict=True)]
        self.rows.styles.height = len(rows)
        self.rows.show(len(rows), cursor)
        self.on_resize()

    def on_resize(self) -> None:
        self._heading.show(self._row(-1, self.size.width))

    def _row(self, index: int, width: int) -> Text:
        names, *widths = self._natural
        while widths and min(names, _LEAST_NAME_CELLS) + sum(widths) + 2 * len(widths) > width:
            widths.pop()
        name, *cells = (cell.copy() for cell in self._cells[index + 1])
        name.truncate(
            max(1, min(names, width - sum(widths) - 2 * len(widths))), overflow="ellipsis", pad=True
        )
        for cell, cells_wide in zip(cells, widths, strict=False):
            cell.align("right", cells_wide)
        return Text("  ").join([name, *cells[: len(widths)]])
