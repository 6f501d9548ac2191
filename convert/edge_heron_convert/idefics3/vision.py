"""SmolVLM's vision tower and connector as one module, for export."""

from typing import Any

import torch
from transformers import Idefics3Config
from transformers.modeling_utils import no_init_weights
from transformers.models.idefics3.modeling_idefics3 import Idefics3Connector, Idefics3VisionTransformer

from edge_heron_convert.checkpoint import Checkpoint
from edge_heron_convert.idefics3.tensors import CONNECTOR, VISION
from edge_heron_convert.onnx_file import load_weights
from edge_heron_models.idefics3 import Config


class TileEncoder(torch.nn.Module):
    def __init__(self, checkpoint: Checkpoint, config: Config) -> None:
        super().__init__()
        whole = Idefics3Config(
            vision_config=config.vision_config.model_dump(),
            text_config=config.text_config.model_dump(include={"hidden_size", "num_attention_heads"}),
            scale_factor=config.scale_factor,
        )
        self.config: Any = whole.vision_config
        self.config._attn_implementation = "eager"
        with no_init_weights():
            self.tower = Idefics3VisionTransformer(self.config)
            self.connector = Idefics3Connector(whole)
        load_weights(self.tower, checkpoint, VISION)
        load_weights(self.connector, checkpoint, CONNECTOR)

    def forward(self, pixel_values: torch.Tensor) -> Any:
        # A tile is never padded, so patch i has position i. transformers works that out from a mask, with
        # a loop that does not export.
        embeddings = self.tower.embeddings
        # [1, 3, size, size] -> [1, patches, vision_dim]
        x = embeddings.patch_embedding(pixel_values).flatten(2).transpose(1, 2)
        x = self.tower.encoder(inputs_embeds=x + embeddings.position_embedding.weight)[0]
        return self.connector(self.tower.post_layernorm(x))  # -> [1, tile_tokens, hidden_dim]
