"""Runs ranked, with their bars, and compared."""

from collections.abc import Iterator
from contextlib import suppress
from typing import ClassVar

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text
from textual import on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.widgets import Static

from edge_heron.reports.boards import Board, boards
from edge_heron.reports.charts import ceiling
from edge_heron.reports.comparing import Comparisons, JudgePair, RunPair, compare
from edge_heron.reports.figures import device_facts, interval_text, score_text, signs_text, tally_text
from edge_heron.reports.leaderboard import RunReport, report, score_in
from edge_heron.reports.tables import difference_tables, field_tables, line, verdict_lines
from edge_heron.text.escaping import pasteable
from edge_heron_models.errors import EdgeHeronError
from edge_heron_tui.panes.pane import Pane, ReadRun, titled
from edge_heron_tui.widgets.charts import bar
from edge_heron_tui.widgets.row_list import RowList
from edge_heron_tui.widgets.text import prose


class ScoresPane(Pane):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("c", "pin", "Compare with", tooltip="Compare the other runs with this one"),
        Binding("enter", "read", "Read"),
        Binding("e", "app.act('export')", "Export"),
        Binding("h", "app.act('page')", "Page"),
    ]

    def compose(self) -> ComposeResult:
        self.lines: list[tuple[Board, RunReport | None]] = []
        """A board's title, and then each of its runs."""
        self._pinned: str | None = None
        self.rows, self.detail = RowList(self._row), Static()
        yield titled(self.rows, "Runs")
        yield titled(VerticalScroll(self.detail), "Comparison and details", "detail")

    def on_resize(self) -> None:
        most = self.size.height // (3 if self.size.height < 30 else 2)
        self.rows.styles.height = 2 + max(1, min(len(self.lines), most))

    @property
    def chosen(self) -> tuple[Board, RunReport] | None:
        """On a title, the board's leader."""
        if not self.lines:
            return None
        board, entry = self.lines[self.rows.cursor]
        return board, entry or board.entries[0]

    async def reload(self) -> None:
        ranked, before = boards(await self.session.cache.read(report)), self.chosen
        name = self.session.run
        judge = before[1].judge_key if before and before[1].name == name else None
        self.lines = [(board, entry) for board in ranked for entry in (None, *board.entries)]
        entries = [entry for board in ranked for entry in board.entries]
        self._name_width = 2 + max((line(entry.name).cell_len for entry in entries), default=0)
        self._count_width = max((len(_count(entry)) for entry in entries), default=0)
        likeness = [
            (e is not None and e.name == name, e is not None and (judge is None or e.judge_key == judge))
            for _, e in self.lines
        ]
        self.on_resize()
        self.rows.show(len(self.lines), likeness.index(max(likeness)) if likeness else 0)
        await self._show_detail()

    async def action_pin(self) -> None:
        if self.chosen:
            self._pinned = None if self._pinned == self.chosen[1].name else self.chosen[1].name
            self.rows.refresh()
            await self._show_detail()

    def action_read(self) -> None:
        if self.chosen:
            self.post_message(ReadRun(self.chosen[1].name))

    def _row(self, index: int, width: int) -> Text:
        board, entry = self.lines[index]
        if entry is None:
            return line(board.title, "bold")
        interval = entry.score_interval
        name = line(("◆ " if entry.name == self._pinned else "") + entry.name)
        room = width - 24 - min(self._count_width, 18) - (8 if width > 100 else 0)
        name.truncate(max(8, min(self._name_width, room)), overflow="ellipsis", pad=True)
        figures = f" {score_text(entry.score):>6} {interval_text(interval):<11} " if entry.judge else " "
        row = Text.assemble(f"{board.rank(entry) or '-':>2} ", name, figures)
        if entry.judge:
            bar_width = min(50, width - row.cell_len - 1 - self._count_width)
            row += bar(entry.score, ceiling(board.entries), bar_width, interval) + " "
        return row + Text(_count(entry), "dim")

    @on(RowList.Moved)
    async def _show_detail(self) -> None:
        if self.chosen is None:
            self.detail.update("No runs yet. Press 1 to start one.")
            return
        board, entry = self.chosen
        self.session.run = entry.name
        found = await self._comparisons(board, entry)
        pairs: list[RunPair | JudgePair] = [*found.pairs, *(p for p in found.judges if p.run == entry.name)]
        # Every verdict first, so that it is in view on the smallest screen.
        parts: list[RenderableType] = [part for pair in pairs for part in (*verdict_lines(pair), Text())]
        parts += [*self._bars(board, entry), *(prose(remark, "dim") for remark in board.remarks)]
        parts += field_tables(entry)
        for pair in pairs:
            parts += [Text(), line(f"A: {pair.a}   B: {pair.b}", "bold"), *difference_tables(pair)]
        if signs := signs_text(entry):
            parts += [prose("\nSigns of trouble", "bold"), prose(signs)]
        if facts := device_facts(entry):
            listed = ", ".join(f"{name} {value}" for name, value in facts.items())
            parts += [prose("\nOn the device", "bold"), prose(listed)]
        parts += [prose("\nTo reproduce", "bold"), prose("\n".join(map(pasteable, entry.reproduce)), "dim")]
        self.detail.update(Group(*parts))

    async def _comparisons(self, board: Board, entry: RunReport) -> Comparisons:
        rivals = [other.name for other in board.entries if other is not entry and other.judged]
        names = [entry.name, *([name for name in rivals if name == self._pinned] or rivals[:1])]
        judges = sum(other is not None and other.name == entry.name for _, other in self.lines)
        if rivals or judges > 1:
            with suppress(EdgeHeronError):  # no question has been marked in both yet
                return await self.session.cache.read(lambda store: compare(store, names, entry.judge))
        return Comparisons([], [], [])

    def _bars(self, board: Board, entry: RunReport) -> Iterator[RenderableType]:
        if entry.scores is None:
            if entry.withheld:  # the board's remarks say why
                return
            yield prose(
                "No verdict has marks yet." if entry.judge else "Not judged yet; the status line says why."
            )
            return
        table, top = Table.grid(padding=(0, 1)), ceiling(board.entries)
        for justify in ("left", "right", "left", "left"):
            table.add_column(justify=justify, no_wrap=True, max_width=16 if not table.columns else None)
        width = max(10, min(80, self.app.size.width - 46))
        for names, subcategory in ((entry.categories, False), (list(entry.subcategories or ()), True)):
            for name in names:
                score, interval = score_in(entry, name, subcategory)
                drawn = bar(score, top, width, interval, "blue" if subcategory else "cyan")
                table.add_row(line(name), score_text(score), Text(interval_text(interval), "dim"), drawn)
        yield table


def _count(entry: RunReport) -> str:
    if entry.by_rule:
        return tally_text(entry)
    if not entry.judge:
        return f"{entry.answered}/{entry.questions} answered"
    return f"{entry.judged}/{entry.questions} {'marked' if entry.by_hand else 'judged'}"
