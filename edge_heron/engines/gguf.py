"""Answering with any GGUF model that has an mmproj file, with the same shared prefix as a bundle."""

from collections.abc import Collection, Generator, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace

import llama_cpp
from PIL import Image

from edge_heron.device.hardware import Hardware
from edge_heron.device.memory import release_memory
from edge_heron.engines.engine import ModelIdentity
from edge_heron.engines.gguf_files import GgufPair
from edge_heron.events import Event, Loaded, Progress
from edge_heron.records.answers import DEFAULT_MAX_NEW_TOKENS, Backend, Decoding
from edge_heron.records.messages import Choices, Conversation
from edge_heron.records.questions import QuestionId
from edge_heron.records.runs import ModelInfo
from edge_heron.runtime.batching import Batch, Prefilled, Task, answer_batches, plan_batches, text_tokens
from edge_heron.runtime.context_budget import ContextBudget
from edge_heron.runtime.llama.decoder import ContextError, Decoder
from edge_heron.runtime.llama.gguf_chat import GgufChat
from edge_heron.runtime.llama.gguf_header import read_shape
from edge_heron.runtime.llama.projector import Chunk, ImageRefusedError, Projector
from edge_heron.runtime.llama.recurrent import recurrent_state_bytes
from edge_heron.runtime.planning import Needs, plan_memory
from edge_heron.runtime.prompts import Group, fail, group_by_prefix
from edge_heron.runtime.stopwatch import Stopwatch
from edge_heron_models.hashing import content_key, file_sha256


@dataclass(frozen=True)
class _Loaded:
    decoder: Decoder
    projector: Projector
    chat: GgufChat
    backend: Backend
    max_cells: int


class GgufEngine:
    def __init__(self, pair: GgufPair, hardware: Hardware, max_image_tokens: int | None = None) -> None:
        self._pair, self._hardware, self._max_image_tokens = pair, hardware, max_image_tokens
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
        self.identity = ModelIdentity(pair.label, content_key("gguf", checksums), info).with_image_limit(
            max_image_tokens
        )

    def close(self) -> None:
        self._loaded = None
        self._resources.close()

    def trim(self) -> None:
        """Give back what one long question made it take."""
        if self._loaded:
            self._loaded.decoder.trim()

    def prompt(self, question: str) -> str:
        return question  # the template is inside the file that the fingerprint covers

    def look_ahead(self, images: Iterable[tuple[str, Image.Image]]) -> Mapping[str, Image.Image]:
        """mtmd's encoder lives as long as the decoder, so nothing is gained by encoding early."""
        return {}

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
        task = Task(wanted, decoding, choices or {}, self._loaded.chat.vocabulary)
        for group in (yield from group_by_prefix(conversations, wanted, self._loaded.chat.tokenize)):
            yield from _answer(self._loaded, group, task)

    def _load(self) -> _Loaded:
        path, threads = self._pair.parts[0], self._hardware.thread_count()
        shape, mmproj_bytes = read_shape(self._pair.parts), self._pair.mmproj.stat().st_size
        # Only mtmd can count an image's tokens, so each is held against `max_cells` when its turn comes.
        needs = Needs(
            shape.weight_bytes, mmproj_bytes, shape.cell_bytes, 1, DEFAULT_MAX_NEW_TOKENS, separable=False
        )
        needs = replace(needs, state_bytes=recurrent_state_bytes(path))
        release_memory()  # or the dry run's vocabulary would count as in use
        plan = plan_memory(self.identity.label, needs, None, self._hardware)
        decoder = Decoder(path, None, self._hardware, max_cells=plan.max_cells, few_logits=True)
        self._resources.callback(decoder.close)
        projector = Projector(self._pair.mmproj, decoder, threads, self._max_image_tokens)
        self._resources.callback(projector.close)
        chat = GgufChat(decoder.model, projector.marker, path)
        backend = Backend(decoder.backend, projector.backend, threads, decoder.kernels)
        return _Loaded(decoder, projector, chat, backend, plan.max_cells)


def _answer(loaded: _Loaded, group: Group[str], task: Task) -> Iterator[Event]:
    context_length = llama_cpp.llama_model_n_ctx_train(loaded.decoder.model)
    unanswered = list(group.prompts)
    try:
        with loaded.projector.chunks(group.lead, group.images) as chunks:
            size = sum(chunk.tokens for chunk in chunks)
            budget = ContextBudget(context_length, size, lambda _: DEFAULT_MAX_NEW_TOKENS, loaded.max_cells)
            if not (batches := (yield from plan_batches(group, budget, task))):
                return
            unanswered = [key for batch in batches for key in batch]
            if loaded.decoder.keep_prefix(group.key, text_tokens(batches)):
                prefilled = Prefilled(loaded.decoder, loaded.backend)
            else:
                prefilled = yield from _prefill(loaded, group, chunks, batches)
                loaded.decoder.prefix_key = group.key
    except (ImageRefusedError, ContextError) as error:
        yield from fail(unanswered, task.wanted, error)
        return
    yield from answer_batches(prefilled, batches, task)


def _prefill(
    loaded: _Loaded, group: Group[str], chunks: list[Chunk], batches: list[Batch]
) -> Generator[Event, None, Prefilled]:
    size = sum(chunk.tokens for chunk in chunks)
    at_once = max((chunk.tokens for chunk in chunks if chunk.indivisible), default=0)
    loaded.decoder.reset(size, text_tokens(batches), at_once)
    done, encoding, reading = 0, Stopwatch(), Stopwatch()
    with closing(loaded.projector.with_pixels(chunks, group.lead, group.images)) as readable:
        for chunk in readable:
            yield Progress("Reading the image", done, size, minor=True)
            if chunk.is_image:
                with encoding.running():
                    loaded.projector.encode(chunk)
            with reading.running():
                loaded.projector.read(chunk)
            done += chunk.tokens
    yield Progress("Reading the image", size, size, minor=True)
    return Prefilled(loaded.decoder, loaded.backend, encoding.ms, reading.ms)
