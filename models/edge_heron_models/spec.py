"""What the runtime must know about any model, beside its weights."""

from pydantic import BaseModel, ConfigDict, PositiveFloat, PositiveInt


class Record(BaseModel):
    model_config = ConfigDict(frozen=True)


class XPos(Record):
    """The decay that xPos adds to rotary embeddings (Sun et al., 2022)."""

    rotary_dims: PositiveInt
    scale_base: PositiveFloat
    in_graph: bool = False
    """The decoder has the source's own weights, and nodes to edit. In format 1 its norms are folded."""


class BaseSpec(Record):
    tokenizer_file: str
    vocabulary: PositiveInt
    context_length: PositiveInt
    stop_ids: tuple[int, ...]
    image_size: PositiveInt
    image_mean: tuple[float, float, float]
    image_std: tuple[PositiveFloat, PositiveFloat, PositiveFloat]
    xpos: XPos | None = None
