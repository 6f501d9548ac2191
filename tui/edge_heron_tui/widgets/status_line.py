"""The line that always says where judging stands."""

from rich.text import Text

from edge_heron.store.pending import Tally
from edge_heron.text.inert import inert_line
from edge_heron_tui.background_sync import BackgroundSync
from edge_heron_tui.widgets.line import Line


class StatusLine(Line):
    def report(
        self, background_sync: BackgroundSync, network: bool, judge: str | None, counts: Tally
    ) -> None:
        online = network if background_sync.online is None else background_sync.online
        text = Text(no_wrap=True, overflow="ellipsis")
        if background_sync.on and background_sync.online is None:
            text.append("◌ checking", "yellow")
        elif online:
            text.append("● online", "green")
        else:
            text.append("○ offline", "red")
        text.append(f"  {counts.pending:,} pending, {counts.judged:,} judged, ")
        text.append(f"{counts.failed:,} failed", "red" if counts.failed else "")
        text.append(f", ${counts.cost_usd:,.2f}  ")
        if not background_sync.configured:
            text.append("no judge: press s", "yellow")
        elif not background_sync.on:
            text.append("sync off: press s", "yellow")
        else:
            text.append(
                inert_line(
                    f"sync on, cap ${background_sync.options.max_cost:g}{f', {judge}' if judge else ''}"
                ),
                "dim",
            )
        self.show(text)
