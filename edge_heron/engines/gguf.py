"""Answering with any GGUF model that has an mmproj file, with the same shared prefix as a bundle."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass

import llama_cpp
from PIL import Image

from edge_heron.device.hardware import Hardware
from edge_heron.engines.engine import ModelIdentity
from edge_heron.engines.gguf_files import GgufPair
from edge_heron.events import Event, Failed, Loaded, Progress
from edge_heron.records.answers import Backend, Decoding
from edge_heron.records.messages import Choices, Conversation, images_in
from edge_heron.records.questions import QuestionId
from edge_heron.records.runs import ModelInfo
from edge_heron.runtime.batching import Prefilled, answer_batch, as_limited, plan_batches, text_tokens
from edge_heron.runtime.context_budget import ContextBudget
from edge_heron.runtime.llama.decoder import Decoder
from edge_heron.runtime.llama.gguf_chat import GgufChat
from edge_heron.runtime.llama.gguf_header import read_shape
from edge_heron.runtime.llama.projector import Projector
from edge_heron.runtime.planning import Needs, plan_memory
from edge_heron.runtime.stopwatch import Stopwatch
from edge_heron_models.errors import EdgeHeronError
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
        info = ModelInfo(
            family="gguf",
            source=pair.source,
            files={path.name: checksum for path, checksum in zip(files, checksums, strict=True)},
            bytes=sum(path.stat().st_size for path in files),
        )
        self.identity = ModelIdentity(pair.label, content_key("gguf", checksums), info)

    def close(self) -> None:
        self._loaded = None
        self._resources.close()

    def prompt(self, question: str) -> str:
        return question  # the template is inside the file that the fingerprint covers

    def look_ahead(self, images: Iterable[Image.Image]) -> None:
        """mtmd's encoder lives as long as the decoder, so nothing is gained by encoding early."""

    def generate(
        self,
        conversations: Mapping[QuestionId, Conversation],
        wanted: Collection[QuestionId],
        decoding: Decoding,
        choices: Choices | None = None,
    ) -> Iterator[Event]:
        if self._loaded is None:
            yield Progress("Loading the model", 0, 1, minor=True)
            self._loaded = self._load()
            yield Progress("Loading the model", 1, 1, minor=True)
            yield Loaded(self.identity.label, self._loaded.backend)
        groups: dict[object, tuple[str, list[Image.Image], dict[QuestionId, list[int]]]] = {}
        for key, conversation in conversations.items():
            try:
                prefix, ids = self._loaded.chat.prompt(conversation)
            except EdgeHeronError as error:
                yield from [Failed(key, str(error))] if key in wanted else ()
                continue
            images = images_in(conversation)
            groups.setdefault((prefix, *map(id, images)), (prefix, images, {}))[2][key] = ids
        for prefix, images, prompts in groups.values():
            yield from self._answer(self._loaded, prefix, images, prompts, wanted, decoding)

    def _answer(
        self,
        loaded: _Loaded,
        prefix: str,
        images: list[Image.Image],
        prompts: Mapping[QuestionId, list[int]],
        wanted: Collection[QuestionId],
        decoding: Decoding,
    ) -> Iterator[Event]:
        decoder, projector, chat = loaded.decoder, loaded.projector, loaded.chat
        with projector.chunks(prefix, images) as chunks:
            size = sum(chunk.tokens for chunk in chunks)
            budget = ContextBudget(
                llama_cpp.llama_model_n_ctx_train(decoder.model), size, lambda _: _MAX_NEW_TOKENS
            )
            if not (batches := (yield from plan_batches(prompts, wanted, budget, decoding))):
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
        backend = as_limited(loaded.backend, decoder, size, batches)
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
