"""Answering with a bundle: an image is encoded and prefilled once, and its questions decode together."""

import time
from collections.abc import Collection, Iterator, Mapping

import numpy as np
from PIL import Image

from edge_heron.answers import Backend, Decoding
from edge_heron.events import Event, Notice, Progress, QuestionId
from edge_heron.runtime.arrays import Floats
from edge_heron.runtime.batching import Prefilled, answer_batch, ms_since, plan_batches, text_tokens
from edge_heron.runtime.decoder import Decoder
from edge_heron.runtime.devices import Hardware
from edge_heron.runtime.encoder import Encoder
from edge_heron.runtime.engine import ModelIdentity
from edge_heron.runtime.families import has_tiling, open_frontend
from edge_heron.runtime.requests import Room
from edge_heron_models.bundle import Bundle
from edge_heron_models.hashing import content_key
from edge_heron_models.manifest import DECODER_FILE, ENCODER_FILE
from edge_heron_models.precisions import DEFAULT_VISION


class BundleEngine:
    """Loads its weights on the first question, so that a run which is wholly cached loads none."""

    def __init__(self, bundle: Bundle, hardware: Hardware, tiling: bool = True) -> None:
        self._folder, self._spec, self._hardware = bundle.folder, bundle.manifest.model, hardware
        self._frontend = open_frontend(self._spec, bundle.folder, tiling)
        self._loaded: tuple[Encoder, Decoder, Backend] | None = None
        self.identity = _identity(bundle, tiling)

    def close(self) -> None:
        loaded, self._loaded = self._loaded, None
        if loaded:
            loaded[1].close()

    def prompt(self, question: str) -> str:
        return self._frontend.prompt(question)

    def answer(
        self,
        image: Image.Image,
        questions: Mapping[QuestionId, str],
        wanted: Collection[QuestionId],
        decoding: Decoding,
    ) -> Iterator[Event]:
        frontend = self._frontend
        tiles = frontend.tiles(image)
        room = Room(self._spec.context_length, tiles.prefix_tokens, frontend.default_answer_limit)
        prompts = {key: frontend.prompt_ids(question) for key, question in questions.items()}
        if not (batches := (yield from plan_batches(prompts, wanted, room, decoding))):
            return
        if self._loaded is None:
            yield Progress("Loading the model", 0, 1, minor=True)
            self._loaded = self._load()
            yield Progress("Loading the model", 1, 1, minor=True)
            yield Notice(f"Loaded {self.identity.label}: {self._loaded[2]}")
        encoder, decoder, backend = self._loaded

        start = time.perf_counter()
        encoded: list[Floats] = []
        for tile in tiles.pixels:
            yield Progress("Encoding the image", len(encoded), len(tiles.pixels), minor=True)
            encoded.append(encoder.encode(tile))
        encode_ms = ms_since(start)
        yield Progress("Encoding the image", len(encoded), len(encoded), minor=True)

        start = time.perf_counter()
        yield Progress("Reading the image", 0, tiles.prefix_tokens, minor=True)
        for done in decoder.prefill(frontend.prefix(tiles, np.stack(encoded)), text_tokens(batches)):
            yield Progress("Reading the image", done, tiles.prefix_tokens, minor=True)
        prefilled = Prefilled(
            decoder,
            self._spec.stop_ids,
            frontend.token_bytes,
            backend,
            tiles.prefix_tokens,
            encode_ms,
            ms_since(start),
        )
        for batch in batches:
            yield from answer_batch(prefilled, batch, wanted, decoding)

    def _load(self) -> tuple[Encoder, Decoder, Backend]:
        encoder = Encoder(self._folder / ENCODER_FILE, self._hardware)
        decoder = Decoder(self._folder / DECODER_FILE, self._spec.xpos, self._hardware)
        return encoder, decoder, Backend(decoder.backend, encoder.backend, self._hardware.thread_count())


def _identity(bundle: Bundle, tiling: bool) -> ModelIdentity:
    manifest = bundle.manifest
    label, fingerprint = f"{manifest.name}-{manifest.quant}", bundle.fingerprint
    details = {
        "family": manifest.model.family,
        "source": manifest.source.name,
        "revision": manifest.source.revision,
        "quant": manifest.quant,
        "vision": manifest.vision,
        "bytes": sum(entry.bytes for entry in manifest.files.values()),
    }
    if manifest.vision != DEFAULT_VISION:
        label += f"-{manifest.vision}"
    if has_tiling(manifest.model):
        details["tiling"] = tiling
        if not tiling:
            label, fingerprint = f"{label}-untiled", content_key(fingerprint, "untiled")
    return ModelIdentity(label, fingerprint, details)
