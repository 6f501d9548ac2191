"""The line that always says where judging stands."""

from rich.text import Text

from edge_heron.plaintext import inert_line
from edge_heron.store.pending import Tally
from edge_heron_tui.syncer import Syncer
from edge_heron_tui.widgets.line import Line


class StatusLine(Line):
    def report(self, syncer: Syncer, network: bool, judge: str | None, counts: Tally) -> None:
        online = network if syncer.online is None else syncer.online
        text = Text(no_wrap=True, overflow="ellipsis")
        if syncer.on and syncer.online is None:
            text.append("◌ checking", "yellow")
        elif online:
            text.append("● online", "green")
        else:
            text.append("○ offline", "red")
        text.append(f"  {counts.pending:,} pending, {counts.judged:,} judged, ")
        text.append(f"{counts.failed:,} failed", "red" if counts.failed else "")
        text.append(f", ${counts.cost_usd:,.2f}  ")
        if not syncer.configured:
            text.append("no judge: press s", "yellow")
        elif not syncer.on:
            text.append("sync off: press s", "yellow")
        else:
            text.append(
                inert_line(f"sync on, cap ${syncer.options.max_cost:g}{f', {judge}' if judge else ''}"), "dim"
            )
        self.show(text)
