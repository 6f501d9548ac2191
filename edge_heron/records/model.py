"""How a user names a model under test."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from edge_heron_models.catalogue import DEFAULT_MODEL

Device = Literal["auto", "cpu", "gpu"]


@dataclass(frozen=True)
class Model:
    name: str | Path = DEFAULT_MODEL
    """A bundle, a GGUF file or its folder, a catalogue or hub name, or with `base_url` a server's model."""
    tiling: bool = True
    """Whether a SmolVLM bundle sees the image as tiles too, or only as one small overview."""
    mmproj: str | Path | None = None
    device: Device = "auto"
    threads: int | None = None
    max_memory: int | None = None
    """The most memory to use, in bytes. By default, what is free."""
    base_url: str | None = None
    """An OpenAI-compatible API. Images are sent to it; no environment variable can set this."""
    api_key_env: str | None = None
    parameters: Mapping[str, Any] = field(default_factory=dict)
    """Added to each request to `base_url`; None takes a default away."""
    tag: str | None = None
    """Joins a served model's cache key. Change it when the weights behind the name change."""
    max_cost: float | None = None
    """US dollars that one command may spend on a served model. By default, the same as a sync."""
    price: tuple[float, float] | None = None
    """A served model's US dollars for a million input and a million output tokens."""
    max_image_tokens: int | None = None
    """Scale each image down until it takes no more than this, for a model whose images vary in size."""
