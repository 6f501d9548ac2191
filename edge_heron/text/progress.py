"""How far a step has come, in the same words on the command line and in the terminal UI."""

from edge_heron.events import Progress
from edge_heron.text.sizes import size_text


def progress_text(step: Progress) -> str:
    """Empty for one step of unknown length."""
    if step.unit == "bytes":
        return f"{size_text(step.done)} of {size_text(step.total)}"
    return f"{step.done}/{step.total}" if step.total > 1 else ""
