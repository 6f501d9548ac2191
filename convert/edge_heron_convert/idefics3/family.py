"""SmolVLM (Idefics3) for the converter."""

from typing import Any

import torch
from PIL import Image
from transformers import Idefics3Config
from transformers.initialization import no_init_weights
from transformers.models.idefics3.modeling_idefics3 import Idefics3Connector, Idefics3VisionTransformer

from edge_heron.records.messages import Conversation, Message, question_about
from edge_heron.runtime.families.idefics3 import render
from edge_heron_convert.as_published import published_config, published_processor, published_stop_ids, quiet
from edge_heron_convert.checkpoint import Checkpoint, Shape
from edge_heron_convert.family import OpenFamily
from edge_heron_convert.gguf_file import DecoderPlan
from edge_heron_convert.idefics3 import tensors
from edge_heron_convert.idefics3.decoder import decoder_plan
from edge_heron_convert.idefics3.reference import Idefics3Reference
from edge_heron_convert.idefics3.tensors import CONNECTOR, VISION
from edge_heron_convert.onnx_family import OnnxFamily
from edge_heron_convert.onnx_file import load_weights
from edge_heron_convert.source import CONFIG, Source
from edge_heron_convert.source_model import empty_model, load_lazily
from edge_heron_convert.transformers_reference import as_messages
from edge_heron_models import idefics3
from edge_heron_models.errors import EdgeHeronError, one_line
from edge_heron_models.idefics3 import Config, Idefics3Spec, PreprocessorConfig
from edge_heron_models.jsonfile import read_object
from edge_heron_models.settings import image_settings, parse_settings

_QUESTION, _IMAGE = "QUESTION_GOES_HERE", Image.Image()
_TURNS = (
    Message("user", (_IMAGE, _IMAGE, "a")),
    Message("assistant", ("b",)),
    Message("user", ("c", _IMAGE, "d")),
)


class Idefics3(OnnxFamily):
    def __init__(self, source: Source) -> None:
        self._source = source
        path = source.folder / CONFIG
        self._config = config = parse_settings(Config, read_object(path), path)
        self.unused_tensors = tensors.UNUSED_IF_TIED if config.tie_word_embeddings else tensors.UNUSED
        layers = config.text_config.num_hidden_layers
        self.cell_bytes = 4 * config.text_config.kv_heads * config.text_config.head_size * layers
        self.least_image_tokens = config.tile_tokens
        self.tokenizer = source.required_file(idefics3.TOKENIZER_FILE)
        if (read_object(self.tokenizer).get("decoder") or {}).get("type") != "ByteLevel":
            raise EdgeHeronError(f"{self.tokenizer} is not a byte-level tokenizer, which SmolVLM's is")
        pixels, path = image_settings(PreprocessorConfig, source.pixels_folder())
        if pixels.max_image_size.longest_edge != config.vision_config.image_size:
            raise EdgeHeronError(f"{path}: max_image_size differs from the encoder's image_size")
        processor = self._processor()
        if processor.image_seq_len != config.tile_tokens:
            raise EdgeHeronError(
                f"{source.settings_files().get('processor_config.json', source.own)}: image_seq_len is "
                f"{processor.image_seq_len}, and "
                f"the encoder gives {config.tile_tokens} tokens a tile; copy the file from the base model"
            )
        before_image, after_question = _split_template(source, processor)
        spec = Idefics3Spec(
            tokenizer_file=idefics3.TOKENIZER_FILE,
            vocabulary=config.text_config.vocab_size,
            context_length=config.text_config.max_position_embeddings,
            stop_ids=published_stop_ids(source),
            image_size=config.vision_config.image_size,
            image_mean=pixels.image_mean,
            image_std=pixels.image_std,
            longest_edge=pixels.size.longest_edge,
            tile_tokens=config.tile_tokens,
            before_image=before_image,
            after_question=after_question,
            max_new_tokens=idefics3.MAX_NEW_TOKENS,
            never_tiled=not pixels.do_image_splitting,
        )
        spec = spec.model_copy(update={"single_question": not _has_smolvlms_turns(spec, processor)})
        super().__init__(spec, layers)

    def vision_shapes(self) -> dict[str, Shape]:
        return tensors.vision_shapes(self._config)

    def decoder_shapes(self, layers: int) -> dict[str, Shape]:
        return tensors.decoder_shapes(self._config, layers)

    def vision_module(self, checkpoint: Checkpoint) -> torch.nn.Module:
        return TileEncoder(checkpoint, self._config)

    def decoder_plan(self, checkpoint: Checkpoint, layers: int) -> DecoderPlan:
        return decoder_plan(checkpoint, self._config.text_config, layers)

    def empty_model(self) -> torch.nn.Module:
        model: torch.nn.Module = empty_model(published_config(self._source))
        return model

    def reference(self, checkpoint: Checkpoint, layers: int, tiling: bool = True) -> Idefics3Reference:
        processor = self._processor()
        processor.image_processor.do_image_splitting &= tiling
        return Idefics3Reference(load_lazily(self.empty_model(), checkpoint), processor)

    def _processor(self) -> Any:
        """SmolVLM2's own differs only for video, for which it needs torchvision and num2words."""
        return published_processor(self._source, "idefics3")


def chat_text(processor: Any, conversation: Conversation) -> str:
    with quiet():
        return str(processor.apply_chat_template(as_messages(conversation), add_generation_prompt=True))


def _split_template(source: Source, processor: Any) -> tuple[str, str]:
    """Rendered here, once, so that a device needs no template engine."""
    try:
        text = chat_text(processor, question_about(_IMAGE, _QUESTION))
    except Exception as error:  # a template can raise anything
        raise EdgeHeronError(f"{source.own}: its chat template cannot be used: {one_line(error)}") from None
    before, found, after = text.partition(processor.image_token + _QUESTION)
    if not found:
        raise EdgeHeronError(
            f"{source.own}: its chat template does not put the question right after the image"
        )
    return before, after


def _has_smolvlms_turns(spec: Idefics3Spec, processor: Any) -> bool:
    """Whether the runtime would write a longer conversation as this checkpoint's template does."""
    try:
        return all(
            chat_text(processor, conversation)
            == "".join(p if isinstance(p, str) else processor.image_token for p in render(spec, conversation))
            for conversation in (_TURNS, (Message("system", ("e",)), *_TURNS))
        )
    except Exception:  # the runtime's refusal, or anything that a template raises
        return False


open_family: OpenFamily = Idefics3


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
