"""Any architecture that both llama.cpp's converter and transformers know."""

import json
from pathlib import Path
from typing import Any, get_args

import torch

from edge_heron.events import Listener
from edge_heron_convert.as_published import published_config, published_processor, published_stop_ids
from edge_heron_convert.checkpoint import Checkpoint
from edge_heron_convert.family import SCRATCH, Family, OpenFamily
from edge_heron_convert.gguf_models.converter import (
    decoder_options,
    encoder_options,
    find_converter,
    has_encoder_for,
    run_converter,
)
from edge_heron_convert.gguf_models.staging import stage
from edge_heron_convert.source import CONFIG, Source
from edge_heron_convert.source_model import empty_model, load_lazily, stored_names
from edge_heron_convert.transformers_reference import TransformersReference
from edge_heron_models.errors import EdgeHeronError, one_line
from edge_heron_models.gguf_models import ImageRule, LlamaCppSpec, Normalization
from edge_heron_models.manifest import MMPROJ_FILE
from edge_heron_models.precisions import VISION_PRECISIONS

_CONVERTER_BYTES = 1_700_000_000


class LlamaCppFamily(Family):
    def __init__(self, source: Source) -> None:
        self._source = source
        self._config = config = published_config(source)
        self._processor = published_processor(source, config.model_type)
        if not self._processor.chat_template:
            raise EdgeHeronError(
                f"{source.own} has no chat template; convert the model's instruct version, or give that "
                "as `base`"
            )
        try:
            self._model = self.empty_model()
        except Exception as error:  # a model's constructor can raise anything
            raise EdgeHeronError(f"{source.folder / CONFIG} cannot be used: {one_line(error)}") from None
        text = config.get_text_config()
        self.vocabulary = text.vocab_size
        self.layers = text.num_hidden_layers
        decoder = (self._model.get_decoder(), self._model.get_output_embeddings())
        self.decoder_weights = _count(torch.nn.ModuleList(decoder))
        self.encoder_weights = _count(self._model) - self.decoder_weights
        keys = (module for name, module in decoder[0].named_modules() if name.endswith("k_proj"))
        self.cell_bytes = max(1, 4 * sum(module.out_features for module in keys))
        self.least_image_tokens = 1
        self._spec = LlamaCppSpec(
            architecture=config.model_type,
            stop_ids=published_stop_ids(source),
            normalization=_normalization(self._processor.tokenizer),
            image=_image_rule(config, self._processor.image_processor),
        )

    @property
    def spec(self) -> LlamaCppSpec:
        return self._spec

    def conversion_bytes(self) -> int:
        """The check has the whole unquantized model mapped."""
        return _CONVERTER_BYTES + 2 * (self.encoder_weights + self.decoder_weights)

    def working_bytes(self, source: Source) -> int:
        is_copied = source.adapter or not all(name.endswith(".safetensors") for name in source.shards)
        return 2 * self.encoder_weights + (
            4 * (self.encoder_weights + self.decoder_weights) if is_copied else 0
        )

    def require_converter(self, on_event: Listener) -> None:
        vision = getattr(self._config, "vision_config", None)
        architectures = [type(self._model).__name__, *(getattr(vision, "architectures", None) or ())]
        if not has_encoder_for(find_converter(on_event), architectures):
            raise EdgeHeronError(
                f"{self._source.folder / CONFIG}: llama.cpp cannot convert the architecture "
                f"{architectures[0]}; serve the model with another program, and give `base_url`"
            )

    def require_tensors(self, checkpoint: Checkpoint) -> None:
        """Any others are left to the converter, which refuses those that it does not know."""
        state = self._model.state_dict()
        names = stored_names(self._model, checkpoint)
        checkpoint.require({stored: tuple(state[name].shape) for name, stored in names.items()}, None)

    def write_encoder(self, checkpoint: Checkpoint, folder: Path, precision: str, on_event: Listener) -> None:
        self.reduce_encoder(checkpoint, folder, "fp16" if precision == "int8" else precision, on_event)

    def reduce_encoder(
        self, checkpoint: Checkpoint, folder: Path, precision: str, on_event: Listener
    ) -> None:
        size = round(self.encoder_weights * VISION_PRECISIONS[precision].bytes_per_weight)
        options = encoder_options(precision)
        self._convert(
            checkpoint, folder / MMPROJ_FILE, options, size, f"Writing the encoder ({precision})", on_event
        )

    def write_decoder(self, checkpoint: Checkpoint, path: Path, layers: int, on_event: Listener) -> None:
        options = decoder_options(self._spec.architecture)
        self._convert(checkpoint, path, options, 2 * self.decoder_weights, "Writing the decoder", on_event)

    def empty_model(self) -> Any:
        return empty_model(self._config)

    def reference(self, checkpoint: Checkpoint, layers: int, tiling: bool = True) -> TransformersReference:
        return TransformersReference(load_lazily(self.empty_model(), checkpoint), self._processor)

    def _convert(
        self,
        checkpoint: Checkpoint,
        target: Path,
        options: list[str],
        size: int,
        task: str,
        on_event: Listener,
    ) -> None:
        staged = target.with_name(SCRATCH)
        if not staged.exists():
            stage(self._source, checkpoint, self._model, self._processor, staged, on_event)
        # Not the source's own name, since a bundle's fingerprint must not depend on that.
        run_converter(
            staged, target, [*options, "--model-name", self._spec.architecture], size, task, on_event
        )


open_family: OpenFamily = LlamaCppFamily


def _count(module: torch.nn.Module) -> int:
    return sum(parameter.numel() for parameter in module.parameters())


def _normalization(tokenizer: Any) -> Normalization | None:
    normalizer = tokenizer.backend_tokenizer.normalizer
    state = json.loads(normalizer.__getstate__()) if normalizer else {}
    steps = [step.get("type") for step in state.get("normalizers", [state])]
    return next((step for step in steps if step in get_args(Normalization)), None)


def _image_rule(config: Any, pixels: Any) -> ImageRule:
    """Each image processor has its own names for its budget."""
    least = most = two_way = None
    if hasattr(pixels, "merge_size") and pixels.size:  # Qwen's "edges" are areas
        least, most = pixels.size.shortest_edge, pixels.size.longest_edge
    elif hasattr(pixels, "max_soft_tokens"):  # Gemma 4
        most = pixels.max_soft_tokens * (pixels.patch_size * pixels.pooling_kernel_size) ** 2
        two_way = config.get_text_config().use_bidirectional_attention == "vision"
    elif hasattr(pixels, "max_image_tokens"):  # LFM2-VL
        token = (pixels.encoder_patch_size * pixels.downsample_factor) ** 2
        least, most = pixels.min_image_tokens * token, pixels.max_image_tokens * token
    resample: Any = None if pixels.resample is None else int(pixels.resample)
    return ImageRule(least_pixels=least, most_pixels=most, resample=resample, two_way_attention=two_way)
