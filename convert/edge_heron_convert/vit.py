"""Tensor names that the vision transformers of CLIP and SigLIP share."""

from edge_heron_convert.checkpoint import Shape


def with_biases(modules: dict[str, Shape]) -> dict[str, Shape]:
    """For each module, a weight of the given shape and a bias as long as its first axis."""
    shapes: dict[str, Shape] = {}
    for name, shape in modules.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    return shapes


def encoder_layers(prefix: str, layers: int, width: int, mlp: int) -> dict[str, Shape]:
    layer: dict[str, Shape] = {
        "layer_norm1": (width,),
        "layer_norm2": (width,),
        "mlp.fc1": (mlp, width),
        "mlp.fc2": (width, mlp),
        **{f"self_attn.{part}_proj": (width, width) for part in ("q", "k", "v", "out")},
    }
    return with_biases(
        {f"{prefix}encoder.layers.{i}.{name}": shape for i in range(layers) for name, shape in layer.items()}
    )
