"""SmolVLM as transformers itself runs it, in float32. These models are small enough to hold whole."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
import transformers
from PIL import Image
from transformers.modeling_utils import no_init_weights

from edge_heron.events import Listener, Progress
from edge_heron.records.messages import Conversation, question_about
from edge_heron.runtime.arrays import Floats
from edge_heron_convert.as_published import (
    from_settings,
    published_config,
    published_processor,
    published_template,
    published_tokenizer,
)
from edge_heron_convert.checkpoint import Checkpoint
from edge_heron_convert.family import Case, pack
from edge_heron_convert.onnx_file import load_weights, quiet
from edge_heron_models.errors import EdgeHeronError, one_line

_CLASSES = {  # the model, its config and its encoder's config
    "idefics3": ("Idefics3ForConditionalGeneration", "Idefics3Config", "Idefics3VisionConfig"),
    "smolvlm": ("SmolVLMForConditionalGeneration", "SmolVLMConfig", "SmolVLMVisionConfig"),
}


def load_processor(folder: Path) -> Any:
    """From its parts, since version 5's files do not load whole.

    SmolVLM2's own processor differs only for video, for which it needs torchvision and num2words.
    """
    try:
        settings = published_processor(folder)
        with quiet():
            return transformers.Idefics3Processor(
                from_settings(transformers.Idefics3ImageProcessor, settings["image_processor"]),
                published_tokenizer(folder),
                chat_template=published_template(folder),
                **{name: value for name, value in settings.items() if name == "image_seq_len"},
            )
    except Exception as error:  # tokenizers raises bare Exception
        raise EdgeHeronError(
            f"{folder}: its tokenizer or processor files cannot be read: {one_line(error)}"
        ) from None


def chat_text(processor: Any, conversation: Conversation) -> str:
    def content(part: str | Image.Image) -> dict[str, str]:
        return {"type": "text", "text": part} if isinstance(part, str) else {"type": "image"}

    messages = [{"role": each.role, "content": list(map(content, each.parts))} for each in conversation]
    return str(processor.apply_chat_template(messages, add_generation_prompt=True))


def _empty_model(folder: Path, layers: int) -> Any:
    settings = published_config(folder)
    model, whole, vision = (getattr(transformers, name) for name in _CLASSES[settings["model_type"]])
    config = from_settings(
        whole,
        settings,
        vision_config=from_settings(vision, settings["vision_config"]),
        text_config=from_settings(
            transformers.LlamaConfig, settings["text_config"], num_hidden_layers=layers
        ),
    )
    with no_init_weights():
        return model(config)


class Idefics3Reference:
    def __init__(self, checkpoint: Checkpoint, layers: int, tiling: bool) -> None:
        model = _empty_model(checkpoint.folder, layers)
        model.tie_weights()
        self._model = model.float().eval().requires_grad_(False)
        load_weights(self._model, checkpoint, "")
        self._processor = load_processor(checkpoint.folder)
        self._processor.image_processor.do_image_splitting &= tiling
        self._prefixes: dict[tuple[int, int], torch.Tensor] = {}
        # Patch i of a whole tile has position i. The pinned transformers agrees; 4.55.1 to 4.57 do not.
        positions = self._model.model.vision_model.embeddings.position_embedding
        positions.register_forward_pre_hook(lambda _, given: torch.arange(given[0].shape[1])[None])

    def prefix_ids(self, image_size: tuple[int, int]) -> list[int]:
        ids = self._prefix(image_size)
        return list(ids[ids != self._model.config.image_token_id].tolist())

    def prompt_ids(self, question: str) -> list[int]:
        after = chat_text(self._processor, question_about(Image.Image(), question)).partition(
            self._processor.image_token
        )[2]
        return list(self._processor.tokenizer.encode(after, add_special_tokens=False))

    def embed(self, image: Image.Image) -> Floats:
        pixels = self._inputs(image).pixel_values
        tiles = [self._model.model.get_image_features(tile[None, None]) for tile in pixels[0]]
        return torch.cat(tiles).numpy()

    def logits(self, cases: Sequence[Case], on_event: Listener) -> Iterator[Floats]:
        table = self._model.get_input_embeddings().weight
        for done, case in enumerate(cases, 1):
            ids = self._prefix(case.image_size)
            prefix = table[ids]
            prefix[ids == self._model.config.image_token_id] = torch.from_numpy(case.embeddings).flatten(0, 1)
            packed = pack(prefix, case, table)
            hidden = self._model.model.text_model(
                inputs_embeds=packed.hidden[None],
                position_ids=packed.positions[None],
                attention_mask=torch.where(packed.mask, 0.0, -torch.inf)[None, None],
                use_cache=False,
            ).last_hidden_state[0]
            on_event(Progress("Running the source model", done, len(cases)))
            for rows in packed.answer_rows:
                yield self._model.lm_head(hidden[rows]).numpy()

    def _prefix(self, image_size: tuple[int, int]) -> torch.Tensor:
        """The image's size alone decides the tokens around its tiles."""
        if image_size not in self._prefixes:
            ids = self._inputs(Image.new("RGB", image_size, "white")).input_ids[0]
            self._prefixes[image_size] = ids[: len(ids) - len(self.prompt_ids(""))]
        return self._prefixes[image_size]

    def _inputs(self, image: Image.Image) -> Any:
        text = chat_text(self._processor, question_about(image, ""))
        return self._processor(text=text, images=[image], return_tensors="pt")
