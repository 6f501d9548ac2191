"""What the panes share."""

from dataclasses import dataclass, field

from edge_heron.records.decoding import Decoding
from edge_heron_tui.cache import Cache
from edge_heron_tui.launch import Launch
from edge_heron_tui.model_job import ModelJob
from edge_heron_tui.toasts import Toasts


@dataclass
class Session:
    launch: Launch
    cache: Cache
    toasts: Toasts
    model: str = ""
    """The one chosen under Start."""
    run: str = ""
    """The run in view, or the one that was started last."""
    beside: str | None = None
    """The run that is read beside it."""
    decoding: Decoding = field(default_factory=Decoding)
    """The length and prompt set under Start."""
    limit: int | None = None
    job: ModelJob | None = None
    """The last that any pane started. Only one model works at a time."""
    quants: dict[str, str] = field(default_factory=dict)
    """The precision last chosen for each checkpoint."""

    @property
    def active_job(self) -> ModelJob | None:
        return self.job if self.job and self.job.busy else None
