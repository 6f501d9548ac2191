"""A source as transformers itself runs it. Nothing here knows one architecture from another."""

import inspect
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import takewhile
from typing import Any

import torch
from jinja2 import TemplateError
from PIL import Image

from edge_heron.events import Listener, Progress
from edge_heron.records.messages import Conversation, images_in, question_about
from edge_heron.runtime.arrays import Floats
from edge_heron.runtime.vision.vision import IMAGE_TOKEN
from edge_heron_convert.as_published import quiet
from edge_heron_convert.family import Case
from edge_heron_models.errors import EdgeHeronError, one_line

RUNNING = "Running the source model"
_DEEPSTACK = "deepstack_visual_embeds"


class _SeenEnoughError(Exception):
    """Ends a forward pass before its decoder."""


def as_messages(conversation: Conversation) -> list[dict[str, Any]]:
    def content(part: str | Image.Image) -> dict[str, Any]:
        return {"type": "text", "text": part} if isinstance(part, str) else {"type": "image", "image": part}

    return [{"role": each.role, "content": list(map(content, each.parts))} for each in conversation]


class TransformersReference:
    def __init__(self, model: Any, processor: Any) -> None:
        self._model = model
        self._processor = processor
        self._image_id = model.config.image_token_id
        self._features: dict[tuple[int, int], Any] = {}
        """What the encoder gave for the last image of each size."""

    def token_ids(self, conversation: Conversation) -> list[int] | None:
        with suppress(TemplateError):  # as Gemma's raises where roles do not alternate
            ids = self._inputs(conversation)["input_ids"][0]
            return list(ids.masked_fill(ids == self._image_id, IMAGE_TOKEN).tolist())
        return None

    def embed(self, image: Image.Image) -> Floats:
        """What Qwen3-VL adds to the decoder's first layers goes beside each token's own, as in mtmd."""
        inputs = self._inputs(question_about(image, "?"))
        taken = []

        def take(given: dict[str, Any]) -> None:
            own = given["inputs_embeds"][inputs["input_ids"] == self._image_id]
            taken.append(torch.cat([own, *(given.get(_DEEPSTACK) or ())], dim=-1))
            raise _SeenEnoughError

        self._features.pop(image.size, None)
        with suppress(_SeenEnoughError):
            self._forward(inputs, image.size, take)
        embeddings: Floats = taken[0][None].numpy()
        return embeddings

    def logits(self, cases: Sequence[Case], on_event: Listener) -> Iterator[Floats]:
        asked = [(case, *each) for case in cases for each in zip(case.questions, case.answers, strict=True)]
        for done, (case, question, answer) in enumerate(asked):
            on_event(Progress(RUNNING, done, len(asked)))
            logits = self._logits(case, question, answer)
            if done + 1 == len(asked):
                on_event(Progress(RUNNING, len(asked), len(asked)))
                self._features.clear()
            yield logits

    def _logits(self, case: Case, question: str, answer: list[int]) -> Floats:
        # The image's size decides its tokens, and `put` replaces what the encoder makes of its pixels.
        inputs = dict(self._inputs(question_about(Image.new("RGB", case.image_size), question)))
        media = [
            getattr(self._model.config, f"{kind}_token_id", None) for kind in ("image", "video", "audio")
        ]
        given = list(takewhile(lambda token: token not in media, answer[:-1]))
        shape = inputs["input_ids"].shape
        for name, value in inputs.items():
            if name == "attention_mask" or (name.endswith("_ids") and value.shape == shape):
                more = given if name == "input_ids" else [int(name == "attention_mask")] * len(given)
                inputs[name] = torch.cat([value, torch.tensor([more], dtype=value.dtype)], dim=1)

        def put(seen: dict[str, Any]) -> None:
            hidden = seen["inputs_embeds"]
            own, *deep = torch.split(torch.from_numpy(case.embeddings).flatten(0, 1), hidden.shape[-1], -1)
            hidden[inputs["input_ids"] == self._image_id] = own
            if deep:
                seen[_DEEPSTACK] = deep

        rows = len(given) + 1
        if "logits_to_keep" in inspect.signature(self._model.forward).parameters:
            inputs["logits_to_keep"] = rows
        logits: Floats = self._forward(inputs, case.image_size, put).logits[0, -rows:].numpy()
        return logits

    def _forward(self, inputs: Any, size: tuple[int, int], before_decoder: Any) -> Any:
        inner = self._model.base_model
        encode = inner.get_image_features

        def encode_once(*arguments: Any, **options: Any) -> Any:
            if size not in self._features:
                self._features[size] = encode(*arguments, **options)
            return self._features[size]

        inner.get_image_features = encode_once
        hook = self._model.get_decoder().register_forward_pre_hook(
            lambda _, __, given: before_decoder(given), with_kwargs=True
        )
        try:
            with quiet(), torch.no_grad():
                return self._model(**inputs, use_cache=False)
        finally:
            hook.remove()
            del inner.get_image_features

    def _inputs(self, conversation: Conversation) -> Any:
        messages = as_messages(conversation)
        apply = partial(
            self._processor.apply_chat_template, add_generation_prompt=True, enable_thinking=False
        )
        with quiet():
            try:
                rendered = apply(messages)
            except (TypeError, TemplateError) as error:
                raise EdgeHeronError(
                    f"transformers cannot put a picture into the source's chat template: {one_line(error)}; "
                    "if it is a text model's, replace it with that of the model that was fine-tuned"
                ) from None
            if conversation[0].role == "system" and "{'type': " in rendered:
                # This template prints a list of parts as it is, so its users give it a string.
                text = apply([messages[0] | {"content": conversation[0].parts[0]}, *messages[1:]])
                images = images_in(conversation)
                return self._processor(
                    text=text, images=images, add_special_tokens=False, return_tensors="pt"
                )
            return apply(messages, tokenize=True, return_dict=True, return_tensors="pt")
