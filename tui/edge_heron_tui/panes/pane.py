"""What the panes have in common."""

from typing import TYPE_CHECKING, cast

from textual.containers import Vertical

if TYPE_CHECKING:
    from edge_heron_tui.app import HeronApp


class Pane(Vertical):
    @property
    def heron(self) -> "HeronApp":
        return cast("HeronApp", self.app)

    async def reload(self) -> None:
        """The cache has changed since this pane was last in view, or while it is."""

    def enter(self) -> None:
        """The pane has come into view, and takes the focus."""
        next((widget for widget in self.query("*") if widget.focusable), self).focus()
