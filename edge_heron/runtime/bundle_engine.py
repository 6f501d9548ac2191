"""Answering with a bundle: an image is encoded and prefilled once, and its questions decode together."""

import time
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np
from PIL import Image

from edge_heron.answers import Answer, Backend, Decoding, Timing
from edge_heron.events import Answered, Event, Failed, Notice, Progress, QuestionId, Text
from edge_heron.runtime.arrays import Floats
from edge_heron.runtime.characters import CharacterStream
from edge_heron.runtime.decoder import Decoder, require_device
from edge_heron.runtime.devices import Hardware
from edge_heron.runtime.encoder import Encoder
from edge_heron.runtime.engine import ModelIdentity
from edge_heron.runtime.families import open_frontend
from edge_heron.runtime.generation import Request, generate, split_batches
from edge_heron.runtime.requests import plan_request
from edge_heron_models.bundle import Bundle
from edge_heron_models.errors import EdgeHeronError
from edge_heron_models.manifest import DECODER_FILE, ENCODER_FILE
from edge_heron_models.precisions import DEFAULT_VISION


@dataclass
class _Draft:
    tokens: list[int] = field(default_factory=list)
    text: str = ""
    characters: CharacterStream = field(default_factory=CharacterStream)


def _ms_since(start: float) -> float:
    return 1000 * (time.perf_counter() - start)


class BundleEngine:
    """Loads its weights on the first question, so that a run which is wholly cached loads none."""

    def __init__(self, bundle: Bundle, hardware: Hardware) -> None:
        require_device(hardware)
        manifest = bundle.manifest
        self._folder, self._spec, self._hardware = bundle.folder, manifest.model, hardware
        self._frontend = open_frontend(manifest.model, bundle.folder)
        self._loaded: tuple[Encoder, Decoder] | None = None
        vision = "" if manifest.vision == DEFAULT_VISION else f"-{manifest.vision}"
        self.identity = ModelIdentity(
            f"{manifest.name}-{manifest.quant}{vision}",
            bundle.fingerprint,
            {
                "family": manifest.model.family,
                "source": manifest.source.name,
                "revision": manifest.source.revision,
                "quant": manifest.quant,
                "vision": manifest.vision,
                "bytes": sum(entry.bytes for entry in manifest.files.values()),
            },
        )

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
        tiles = self._frontend.tiles(image)
        requests: dict[QuestionId, Request] = {}
        for question_id, question in questions.items():
            try:
                requests[question_id] = plan_request(self._frontend, self._spec, tiles, question, decoding)
            except EdgeHeronError as error:
                if question_id in wanted:
                    yield Failed(question_id, str(error))
        batches = [batch for batch in split_batches(requests) if any(key in wanted for key in batch)]
        if not batches:
            return
        if self._loaded is None:
            yield Progress("Loading the model", 0, 1, minor=True)
            self._loaded = (
                Encoder(self._folder / ENCODER_FILE, self._hardware),
                Decoder(self._folder / DECODER_FILE, self._spec.xpos, self._hardware),
            )
            yield Progress("Loading the model", 1, 1, minor=True)
            yield Notice(f"Loaded {self.identity.label}: {self._backend()}")
        encoder, decoder = self._loaded

        start = time.perf_counter()
        encoded: list[Floats] = []
        for tile in tiles.pixels:
            yield Progress("Encoding the image", len(encoded), len(tiles.pixels), minor=True)
            encoded.append(encoder.encode(tile))
        encode_ms = _ms_since(start)
        yield Progress("Encoding the image", len(encoded), len(encoded), minor=True)

        start = time.perf_counter()
        text_tokens = max(sum(request.tokens for request in batch.values()) for batch in batches)
        for done in decoder.prefill(self._frontend.prefix(tiles, np.stack(encoded)), text_tokens):
            yield Progress("Reading the image", done, tiles.prefix_tokens, minor=True)
        prefill_ms = _ms_since(start)

        for batch in batches:
            yield from self._decode(decoder, batch, wanted, decoding, encode_ms, prefill_ms)

    def _decode(
        self,
        decoder: Decoder,
        batch: dict[QuestionId, Request],
        wanted: Collection[QuestionId],
        decoding: Decoding,
        encode_ms: float,
        prefill_ms: float,
    ) -> Iterator[Event]:
        ids = list(batch)
        drafts = {question_id: _Draft() for question_id in ids if question_id in wanted}
        start, reading = time.perf_counter(), True
        for steps in generate(decoder, list(batch.values()), self._spec.stop_ids, decoding.no_repeat_ngram):
            if reading:  # the prompts count as prefill, up to and including the first token
                prefill_ms += _ms_since(start)
                start, reading = time.perf_counter(), not steps
                yield Progress("Reading the questions", int(not reading), 1, minor=True)
            decode_ms = _ms_since(start)
            for step in steps:
                question_id = ids[step.sequence]
                if (draft := drafts.get(question_id)) is None:
                    continue
                data = self._frontend.token_bytes(step.token, first=not draft.tokens)
                text = draft.characters.feed(data, final=step.stop_reason is not None)
                draft.tokens.append(step.token)
                draft.text += text
                if text:
                    yield Text(question_id, text)
                if step.stop_reason is not None:
                    del drafts[question_id]
                    answer = Answer(
                        text=draft.text,
                        token_ids=tuple(draft.tokens),
                        image_tokens=decoder.prefix_tokens,
                        prompt_tokens=len(batch[question_id].prompt_ids),
                        answer_tokens=len(draft.tokens),
                        stop_reason=step.stop_reason,
                        timing=Timing(encode_ms, prefill_ms, decode_ms, len(batch)),
                        backend=self._backend(),
                    )
                    yield Answered(question_id, answer)
            if not drafts:
                return

    def _backend(self) -> Backend:
        assert self._loaded is not None
        encoder, decoder = self._loaded
        return Backend(decoder.backend, encoder.backend, self._hardware.thread_count())
