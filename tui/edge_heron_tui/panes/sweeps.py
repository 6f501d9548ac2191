"""A sweep's recommendation, its table and its plots."""

import math
import string
from functools import partial
from itertools import cycle
from typing import ClassVar

from rich.console import Group, RenderableType
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, VerticalScroll
from textual.widgets import Static

from edge_heron.records.sweeps import COLUMNS, Candidate
from edge_heron.reports.charts import sweep_dots
from edge_heron.reports.leaderboard import report
from edge_heron.reports.sweep_tables import TABLES, columns_of, marked, sweep_notes, sweep_title
from edge_heron.reports.sweeps import Sweep, sweeps
from edge_heron.reports.tables import line, table
from edge_heron.text.escaping import pasteable
from edge_heron_tui.panes.pane import Pane, ReadRun, titled
from edge_heron_tui.widgets.charts import Plot
from edge_heron_tui.widgets.text import prose

_NONE_YET = """No sweep yet. A sweep tries several models and quantizations, and says which to ship.

Under Start (1), tick the models with Space, and then press Enter on a benchmark."""
_FRAME = 5  # columns of border, padding and scrollbar
_ORDERS = ["model", *(name for name, column in COLUMNS.items() if column.table == "main")]


def _rank(order: str, candidate: Candidate) -> float:
    """The best first, and those with no figure last."""
    if order not in COLUMNS:
        return 0
    if (value := getattr(candidate, order)) is None or (order == "bytes" and not value):
        return math.inf
    return float(-value if COLUMNS[order].unit in ("score", "share") else value)


class SweepsPane(Pane):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("o", "order", "Order", tooltip="Sort the table by the next column"),
        Binding("d", "differing", "Differ", tooltip="Read where the best two differ"),
        Binding("v", "earlier", "Earlier", tooltip="Show an earlier sweep"),
        Binding("w", "app.sweep", "New"),
        Binding("h", "app.act('page')", "Page"),
    ]

    def compose(self) -> ComposeResult:
        self._sweeps, self._at, self._order = dict[str, Sweep](), 0, 0
        self._advice, self._table, self._notes = (
            titled(Static(), title) for title in ("Recommendation", "Candidates", "Details")
        )
        self._plots = [titled(Plot(), "") for column in COLUMNS.values() if column.axis]
        self._plot_row = Horizontal(*self._plots, classes="plots")
        yield VerticalScroll(self._advice, self._table, self._plot_row, self._notes)

    @property
    def sweep(self) -> Sweep | None:
        return list(self._sweeps.values())[-1 - self._at % len(self._sweeps)] if self._sweeps else None

    async def reload(self) -> None:
        found = await self.session.cache.read(lambda store: sweeps(store, report(store)))
        self._sweeps, self._at = found, self._at if list(found) == list(self._sweeps) else 0
        self._show()

    def on_resize(self) -> None:
        self._show()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return len(self._sweeps) >= {"earlier": 2, "order": 1, "differing": 1}.get(action, 0)

    def action_order(self) -> None:
        assert self.sweep is not None
        shown = columns_of(self.sweep, "main")
        self._order = (self._order + 1) % len(_ORDERS)
        while self._order and COLUMNS[_ORDERS[self._order]].heading not in shown:
            self._order = (self._order + 1) % len(_ORDERS)
        self._show()

    def action_earlier(self) -> None:
        self._at += 1
        self._show()

    def action_differing(self) -> None:
        """The choice, beside the best of another model."""
        assert self.sweep is not None
        ran = sorted((c for c in self.sweep.candidates if c.run), key=lambda c: -(c.score or 0))
        first = self.sweep.choice or ran[0]
        rivals = sorted((c for c in ran if c is not first), key=lambda c: c.model == first.model)
        self.post_message(ReadRun(first.run, rivals[0].run if rivals else None))

    def _show(self) -> None:
        sweep = self.sweep
        order = _ORDERS[self._order]
        sorted_by = COLUMNS[order].heading if order in COLUMNS else None
        self._table.display = self._plot_row.display = self._notes.display = sweep is not None
        self.refresh_bindings()
        if sweep is None:
            self._advice.update(prose(_NONE_YET))
            return
        choice, letters = sweep.choice, cycle(string.ascii_uppercase)
        self.session.run = choice.run if choice else self.session.run
        labels = {
            c.name: Text(next(letters), "bold green" if c is choice else "bold") for c in sweep.candidates
        }
        ordered = sorted(sweep.candidates, key=partial(_rank, order))

        def rows(table_name: str, without: str = "") -> RenderableType:
            shown = {name: cell for name, cell in columns_of(sweep, table_name).items() if name != without}
            cells = (
                [
                    f"{labels[c.name]} {c.name if c is choice else marked(sweep, c)}",
                    *(cell(c) for cell in shown.values()),
                ]
                for c in ordered
            )
            made = table(
                [TABLES[table_name], *(f"{name} ▾" if name == sorted_by else name for name in shown)], cells
            )
            for row, candidate in zip(made.rows, ordered, strict=True):
                row.style = "bold green" if candidate is choice else "dim" if candidate.excluded else ""
            return made

        headline = [line(sweep.card.headline, "bold green")]
        warnings = (prose(remark, "yellow") for remark in sweep.remarks)
        self._advice.update(Group(*headline, prose(sweep.reason), *map(prose, sweep.evidence), *warnings))
        deciding, console = rows("main"), self.app.console
        needed = console.measure(deciding, options=console.options.update_width(999)).maximum
        if needed > self.app.size.width - _FRAME:
            deciding = rows("main", without="top-1")
        self._table.update(deciding)
        self._table.border_subtitle = line(
            sweep.benchmark + (f", scores by {sweep.judge}" if sweep.judge else "")
        )
        by_run = {c.run: labels[c.name] for c in sweep.candidates}
        for plot, (title, dots) in zip(self._plots, sweep_dots(sweep.candidates).items(), strict=True):
            plot.show(title, dots, by_run)
        command = choice.serve if choice else None
        serve = [prose("To serve it", "bold"), prose(pasteable(command) + "\n")] if command else []
        notes = (
            prose(note, "dim")
            for note in (sweep_title(sweep), *sweep_notes(sweep))
            if note not in sweep.remarks
        )
        self._notes.update(Group(*serve, rows("timing"), Text(), *notes))
