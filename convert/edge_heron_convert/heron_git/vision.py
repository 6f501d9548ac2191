"""CLIP and GIT's projection as one module, for export."""

from typing import Any

import torch
from transformers import CLIPVisionConfig, CLIPVisionModel
from transformers.modeling_utils import no_init_weights

from edge_heron_convert.checkpoint import Checkpoint
from edge_heron_convert.heron_git.tensors import CLIP, PROJECTION
from edge_heron_convert.onnx_file import load_weights
from edge_heron_models.heron_git import Config


class ImageEncoder(torch.nn.Module):
    def __init__(self, checkpoint: Checkpoint, config: Config) -> None:
        super().__init__()
        vision = config.vision_config
        self.config: Any = CLIPVisionConfig(**vision.model_dump(), attn_implementation="eager")
        with no_init_weights():
            tower = CLIPVisionModel(self.config).vision_model
        tower.post_layernorm = torch.nn.Identity()  # only the pooled output uses it
        self.tower = tower
        self.projection = torch.nn.Sequential(
            torch.nn.Linear(vision.hidden_size, config.hidden_size),
            torch.nn.LayerNorm(config.hidden_size, eps=vision.layer_norm_eps),
        )
        load_weights(self.tower, checkpoint, CLIP)
        load_weights(self.projection, checkpoint, PROJECTION)

    def forward(self, pixel_values: torch.Tensor) -> Any:
        # [1, 3, size, size] -> [1, tokens, vision_dim] -> [1, tokens, hidden_dim]
        return self.projection(self.tower(pixel_values).last_hidden_state)
