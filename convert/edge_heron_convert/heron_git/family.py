"""Heron-GIT for the converter."""

from pathlib import Path
from typing import Any

import torch
from sentencepiece import SentencePieceProcessor
from transformers import CLIPVisionConfig, CLIPVisionModel
from transformers.initialization import no_init_weights

from edge_heron.remote import hub
from edge_heron_convert.checkpoint import Checkpoint, Shape
from edge_heron_convert.family import OpenFamily
from edge_heron_convert.gguf_file import DecoderPlan
from edge_heron_convert.heron_git import tensors
from edge_heron_convert.heron_git.decoder import decoder_plan
from edge_heron_convert.heron_git.reference import HeronGitReference, empty_modules
from edge_heron_convert.heron_git.tensors import CLIP, PROJECTION
from edge_heron_convert.onnx_family import OnnxFamily, count_weights
from edge_heron_convert.onnx_file import load_weights
from edge_heron_convert.source import CONFIG, Source
from edge_heron_convert.source_model import load_lazily
from edge_heron_models import heron_git
from edge_heron_models.errors import EdgeHeronError
from edge_heron_models.heron_git import Config, HeronGitSpec, PreprocessorConfig
from edge_heron_models.jsonfile import read_object
from edge_heron_models.settings import image_settings, parse_settings
from edge_heron_models.spec import XPos

_CHECKED_BYTES = 2_000_000_000


class HeronGit(OnnxFamily):
    unused_tensors = tensors.UNUSED

    def __init__(self, source: Source) -> None:
        self._source = source
        path = source.folder / CONFIG
        self._config = config = parse_settings(Config, read_object(path), path)
        self.cell_bytes = 4 * config.hidden_size * config.num_hidden_layers
        self.least_image_tokens = config.vision_config.tokens
        self.tokenizer = _find_tokenizer(source)
        pieces = _read_tokenizer(self.tokenizer, config)
        pixels, path = image_settings(PreprocessorConfig, source.pixels_folder())
        side = config.vision_config.image_size
        if {pixels.size.shortest_edge, pixels.crop_size.height, pixels.crop_size.width} != {side}:
            raise EdgeHeronError(f"{path}: its sizes differ from the encoder's image_size of {side}")
        # The ids come from the tokenizer: config.json's bos_token_id and added_tokens.json are wrong in v1.
        spec = HeronGitSpec(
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
        super().__init__(spec, config.num_hidden_layers)

    @property
    def checked_layers(self) -> int:
        """As many as fit in memory. All of them are mapped alike."""
        layers = self.layers
        while layers > 1 and 2 * count_weights(self.decoder_shapes(layers)) > _CHECKED_BYTES:
            layers -= 1
        return layers

    def vision_shapes(self) -> dict[str, Shape]:
        return tensors.vision_shapes(self._config)

    def decoder_shapes(self, layers: int) -> dict[str, Shape]:
        return tensors.decoder_shapes(self._config, layers)

    def vision_module(self, checkpoint: Checkpoint) -> torch.nn.Module:
        return ImageEncoder(checkpoint, self._config)

    def decoder_plan(self, checkpoint: Checkpoint, layers: int) -> DecoderPlan:
        return decoder_plan(checkpoint, self._config, layers)

    def empty_model(self) -> torch.nn.Module:
        return empty_modules(self.vision_shapes() | self.decoder_shapes(self.layers))

    def reference(self, checkpoint: Checkpoint, layers: int, tiling: bool = True) -> HeronGitReference:
        model = load_lazily(self.empty_model(), checkpoint)
        return HeronGitReference(self._source, model, self.tokenizer, layers)


def _find_tokenizer(source: Source) -> Path:
    if path := source.settings_files().get(heron_git.TOKENIZER_FILE):
        return path
    path = source.folder / heron_git.TOKENIZER_FILE
    if source.whole_model.repository or (source.base and source.base.repository):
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
            tower = CLIPVisionModel(self.config)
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
