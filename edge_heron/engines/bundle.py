"""Answering with a bundle: an image is encoded and prefilled once, and its questions decode together."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

from PIL import Image

from edge_heron.device.hardware import Hardware
from edge_heron.device.memory import release_memory
from edge_heron.engines.engine import ModelIdentity
from edge_heron.events import Event, Failed, Loaded, Notice, Progress
from edge_heron.records.answers import Backend, Decoding
from edge_heron.records.messages import Choices, Conversation, Message
from edge_heron.records.questions import QuestionId
from edge_heron.records.runs import ModelInfo
from edge_heron.runtime.batching import (
    Prefilled,
    answer_batch,
    as_limited,
    longest_request,
    plan_batches,
    text_tokens,
)
from edge_heron.runtime.context_budget import ContextBudget
from edge_heron.runtime.families.frontend import Tiles
from edge_heron.runtime.families.lookup import open_frontend
from edge_heron.runtime.llama.decoder import Decoder
from edge_heron.runtime.llama.gguf_header import read_shape
from edge_heron.runtime.planning import Needs, Plan, plan_memory
from edge_heron.runtime.stopwatch import Stopwatch
from edge_heron.runtime.vision.embeddings import Embedder
from edge_heron.runtime.vision.encoder import cpu_encoder_warning
from edge_heron.text.sizes import size_text
from edge_heron_models.bundle import Bundle
from edge_heron_models.families import FAMILIES
from edge_heron_models.hashing import content_key
from edge_heron_models.manifest import DECODER_FILE, ENCODER_FILE
from edge_heron_models.precisions import DEFAULT_VISION


class BundleEngine:
    """Loads its weights on the first question, so that a run which is wholly cached loads none."""

    def __init__(self, bundle: Bundle, hardware: Hardware, tiling: bool = True) -> None:
        self._folder, self._spec, self._hardware = bundle.folder, bundle.manifest.model, hardware
        self._frontend = open_frontend(self._spec, bundle.folder, tiling)
        self._manifest, self._embedder = bundle.manifest, Embedder(bundle.folder / ENCODER_FILE, hardware)
        self._decoder: Decoder | None = None
        self._plan: Plan | None = None
        self._upcoming: Iterable[Image.Image] = ()
        self.identity = _identity(bundle, tiling)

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
        groups: dict[int, tuple[Image.Image, dict[QuestionId, str]]] = {}
        for key, conversation in conversations.items():
            match conversation:
                case (Message("user", (Image.Image() as image, str(question))),):
                    groups.setdefault(id(image), (image, {}))[1][key] = question
                case _ if key in wanted:
                    yield Failed(
                        key, "a bundle's prompt holds one image and then one question, and nothing else"
                    )
        for image, questions in groups.values():
            yield from self._answer(image, questions, wanted, decoding)

    def _answer(
        self,
        image: Image.Image,
        questions: Mapping[QuestionId, str],
        wanted: Collection[QuestionId],
        decoding: Decoding,
    ) -> Iterator[Event]:
        frontend = self._frontend
        tiles = frontend.tiles(image)
        budget = ContextBudget(self._spec.context_length, tiles.prefix_tokens, frontend.default_answer_limit)
        prompts = {key: frontend.prompt_ids(question) for key, question in questions.items()}
        if not (batches := (yield from plan_batches(prompts, wanted, budget, decoding))):
            return
        if self._plan is None:
            self._plan = self._plan_memory(tiles.prefix_tokens, longest_request(batches))
            if warning := cpu_encoder_warning(self._hardware):
                yield Notice(warning)
        if self._plan.take_turns and not self._embedder.has(tiles):
            yield from self._encode_ahead(tiles, self._plan)
        embeddings, encode_ms = yield from self._embedder.embed(tiles)
        fresh = self._decoder is None
        if self._decoder is None:
            yield Progress("Loading the model", 0, 1, minor=True)
            path, cells = self._folder / DECODER_FILE, self._plan.max_cells
            self._decoder = Decoder(path, self._spec.xpos, self._hardware, max_cells=cells)
            yield Progress("Loading the model", 1, 1, minor=True)
        decoder, size, watch = self._decoder, tiles.prefix_tokens, Stopwatch()
        backend = Backend(
            decoder.backend, self._embedder.backend, self._hardware.thread_count(), decoder.kernels
        )
        if fresh:
            yield Loaded(self.identity.label, backend)
        yield Progress("Reading the image", 0, size, minor=True)
        for done in watch.steps(decoder.prefill(frontend.prefix(tiles, embeddings), text_tokens(batches))):
            yield Progress("Reading the image", done, size, minor=True)
        backend = as_limited(backend, decoder, size, batches)
        prefilled = Prefilled(
            decoder,
            self._spec.stop_ids,
            frontend.token_bytes,
            backend,
            size,
            encode_ms,
            watch.ms,
            frontend.sentencepiece,
        )
        for batch in batches:
            yield from answer_batch(prefilled, batch, wanted, decoding)

    def _plan_memory(self, image_cells: int, answer_cells: int) -> Plan:
        shape, encoder_bytes = (
            read_shape([self._folder / DECODER_FILE]),
            self._manifest.files[ENCODER_FILE].bytes,
        )
        if self._manifest.vision == "fp16":
            encoder_bytes *= 2  # a CPU widens the weights
        needs = Needs(shape.weight_bytes, encoder_bytes, shape.cell_bytes, image_cells, answer_cells)
        return plan_memory(self.identity.label, needs, self._manifest.quant, self._hardware)

    def _encode_ahead(self, tiles: Tiles, plan: Plan) -> Iterator[Event]:
        yield Notice(
            f"To stay within {size_text(plan.peak_bytes)}, images are encoded before the decoder loads"
        )
        self._free_decoder()
        yield from self._embedder.keep(tiles)
        for upcoming in map(self._frontend.tiles, self._upcoming):
            if not self._embedder.has(upcoming):
                yield from self._embedder.keep(upcoming)
        self._embedder.free_encoder()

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
