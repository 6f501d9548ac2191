"""A Heron-GIT checkpoint of any shape, with seeded random weights. As a program, of the real 7B shape.

python -m perf.random_heron TOKENIZER_MODEL OUT
"""

import json
import math
import shutil
import sys
import zlib
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file

from edge_heron_convert.checkpoint import Shape
from edge_heron_convert.heron_git.tensors import decoder_shapes, vision_shapes
from edge_heron_models.heron_git import Config

SHAPE_7B = {
    "model_type": "git_japanese_stablelm_alpha",
    "hidden_size": 4096,
    "num_attention_heads": 32,
    "num_hidden_layers": 32,
    "vocab_size": 65536,
    "max_position_embeddings": 2048,
    "layer_norm_eps": 1e-5,
    "rotary_emb_base": 10000,
    "rotary_pct": 0.25,
    "rotary_scale_base": 512,
    "vision_config": {
        "hidden_size": 1024,
        "intermediate_size": 4096,
        "num_attention_heads": 16,
        "num_hidden_layers": 24,
        "image_size": 336,
        "patch_size": 14,
    },
}


def write_checkpoint(
    raw_config: dict[str, Any], tokenizer: Path, out: Path, shards: int = 3, seed: int = 0
) -> None:
    config = Config.model_validate(raw_config)
    side = config.vision_config.image_size
    shapes = decoder_shapes(config, config.num_hidden_layers) | vision_shapes(config)
    total, done, homes = sum(map(math.prod, shapes.values())), 0, {}
    for name, shape in shapes.items():
        homes[name] = f"model-{done * shards // total + 1:05}-of-{shards:05}.safetensors"
        done += math.prod(shape)
    out.mkdir(parents=True)
    for shard in sorted(set(homes.values())):
        save_file({n: _draw(n, shapes[n], seed) for n, home in homes.items() if home == shard}, out / shard)
    preprocessor = {
        "size": {"shortest_edge": side},
        "crop_size": {"height": side, "width": side},
        "image_mean": [0.48145466, 0.4578275, 0.40821073],
        "image_std": [0.26862954, 0.26130258, 0.27577711],
    }
    shutil.copyfile(tokenizer, out / "tokenizer.model")
    (out / "config.json").write_text(json.dumps(raw_config))
    (out / "preprocessor_config.json").write_text(json.dumps(preprocessor))
    (out / "model.safetensors.index.json").write_text(json.dumps({"weight_map": homes}))


def _draw(name: str, shape: Shape, seed: int) -> torch.Tensor:
    """Scaled so that activations stay near 1, with norms far enough from the identity to matter."""
    noise = torch.randn(shape, generator=torch.Generator().manual_seed(zlib.crc32(name.encode()) + seed))
    if len(shape) == 1:
        noise = 0.2 * noise + name.endswith("weight")
    elif "embed_in" not in name:
        noise /= math.sqrt(math.prod(shape[1:]))
    return noise.half()


if __name__ == "__main__":
    write_checkpoint(SHAPE_7B, Path(sys.argv[1]), Path(sys.argv[2]))
