"""Heron-GIT for the converter."""

from pathlib import Path
from typing import Any

import torch
from sentencepiece import SentencePieceProcessor
from transformers import CLIPVisionConfig, CLIPVisionModel
from transformers.modeling_utils import no_init_weights

from edge_heron.remote import hub
from edge_heron_convert.checkpoint import Checkpoint, Shape
from edge_heron_convert.family import Family, OpenFamily
from edge_heron_convert.gguf_file import DecoderPlan
from edge_heron_convert.heron_git import tensors
from edge_heron_convert.heron_git.decoder import decoder_plan
from edge_heron_convert.heron_git.reference import HeronGitReference
from edge_heron_convert.heron_git.tensors import CLIP, PROJECTION
from edge_heron_convert.onnx_file import load_weights
from edge_heron_convert.source import Source
from edge_heron_models import heron_git
from edge_heron_models.errors import EdgeHeronError
from edge_heron_models.heron_git import Config, HeronGitSpec, PreprocessorConfig
from edge_heron_models.settings import image_settings, parse_settings
from edge_heron_models.spec import XPos


class HeronGit(Family):
    unused_tensors = tensors.UNUSED

    def __init__(self, source: Source, raw_config: dict[str, Any]) -> None:
        self._config = config = parse_settings(Config, raw_config, source.folder / "config.json")
        self.layers = config.num_hidden_layers
        self.cell_bytes = 4 * config.hidden_size * self.layers
        self.least_image_tokens = config.vision_config.tokens
        self.tokenizer = _find_tokenizer(source)
        pieces = _read_tokenizer(self.tokenizer, config)
        pixels, path = image_settings(PreprocessorConfig, source.folder)
        side = config.vision_config.image_size
        if {pixels.size.shortest_edge, pixels.crop_size.height, pixels.crop_size.width} != {side}:
            raise EdgeHeronError(f"{path}: its sizes differ from the encoder's image_size of {side}")
        # The ids come from the tokenizer: config.json's bos_token_id and added_tokens.json are wrong in v1.
        self.spec = HeronGitSpec(
            tokenizer_file=heron_git.TOKENIZER_FILE,
            vocabulary=config.vocab_size,
            context_length=config.max_position_embeddings,
            stop_ids=tuple(token for token in (pieces.pad_id(), pieces.eos_id()) if token >= 0),
            image_size=side,
            image_mean=pixels.image_mean,
            image_std=pixels.image_std,
            xpos=XPos(rotary_dims=config.rotary_dims, scale_base=config.rotary_scale_base, in_graph=True),
            image_tokens=config.vision_config.tokens,
            bos_id=pieces.bos_id(),
            prompt=heron_git.PROMPT,
            max_length=heron_git.MAX_LENGTH,
        )

    def vision_shapes(self) -> dict[str, Shape]:
        return tensors.vision_shapes(self._config)

    def decoder_shapes(self, layers: int) -> dict[str, Shape]:
        return tensors.decoder_shapes(self._config, layers)

    def vision_module(self, checkpoint: Checkpoint) -> torch.nn.Module:
        return ImageEncoder(checkpoint, self._config)

    def decoder_plan(self, checkpoint: Checkpoint, layers: int) -> DecoderPlan:
        return decoder_plan(checkpoint, self._config, layers)

    def reference(self, checkpoint: Checkpoint, layers: int, tiling: bool = True) -> HeronGitReference:
        return HeronGitReference(checkpoint, self.tokenizer, layers)


def _find_tokenizer(source: Source) -> Path:
    path = source.folder / heron_git.TOKENIZER_FILE
    if path.is_file():
        return path
    if source.repository:
        return hub.download_file(heron_git.FALLBACK_TOKENIZER_REPOSITORY, heron_git.TOKENIZER_FILE)
    raise EdgeHeronError(
        f"{path} is missing; copy it from the hub's {heron_git.FALLBACK_TOKENIZER_REPOSITORY}"
    )


def _read_tokenizer(path: Path, config: Config) -> Any:
    pieces = SentencePieceProcessor()
    try:
        pieces.load_from_serialized_proto(path.read_bytes())
    except (RuntimeError, ValueError):
        raise EdgeHeronError(f"{path} is not a SentencePiece model; copy it again") from None
    if len(pieces) > config.vocab_size or min(pieces.bos_id(), pieces.eos_id()) < 0:
        raise EdgeHeronError(
            f"{path} is another model's tokenizer: it has {len(pieces):,} pieces or lacks BOS or EOS, "
            f"and the model has {config.vocab_size:,} rows"
        )
    return pieces


open_family: OpenFamily = HeronGit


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
