"""The help: first for the pane in view, and then the keys that work anywhere."""

from collections.abc import Sequence

from rich.console import Group
from rich.table import Table
from rich.text import Text

from edge_heron.text.language import phrase, tr, translated
from edge_heron_tui.screens.dialogs import Note
from edge_heron_tui.widgets.text import prose

Help = Sequence[tuple[str, str]]
"""A key or a symbol, and what it means."""
_ANYWHERE: Help = (
    ("1–7", phrase("Go to a pane. In a text field, press Esc first.")),
    ("Tab", phrase("Go to the next field or list.")),
    ("w", phrase("Sweep the models that are ticked under Start.")),
    ("p  x", phrase("Pause or stop the model that is at work.")),
    ("m  u", phrase("Mark answers yourself: all of them, or only the unclear ones.")),
    ("e  r  Del", phrase("Export, rename or remove the run in view.")),
    ("h", phrase("Write the report as one HTML page.")),
    ("s  J", phrase("Turn background judging on or off, or change the judge.")),
    ("t  Ctrl+P", phrase("Switch between light and dark, or open the command palette.")),
    ("q", phrase("Quit. Finished answers, references and verdicts are always kept.")),
)


def help_for(title: str, own: Help) -> Note:
    def table(rows: Help) -> Table:
        grid = Table.grid(padding=(0, 2))
        grid.add_column(style="bold", no_wrap=True, min_width=9)
        grid.add_column(ratio=1)
        for key, meaning in rows:
            grid.add_row(Text(key), prose(translated(meaning)))
        return grid

    return Note(
        tr("Help: {pane}", pane=title),
        Group(table(own), prose("\n" + tr("Anywhere"), "bold"), table(_ANYWHERE)),
    )
