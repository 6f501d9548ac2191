"""A local model: a GGUF decoder, a chat format, and a vision encoder that is ONNX, mmproj or absent.

Answering, drift, calibration, the self-test and `verify` all go through it. Its parts load when first needed.
"""

from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from PIL import Image

from edge_heron.device.hardware import Hardware
from edge_heron.device.memory import release_memory
from edge_heron.events import Event, Progress
from edge_heron.records.answers import Backend
from edge_heron.records.messages import Conversation, images_in, question_about
from edge_heron.records.questions import QuestionId
from edge_heron.runtime.arrays import Floats
from edge_heron.runtime.chat import (
    ChatFormat,
    Group,
    Prompt,
    TextOnlyError,
    UnsupportedError,
    group_by_prefix,
)
from edge_heron.runtime.families.frontend import Frontend, open_frontend
from edge_heron.runtime.generation import ContextBudget, GenerationRequest
from edge_heron.runtime.images import Identity, free_if_single_use
from edge_heron.runtime.llama.chat_template import ChatTemplate
from edge_heron.runtime.llama.decoder import ANY_CELLS, Decoder
from edge_heron.runtime.llama.gguf_chat import GgufChat
from edge_heron.runtime.llama.graph import Observer
from edge_heron.runtime.resizing.image_rules import ImageMarkup
from edge_heron.runtime.scheduler import Requests, Scheduler, Step, text_cells
from edge_heron.runtime.self_test import SelfTest, Trial
from edge_heron.runtime.stopwatch import Stopwatch
from edge_heron.runtime.vision.embeddings import Encoded, KeptEmbeddings, SharedEmbeddings
from edge_heron.runtime.vision.vision import Layout, TiledVision, Vision
from edge_heron.runtime.weights import Weights
from edge_heron_models.errors import EdgeHeronError
from edge_heron_models.hashing import content_key

_LOADING = "Loading the model"
_PREFILLING = "Reading the image"
_USUAL_PHOTO = (1024, 768)


@dataclass(frozen=True)
class Prefilled:
    """Where a prefix was computed, and how long that took. No time where it was there already."""

    backend: Backend
    encode_ms: float = 0.0
    prefill_ms: float = 0.0


class LocalModel:
    chat: ChatFormat
    """There is one from `open` on."""

    def __init__(
        self,
        weights: Weights,
        hardware: Hardware,
        tiling: bool = True,
        max_image_tokens: int | None = None,
        shared: SharedEmbeddings | None = None,
        *,
        for_measuring: bool = False,
        observer: Observer | None = None,
    ) -> None:
        """`for_measuring` leaves the decoder's weights on disk, and has room for every token's logits."""
        self.weights = weights
        self.kept = KeptEmbeddings()
        self.max_cells = ANY_CELLS
        """The most that the KV cache may hold, from the decoder's next loading on."""
        self._hardware = hardware
        self._tiling = tiling
        self._image_tokens = max_image_tokens
        self._shared = shared
        self._self_test = SelfTest(weights, hardware, for_measuring, observer)
        self._decoder: Decoder | None = None
        self._scheduler: Scheduler | None = None
        self._encoder_backend = "unknown" if weights.encoder else "none"
        self._vision: Vision | None = None
        self.frontend: Frontend | None = None
        if weights.spec:
            self.chat = self.frontend = open_frontend(weights.spec, weights.folder, tiling, max_image_tokens)
            self._vision = TiledVision(self.frontend, self._self_test.onnx_encoder)

    @property
    def is_loaded(self) -> bool:
        return self._decoder is not None

    @property
    def backend(self) -> Backend:
        assert self._decoder is not None
        threads = self._hardware.thread_count()
        return Backend(self._decoder.backend, self._encoder_backend, threads, self._decoder.kernels)

    @cached_property
    def revision(self) -> int:
        """As `Engine.revision`. Earlier releases left a GGUF model's images and template to llama.cpp."""
        if self.frontend:
            return self.frontend.revision
        resizing = self.weights.resizing
        source = self.weights.header.texts.get("chat_template", "")
        question = question_about(Image.Image(), "?")
        try:
            ours, stock = (
                ChatTemplate(source, "", "", self.weights.path, markup).split(question)
                for markup in (resizing.markup, ImageMarkup())
            )
        except UnsupportedError:  # which answering reports
            return 1
        return int(bool(self._image_tokens) or not resizing.is_as_mtmd or ours != stock)

    def open(self) -> Generator[Event, None, None]:
        """Get ready to tokenize and encode. A GGUF model needs its decoder for that."""
        if not self.frontend:
            yield from self.load()

    def load(self) -> Generator[Event, None, Decoder]:
        if self._decoder:
            return self._decoder
        yield Progress(_LOADING, 0, 1, minor=True)
        self._decoder = decoder = yield from self._self_test.decoder(self.max_cells)
        if not self.frontend:
            try:
                self.chat = GgufChat(decoder.model, self.weights.path, self.weights.chat_rules)
                if self.weights.encoder:
                    self._vision = projector = yield from self._self_test.mmproj(decoder, self._image_tokens)
                    self._encoder_backend = projector.backend
                    if self._image_tokens:
                        self.require_image_limit(projector.image_tokens(_USUAL_PHOTO))
            except BaseException:
                self.free_decoder()
                raise
        yield Progress(_LOADING, 1, 1, minor=True)
        return decoder

    def require_image_limit(self, least: int) -> None:
        if self._image_tokens and self._image_tokens < least:
            raise EdgeHeronError(
                f"{self.weights.path} takes at least {least} tokens an image; raise `max_image_tokens`"
            )

    def free_encoder(self) -> None:
        """An mmproj file stays as long as the decoder, since it also writes the prefix."""
        if self._vision and self.frontend:
            self._vision.close()

    def free_decoder(self) -> None:
        if self._vision and not self.frontend:
            self._vision.close()
            self._vision = None
        decoder = self._decoder
        self._decoder = self._scheduler = None
        if decoder:
            decoder.close()
            release_memory()

    def close(self) -> None:
        self.free_decoder()
        self.free_encoder()
        self.kept.clear()

    def trim(self) -> None:
        """Give back the KV cache that one long question took."""
        if self._decoder:
            self._decoder.trim()

    def forget_other_images(self, group: Group) -> None:
        """On a CPU, an mmproj file then works in the memory that their prefix and all sequences took."""
        decoder = self._decoder
        if decoder is None or decoder.on_gpu or self.frontend:
            return
        if group.images and decoder.prefix_key != group.key:
            decoder.release()
            self._scheduler = None

    def self_test(self) -> Generator[Event, None, list[Trial]]:
        """Try every backend that a run would, whatever is remembered. The trials say why one failed."""
        self._self_test.repeat = True
        if self.frontend:
            with suppress(EdgeHeronError):
                (yield from self._self_test.onnx_encoder()).close()
        try:
            yield from self.load()
        except EdgeHeronError:
            if all(trial.passed for trial in self._self_test.trials.values()):
                raise
        return list(self._self_test.trials.values())

    def tokenize(self, conversation: Conversation) -> Prompt:
        if self.weights.encoder is None and images_in(conversation):
            raise TextOnlyError(self.weights.path)
        return self.chat.tokenize(conversation)

    def group(self, conversations: Mapping[QuestionId, Conversation]) -> Group:
        """For conversations that share their prefix, and of which none may fail."""
        groups, refused = group_by_prefix(conversations, self.tokenize)
        for key, error in refused.items():
            raise EdgeHeronError(f"question {key}: {error}")
        (group,) = groups
        return group

    def greedy_requests(
        self, group: Group, max_new_tokens: int | None
    ) -> dict[QuestionId, GenerationRequest]:
        budget = ContextBudget(self.chat, self.layout(group).cells)
        requests = {}
        for key, prompt in group.prompts.items():
            try:
                requests[key] = budget.plan(prompt.ids, max_new_tokens)
            except EdgeHeronError as error:
                raise EdgeHeronError(f"question {key}: {error}") from None
        return requests

    def layout(self, group: Group) -> Layout:
        return self._vision.layout(group) if self._vision else Layout()

    def embeddings_key(self, identity: Identity) -> str:
        spec = self.weights.spec or self.weights.gguf_spec
        settings = spec and spec.model_dump(mode="json")
        return content_key(
            self.weights.encoder_checksum, settings, self._tiling, self._image_tokens, identity
        )

    def encode(self, image: Image.Image, identity: Identity) -> Generator[Event, None, Encoded]:
        assert self._vision is not None
        key = self.embeddings_key(identity)
        if found := self.kept.find(key) or (self._shared and self._shared.find(key)):
            free_if_single_use(image)
            return found
        encoded = yield from self._vision.encode(image)
        if self._shared:
            self._shared.add(key, encoded)
        return encoded

    def encode_all(self, group: Group) -> Generator[Event, None, list[Encoded]]:
        encoded = []
        for image, identity in zip(group.images, group.identities, strict=True):
            encoded.append((yield from self.encode(image, identity)))
        if encoded:
            self._encoder_backend = encoded[-1].backend
        return encoded

    def holds_prefix(self, group: Group, requests: Requests) -> bool:
        """If so, there is now room for `requests` behind it."""
        return self._decoder is not None and self._decoder.keep_prefix(group.key, text_cells(requests))

    def scheduler(self, overlap: bool = False) -> Scheduler:
        """The loaded decoder's. With `overlap`, it holds the sequences that earlier calls left running."""
        assert self._decoder is not None
        if not (overlap and self._scheduler and self._scheduler.overlap):
            self._scheduler = Scheduler(self._decoder, self.chat.vocabulary.stop_ids, overlap)
        return self._scheduler

    def prefill(
        self,
        group: Group,
        requests: Requests,
        encoded: Sequence[Encoded] | None = None,
        overlap: bool = False,
    ) -> Generator[Event, None, Prefilled]:
        """Have the decoder hold the group's prefix, with room for `requests` behind it."""
        if encoded is None:
            encoded = yield from self.encode_all(group)
        decoder = yield from self.load()
        layout = self.layout(group)
        self.scheduler(overlap).begin_prefix(layout.cells, layout.at_once, requests)
        watch = Stopwatch()
        if self._vision and layout.cells:
            yield Progress(_PREFILLING, 0, layout.cells, minor=True)
            for done in watch.steps(
                self._vision.write(decoder, group, [each.embeddings for each in encoded])
            ):
                yield Progress(_PREFILLING, done, layout.cells, minor=True)
        decoder.prefix_key = group.key
        return Prefilled(self.backend, sum(each.ms for each in encoded), watch.ms)

    def generate(self, requests: Requests) -> Iterator[Step]:
        """Behind the prefix that was prefilled last."""
        for steps in self.scheduler().generate(requests):
            yield from steps

    def logits(self, prompt_ids: Sequence[int], answer: Sequence[int]) -> Floats:
        """Those that predict a known answer's tokens, from one pass: [tokens, vocabulary]."""
        decoder = self._decoder
        assert decoder is not None
        decoder.drop(0)
        decoder.fork(0)
        return np.stack(decoder.read(decoder.rows(0, [*prompt_ids, *answer[:-1]], len(answer))))
