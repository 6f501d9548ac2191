"""What the panes have in common."""

from textual.containers import Vertical

from edge_heron_tui.session import Session


class Pane(Vertical):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session = session

    async def reload(self) -> None:
        """The cache has changed since this pane was last in view, or while it is."""

    def enter(self) -> None:
        """The pane has come into view, and takes the focus."""
        next((widget for widget in self.query("*") if widget.focusable), self).focus()
