"""What the command line asked of the UI."""

from dataclasses import dataclass, field
from pathlib import Path

from edge_heron.jobs.sync.options import SyncOptions
from edge_heron.records.model import Model


@dataclass(frozen=True)
class Launch:
    db: Path
    model: str | None = None
    bench: str | None = None
    settings: Model = field(default_factory=Model)
    """The device, memory and tiling of every model. Its name is not used."""
    max_new_tokens: int | None = None
    sync: SyncOptions = field(default_factory=SyncOptions)
    sync_at_start: bool = True
    encoding: str | None = None
    sync_unasked: bool = False
