"""The tables of the sweeps in the cache."""

from rich.console import Group
from rich.text import Text
from textual.app import ComposeResult
from textual.containers import VerticalScroll
from textual.widgets import Static

from edge_heron.reports.leaderboard import report
from edge_heron.reports.sweep_tables import advice_lines, sweep_tables
from edge_heron.reports.sweeps import sweeps
from edge_heron_tui.panes.pane import Pane

_NONE_YET = """\
No sweep yet. A sweep runs one model at several quantizations, and says which to ship:

  [b]edge-heron sweep smolvlm-256m --bench sample --no-tiling[/]"""


class SweepsPane(Pane):
    def compose(self) -> ComposeResult:
        self.detail = Static()
        with VerticalScroll():
            yield self.detail

    async def reload(self) -> None:
        found = await self.session.cache.read(lambda store: sweeps(store, report(store)))
        parts = [
            part
            for sweep in found.values()
            for part in (*advice_lines(sweep), Text(), *sweep_tables(sweep), Text())
        ]
        self.detail.update(Group(*parts) if parts else _NONE_YET)
