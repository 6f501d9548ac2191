"""Answering with a bundle: an image is encoded and prefilled once, and its questions decode together."""

from collections.abc import Collection, Generator, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np
from PIL import Image

from edge_heron.device.hardware import Hardware
from edge_heron.device.memory import release_memory
from edge_heron.engines.bundle_identity import identity_of
from edge_heron.events import Event, Loaded, Notice, Progress
from edge_heron.files.image_memory import PIXEL_BYTES
from edge_heron.records.answers import Backend, Decoding
from edge_heron.records.messages import Choices, Conversation
from edge_heron.records.questions import QuestionId
from edge_heron.runtime.arrays import Floats
from edge_heron.runtime.batching import (
    Batch,
    Prefilled,
    Task,
    answer_batches,
    longest_request,
    plan_batches,
    text_tokens,
)
from edge_heron.runtime.context_budget import ContextBudget
from edge_heron.runtime.families.frontend import BeforeImages, Tiles, prefix_segments, prefix_size
from edge_heron.runtime.families.lookup import open_frontend
from edge_heron.runtime.images import Identity, StandIn, free_if_single_use
from edge_heron.runtime.llama.decoder import ContextError, Decoder
from edge_heron.runtime.llama.gguf_header import read_shape
from edge_heron.runtime.overlap import USUAL_CELLS, Overlap
from edge_heron.runtime.planning import Allowance, Needs, Plan, allowance, most_cells, require_fit
from edge_heron.runtime.prompts import Group, fail, group_by_prefix
from edge_heron.runtime.self_test import SelfTest
from edge_heron.runtime.stopwatch import Stopwatch
from edge_heron.runtime.vision.embeddings import Embedder
from edge_heron.runtime.vision.encoder import cpu_encoder_warning
from edge_heron.runtime.vision.shared import SharedEmbeddings
from edge_heron.runtime.vocabulary import Vocabulary
from edge_heron.text.sizes import size_text
from edge_heron_models.bundle import Bundle
from edge_heron_models.errors import EdgeHeronError
from edge_heron_models.families import FAMILIES
from edge_heron_models.manifest import DECODER_FILE, ENCODER_FILE


class BundleEngine:
    """Loads its weights on the first question, so that a run which is wholly cached loads none."""

    def __init__(
        self,
        bundle: Bundle,
        hardware: Hardware,
        tiling: bool = True,
        max_image_tokens: int | None = None,
        shared: SharedEmbeddings | None = None,
    ) -> None:
        self._folder, self._spec, self._hardware = bundle.folder, bundle.manifest.model, hardware
        self._frontend = open_frontend(self._spec, bundle.folder, tiling, max_image_tokens)
        if max_image_tokens and max_image_tokens < (least := self._frontend.least_image_tokens):
            raise EdgeHeronError(
                f"{bundle.manifest.name} takes at least {least} tokens an image; raise `max_image_tokens`"
            )
        self._self_test = SelfTest(bundle, hardware)
        self._manifest, self._embedder = bundle.manifest, Embedder(bundle, self._self_test.encoder, shared)
        self._vocabulary = Vocabulary(
            self._spec.vocabulary,
            self._frontend.token_bytes,
            self._spec.stop_ids,
            self._frontend.sentencepiece,
        )
        self._decoder: Decoder | None = None
        self._plan: Plan | None = None
        self._has_taken_turns = False
        self._overlap: Overlap | None = None
        self._upcoming: Iterable[tuple[str, Image.Image]] = ()
        self._stand_ins: dict[str, StandIn] = {}
        self._kept_tiles: dict[Identity, Tiles] = {}
        self.identity = identity_of(bundle, tiling)
        if tiling and FAMILIES[self._spec.family].has_tiling:
            self.identity = self.identity.with_image_limit(max_image_tokens)

    def close(self) -> None:
        self._free_decoder()
        self._embedder.close()
        self._stand_ins.clear()
        self._kept_tiles.clear()

    def trim(self) -> None:
        """Give back what one long question made it take."""
        if self._decoder and not self._overlap:
            self._decoder.trim()
        if self._plan and self._plan.take_turns and not self._kept_tiles:
            self._embedder.close()  # or its file would gain every image that is ever asked about

    def look_ahead(self, images: Iterable[tuple[str, Image.Image]]) -> Mapping[str, Image.Image]:
        self._upcoming = images
        return self._stand_ins

    def prompt(self, question: str) -> str:
        return self._frontend.prompt(question)

    def generate(
        self,
        conversations: Mapping[QuestionId, Conversation],
        wanted: Collection[QuestionId],
        decoding: Decoding,
        choices: Choices | None = None,
    ) -> Iterator[Event]:
        task = Task(wanted, decoding, choices or {}, self._vocabulary)
        for group in (yield from group_by_prefix(conversations, wanted, self._frontend.tokenize)):
            yield from self._answer(group, task)
        if not conversations:
            yield from self._end_overlap()

    def _answer(self, group: Group[BeforeImages], task: Task) -> Iterator[Event]:
        frontend = self._frontend
        if self._plan is None:
            # A model that has no room for any image ends the run. One image that has none fails alone.
            self._fit(frontend.least_image_tokens, self._usual_answer_cells(task.decoding))
        size = sum(map(len, group.lead)) + sum(map(self._image_tokens, group.images))
        photo_bytes = PIXEL_BYTES * sum(image.width * image.height for image in group.images)
        needs, allowed = self._memory
        room = most_cells(replace(needs, held_photo_bytes=photo_bytes), allowed)
        budget = ContextBudget(self._spec.context_length, size, frontend.default_answer_limit, room)
        if not (batches := (yield from plan_batches(group, budget, task))):
            return
        if self._plan is None and (warning := cpu_encoder_warning(self._hardware)):
            yield Notice(warning)
        if self._plan is None or size + longest_request(batches) > self._plan.max_cells:
            yield from self._end_overlap()
            self._free_decoder()
            self._plan = self._fit(size, longest_request(batches), photo_bytes)
        try:
            if self._decoder and self._decoder.keep_prefix(group.key, text_tokens(batches)):
                prefilled = Prefilled(self._decoder, self._backend(self._decoder))
            else:
                prefilled = yield from self._prefill(group, batches, task)
        except ContextError as error:
            yield from fail([key for batch in batches for key in batch], task.wanted, error)
            return
        if self._overlap:
            yield from self._overlap.add(prefilled, _wanted(batches, task), task)
        else:
            yield from answer_batches(prefilled, batches, task)

    def _image_tokens(self, image: Image.Image) -> int:
        if isinstance(image, StandIn):
            return self._kept_tiles[image.identity].prefix_tokens
        return self._frontend.image_tokens(image.size)

    def _encode(self, image: Image.Image, plan: Plan) -> Generator[Event, None, tuple[Tiles, Floats, float]]:
        """The tiles come back without their pixels, of which each image can have 50 MB."""
        tiles = (
            self._kept_tiles[image.identity] if isinstance(image, StandIn) else self._frontend.tiles(image)
        )
        free_if_single_use(image)
        if plan.take_turns and not self._embedder.has(tiles):
            yield from self._end_overlap()
            yield from self._encode_ahead(tiles, plan)
        embeddings, ms = yield from self._embedder.embed(tiles)
        return replace(tiles, pixels=np.empty(0, np.float32)), embeddings, ms

    def _prefill(
        self, group: Group[BeforeImages], batches: list[Batch], task: Task
    ) -> Generator[Event, None, Prefilled]:
        plan = self._plan
        assert plan is not None
        images: list[Tiles] = []
        encoded: list[tuple[Floats, float]] = []
        for image in group.images:
            tiles, embeddings, ms = yield from self._encode(image, plan)
            images.append(tiles)
            encoded.append((embeddings, ms))
        if self._decoder is None:
            if plan.take_turns:
                self._embedder.free_encoder()
            yield Progress("Loading the model", 0, 1, minor=True)
            self._decoder = yield from self._self_test.decoder(plan.max_cells)
            yield Progress("Loading the model", 1, 1, minor=True)
            yield Loaded(self.identity.label, self._backend(self._decoder))
        decoder, size, watch = self._decoder, prefix_size(group.lead, images), Stopwatch()
        prefix = prefix_segments(group.lead, images, [embeddings for embeddings, _ in encoded])
        if task.decoding.overlap:
            yield from self._make_room(decoder, size, batches, task)
            reading = decoder.replace_prefix(prefix)
        else:
            reading = decoder.prefill(prefix, text_tokens(batches))
        yield Progress("Reading the image", 0, size, minor=True)
        for done in watch.steps(reading):
            yield Progress("Reading the image", done, size, minor=True)
        decoder.prefix_key = group.key
        return Prefilled(decoder, self._backend(decoder), sum(ms for _, ms in encoded), watch.ms)

    def _make_room(self, decoder: Decoder, size: int, batches: list[Batch], task: Task) -> Iterator[Event]:
        if self._overlap and size + longest_request(batches) <= self._overlap.cells:
            yield from self._overlap.make_room(size, _wanted(batches, task))
            return
        yield from self._end_overlap()
        decoder.reset(size, max(text_tokens(batches), USUAL_CELLS - size))
        self._overlap = Overlap(decoder)

    def _end_overlap(self) -> Iterator[Event]:
        overlap, self._overlap = self._overlap, None
        yield from overlap.finish() if overlap else ()

    def _backend(self, decoder: Decoder) -> Backend:
        return Backend(
            decoder.backend, self._embedder.backend, self._hardware.thread_count(), decoder.kernels
        )

    def _usual_answer_cells(self, decoding: Decoding) -> int:
        limit = decoding.max_new_tokens or self._frontend.default_answer_limit(0)
        return min(limit, self._spec.context_length - self._frontend.least_image_tokens)

    @cached_property
    def _memory(self) -> tuple[Needs, Allowance]:
        """Read once, before any weights have taken their share."""
        shape, encoder_bytes = (
            read_shape([self._folder / DECODER_FILE]),
            self._manifest.files[ENCODER_FILE].bytes,
        )
        if self._manifest.vision == "fp16":
            encoder_bytes *= 2  # a CPU widens the weights
        return Needs(shape.weight_bytes, encoder_bytes, shape.cell_bytes, 0, 0), allowance(self._hardware)

    def _fit(self, image_cells: int, answer_cells: int, photo_bytes: int = 0) -> Plan:
        needs, allowed = self._memory
        needs = replace(
            needs, image_cells=image_cells, answer_cells=answer_cells, held_photo_bytes=photo_bytes
        )
        return require_fit(self.identity.label, needs, self._manifest.quant, allowed)

    def _encode_ahead(self, tiles: Tiles, plan: Plan) -> Iterator[Event]:
        if not self._has_taken_turns:
            self._has_taken_turns = True
            yield Notice(
                f"To stay within {size_text(plan.peak_bytes)}, images are encoded before the decoder loads"
            )
        self._free_decoder()
        yield from self._embedder.keep(tiles)
        for name, image in self._upcoming:
            if not isinstance(image, StandIn):  # or it has come before
                kept = yield from self._embedder.keep(self._frontend.tiles(image))
                self._stand_ins[name] = stand_in = StandIn(image)
                self._kept_tiles[stand_in.identity] = kept

    def _free_decoder(self) -> None:
        decoder, self._decoder = self._decoder, None
        if decoder:
            decoder.close()
            release_memory()


def _wanted(batches: list[Batch], task: Task) -> Batch:
    return {key: request for batch in batches for key, request in batch.items() if key in task.wanted}
