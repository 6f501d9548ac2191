"""Answering with a bundle: an image is encoded and prefilled once, and its questions decode together."""

from collections.abc import Collection, Generator, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from itertools import chain
from typing import Any

from PIL import Image

from edge_heron.device.hardware import Hardware
from edge_heron.device.memory import release_memory
from edge_heron.engines.engine import ModelIdentity
from edge_heron.events import Event, Loaded, Notice, Progress
from edge_heron.records.answers import Backend, Decoding
from edge_heron.records.messages import Choices, Conversation
from edge_heron.records.questions import QuestionId
from edge_heron.records.runs import ModelInfo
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
from edge_heron.runtime.llama.decoder import ContextError, Decoder
from edge_heron.runtime.llama.gguf_header import read_shape
from edge_heron.runtime.planning import Allowance, Needs, Plan, allowance, most_cells, require_fit
from edge_heron.runtime.prompts import Group, fail, group_by_prefix
from edge_heron.runtime.stopwatch import Stopwatch
from edge_heron.runtime.vision.embeddings import Embedder
from edge_heron.runtime.vision.encoder import cpu_encoder_warning
from edge_heron.runtime.vision.shared import SharedEmbeddings
from edge_heron.runtime.vocabulary import Vocabulary
from edge_heron.text.sizes import size_text
from edge_heron_models.bundle import Bundle
from edge_heron_models.errors import EdgeHeronError
from edge_heron_models.families import FAMILIES
from edge_heron_models.hashing import content_key
from edge_heron_models.manifest import DECODER_FILE, ENCODER_FILE
from edge_heron_models.precisions import DEFAULT_VISION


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
        self._manifest, self._embedder = bundle.manifest, Embedder(bundle, hardware, shared)
        self._vocabulary = Vocabulary(
            self._spec.vocabulary,
            self._frontend.token_bytes,
            self._spec.stop_ids,
            self._frontend.sentencepiece,
        )
        self._decoder: Decoder | None = None
        self._plan: Plan | None = None
        self._upcoming: Iterable[Image.Image] = ()
        self.identity = _identity(bundle, tiling)
        if tiling and FAMILIES[self._spec.family].has_tiling:
            self.identity = self.identity.with_image_limit(max_image_tokens)

    def close(self) -> None:
        self._free_decoder()
        self._embedder.close()

    def look_ahead(self, images: Iterable[Image.Image]) -> None:
        self._upcoming = images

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

    def _answer(self, group: Group[BeforeImages], task: Task) -> Iterator[Event]:
        frontend = self._frontend
        if self._plan is None:
            # A model that has no room for any image ends the run. One image that has none fails alone.
            self._fit(frontend.least_image_tokens, self._usual_answer_cells(task.decoding))
        if self._decoder and self._decoder.prefix_key == group.key:
            tiles, size = None, self._decoder.prefix_cells
        else:
            tiles = [frontend.tiles(image) for image in group.images]
            size = prefix_size(group.lead, tiles)
        room = most_cells(*self._memory)
        budget = ContextBudget(self._spec.context_length, size, frontend.default_answer_limit, room)
        if not (batches := (yield from plan_batches(group, budget, task))):
            return
        if self._plan is None and (warning := cpu_encoder_warning(self._hardware)):
            yield Notice(warning)
        if self._plan is None or size + longest_request(batches) > self._plan.max_cells:
            self._free_decoder()
            self._plan = self._fit(size, longest_request(batches))
        try:
            if self._decoder and self._decoder.keep_prefix(group.key, text_tokens(batches)):
                prefilled = Prefilled(self._decoder, self._backend(self._decoder))
            else:
                tiles = tiles or [frontend.tiles(image) for image in group.images]
                prefilled = yield from self._prefill(group, tiles, batches, self._plan)
        except ContextError as error:
            yield from fail([key for batch in batches for key in batch], task.wanted, error)
            return
        yield from answer_batches(prefilled, batches, task)

    def _prefill(
        self, group: Group[BeforeImages], images: list[Tiles], batches: list[Batch], plan: Plan
    ) -> Generator[Event, None, Prefilled]:
        if plan.take_turns and not all(map(self._embedder.has, images)):
            yield from self._encode_ahead(images, plan)
        encoded: list[tuple[Floats, float]] = []
        for tiles in images:
            encoded.append((yield from self._embedder.embed(tiles)))
        if self._decoder is None:
            if plan.take_turns:
                self._embedder.free_encoder()
            yield Progress("Loading the model", 0, 1, minor=True)
            path, xpos = self._folder / DECODER_FILE, self._spec.xpos
            self._decoder = Decoder(path, xpos, self._hardware, max_cells=plan.max_cells, few_logits=True)
            yield Progress("Loading the model", 1, 1, minor=True)
            yield Loaded(self.identity.label, self._backend(self._decoder))
        decoder, size, watch = self._decoder, prefix_size(group.lead, images), Stopwatch()
        prefix = prefix_segments(group.lead, images, [embeddings for embeddings, _ in encoded])
        yield Progress("Reading the image", 0, size, minor=True)
        for done in watch.steps(decoder.prefill(prefix, text_tokens(batches))):
            yield Progress("Reading the image", done, size, minor=True)
        decoder.prefix_key = group.key
        return Prefilled(decoder, self._backend(decoder), sum(ms for _, ms in encoded), watch.ms)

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

    def _fit(self, image_cells: int, answer_cells: int) -> Plan:
        needs, allowed = self._memory
        needs = replace(needs, image_cells=image_cells, answer_cells=answer_cells)
        return require_fit(self.identity.label, needs, self._manifest.quant, allowed)

    def _encode_ahead(self, images: list[Tiles], plan: Plan) -> Iterator[Event]:
        yield Notice(
            f"To stay within {size_text(plan.peak_bytes)}, images are encoded before the decoder loads"
        )
        self._free_decoder()
        for tiles in chain(images, map(self._frontend.tiles, self._upcoming)):
            if not self._embedder.has(tiles):
                yield from self._embedder.keep(tiles)

    def _free_decoder(self) -> None:
        decoder, self._decoder = self._decoder, None
        if decoder:
            decoder.close()
            release_memory()


def _identity(bundle: Bundle, tiling: bool) -> ModelIdentity:
    manifest = bundle.manifest
    label, fingerprint = f"{manifest.name}-{manifest.quant}", bundle.fingerprint
    details: dict[str, Any] = {
        "family": manifest.model.family,
        "source": manifest.source.name,
        "revision": manifest.source.revision,
        "quant": manifest.quant,
        "vision": manifest.vision,
        "bytes": sum(entry.bytes for entry in manifest.files.values()),
    }
    if manifest.vision != DEFAULT_VISION:
        label += f"-{manifest.vision}"
    if manifest.calibration:
        label, details["calibration"] = f"{label}-calibrated", manifest.calibration.benchmark
    if FAMILIES[manifest.model.family].has_tiling:
        details["tiling"] = tiling
        if not tiling:
            label, fingerprint = f"{label}-untiled", content_key(fingerprint, "untiled")
    details["fingerprint"] = fingerprint
    return ModelIdentity(
        label, fingerprint, ModelInfo(**details), manifest.calibration.images if manifest.calibration else ()
    )
