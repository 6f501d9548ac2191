"""The line that always says where judging stands."""

from rich.text import Text

from edge_heron.text.escaping import escaped_line
from edge_heron_tui.background_sync import BackgroundSync, Standing, has_network
from edge_heron_tui.widgets.text import Line


class StatusLine(Line):
    def report(self, sync: BackgroundSync, standing: Standing) -> None:
        """Online is said only of a judge that has answered."""
        text, counts = Text(no_wrap=True, overflow="ellipsis"), standing.counts
        if sync.online is not None:
            text.append(*(("● online", "green") if sync.online else ("○ offline", "red")))
        elif sync.on:
            text.append("◌ checking", "yellow")
        else:
            text.append("● network" if has_network() else "○ no network", "dim")
        # With no judge to wait for, any judge's marks count, as they do in the rows.
        others = 0 if sync.configured else standing.by_others
        elsewhere = f" ({standing.by_others:,} by other judges)" if standing.by_others != others else ""
        text.append(f"  {counts.pending - others:,} pending, {counts.judged + others:,} judged{elsewhere}, ")
        text.append(f"{counts.failed:,} failed", "red" if counts.failed else "")
        text.append(f", ${counts.cost_usd:,.2f}  ")
        if not sync.on:
            state = "sync off: press s" if sync.configured else "no judge: press s"
            text.append(state, "yellow" if counts.pending > others else "dim")
        else:
            judge = f", {standing.judge}" if standing.judge else ""
            text.append(escaped_line(f"sync on, cap ${sync.options.max_cost:g}{judge}"), "dim")
        self.show(text)
