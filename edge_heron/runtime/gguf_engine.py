"""Answering with any GGUF model that has an mmproj file, with the same shared prefix as a bundle."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass

import llama_cpp
from PIL import Image

from edge_heron.answers import Backend, Decoding
from edge_heron.events import Event, Loaded, Progress, QuestionId
from edge_heron.gguf_files import GgufPair
from edge_heron.runtime.batching import Prefilled, answer_batch, as_limited, plan_batches, text_tokens
from edge_heron.runtime.decoder import Decoder
from edge_heron.runtime.devices import Hardware
from edge_heron.runtime.engine import ModelIdentity
from edge_heron.runtime.gguf_chat import GgufChat
from edge_heron.runtime.gguf_header import read_shape
from edge_heron.runtime.planning import Needs, plan_memory
from edge_heron.runtime.projector import Projector
from edge_heron.runtime.requests import Room
from edge_heron.runtime.stopwatch import Stopwatch
from edge_heron_models.hashing import content_key, file_sha256

_MAX_NEW_TOKENS = 256
_USUAL_IMAGE_TOKENS = 1024  # the real count is known only once mtmd has loaded


@dataclass(frozen=True)
class _Loaded:
    decoder: Decoder
    projector: Projector
    chat: GgufChat
    backend: Backend


class GgufEngine:
    def __init__(self, pair: GgufPair, hardware: Hardware) -> None:
        self._pair, self._hardware = pair, hardware
        self._loaded: _Loaded | None = None
        self._resources = ExitStack()
        files = (*pair.parts, pair.mmproj)
        checksums = [file_sha256(path) for path in files]
        details = {
            "family": "gguf",
            "source": pair.source,
            "files": {path.name: checksum for path, checksum in zip(files, checksums, strict=True)},
            "bytes": sum(path.stat().st_size for path in files),
        }
        self.identity = ModelIdentity(pair.label, content_key("gguf", checksums), details)

    def close(self) -> None:
        self._loaded = None
        self._resources.close()

    def prompt(self, question: str) -> str:
        return question  # the template is inside the file that the fingerprint covers

    def look_ahead(self, images: Iterable[Image.Image]) -> None:
        """mtmd's encoder lives as long as the decoder, so nothing is gained by encoding early."""

    def answer(
        self,
        image: Image.Image,
        questions: Mapping[QuestionId, str],
        wanted: Collection[QuestionId],
        decoding: Decoding,
    ) -> Iterator[Event]:
        if self._loaded is None:
            yield Progress("Loading the model", 0, 1, minor=True)
            self._loaded = self._load()
            yield Progress("Loading the model", 1, 1, minor=True)
            yield Loaded(self.identity.label, self._loaded.backend)
        decoder, projector, chat = self._loaded.decoder, self._loaded.projector, self._loaded.chat
        with projector.chunks(chat.prefix, image) as chunks:
            size = sum(chunk.tokens for chunk in chunks)
            room = Room(llama_cpp.llama_model_n_ctx_train(decoder.model), size, lambda _: _MAX_NEW_TOKENS)
            prompts = {key: chat.prompt_ids(question) for key, question in questions.items()}
            if not (batches := (yield from plan_batches(prompts, wanted, room, decoding))):
                return
            at_once = max((chunk.tokens for chunk in chunks if chunk.indivisible), default=0)
            decoder.reset(size, text_tokens(batches), at_once)
            done, encoding, reading = 0, Stopwatch(), Stopwatch()
            for chunk in chunks:
                yield Progress("Reading the image", done, size, minor=True)
                if chunk.is_image:
                    with encoding.running():
                        projector.encode(chunk)
                with reading.running():
                    projector.read(chunk)
                done += chunk.tokens
            yield Progress("Reading the image", size, size, minor=True)
        backend = as_limited(self._loaded.backend, decoder, size, batches)
        prefilled = Prefilled(
            decoder, chat.stop_ids, chat.token_bytes, backend, size, encoding.ms, reading.ms
        )
        for batch in batches:
            yield from answer_batch(prefilled, batch, wanted, decoding)

    def _load(self) -> _Loaded:
        path, threads = self._pair.parts[0], self._hardware.thread_count()
        shape, mmproj_bytes = read_shape(self._pair.parts), self._pair.mmproj.stat().st_size
        needs = Needs(
            shape.weight_bytes,
            mmproj_bytes,
            shape.cell_bytes,
            _USUAL_IMAGE_TOKENS,
            _MAX_NEW_TOKENS,
            separable=False,
        )
        plan = plan_memory(self.identity.label, needs, None, self._hardware)
        decoder = Decoder(path, None, self._hardware, max_cells=plan.max_cells)
        self._resources.callback(decoder.close)
        projector = Projector(self._pair.mmproj, decoder, threads)
        self._resources.callback(projector.close)
        chat = GgufChat(decoder.model, projector.marker, path)
        return _Loaded(
            decoder, projector, chat, Backend(decoder.backend, projector.backend, threads, decoder.kernels)
        )
