"""Questions outside any benchmark or cache, to a model that may stay loaded between them."""

import threading
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from queue import SimpleQueue
from typing import Any

from PIL import Image

from edge_heron.engines.engine import Engine
from edge_heron.engines.packages import Package, override_notice
from edge_heron.events import Answered, Event, Failed, Listener, Loaded, Notice, Text, ignore
from edge_heron.files.image_decoding import GivenImages, open_images
from edge_heron.files.schemas import with_schema_read
from edge_heron.records.answers import Answer
from edge_heron.records.decoding import Decoding, settings_of
from edge_heron.records.messages import Conversation, Message, question_about
from edge_heron_models.errors import EdgeHeronError

History = Sequence[tuple[str, str]]
"""Earlier questions on the same images, each with its answer."""


class QuestionError(EdgeHeronError):
    """The model cannot answer this question, and may yet answer others."""


class CutOffError(QuestionError):
    """The JSON was not whole when the length limit came."""

    def __init__(self, answer: Answer) -> None:
        super().__init__(cut_off_cause(answer))
        self.answer = answer


def cut_off_cause(answer: Answer) -> str:
    is_full = answer.stop_reason == "context"
    remedy = "the context is full, so use smaller images" if is_full else "raise `max_new_tokens`"
    return f"the answer was cut off before its JSON was whole; {remedy}, or limit the lengths in `schema`"


class StoppedError(EdgeHeronError):
    """The answer was given up before its end."""


def answer_conversation(
    engine: Engine, conversation: Conversation, decoding: Decoding, on_event: Listener
) -> Answer:
    answers = []
    for event in engine.generate({0: conversation}, {0}, decoding):
        if isinstance(event, Failed):
            raise QuestionError(event.reason)
        if isinstance(event, Answered):
            if decoding.enforced_schema and event.answer.stop_reason != "stop":
                raise CutOffError(event.answer)
            answers.append(event.answer)
        on_event(event)
    return answers[0]


def ask_one(
    engine: Engine,
    images: Image.Image | Sequence[Image.Image],
    question: str,
    decoding: Decoding,
    on_event: Listener = ignore,
    history: History = (),
) -> Answer:
    first, *others = (*(decoding.asked(text, is_last=False) for text, _ in history), decoding.asked(question))
    conversation = question_about(images, first, decoding.system)
    for (_, answer), following in zip(history, others, strict=True):
        conversation += (Message("assistant", (answer,)), Message("user", (following,)))
    return answer_conversation(engine, conversation, decoding, on_event)


def warm_up(engine: Engine, decoding: Decoding, on_event: Listener) -> None:
    """With the real length limit, for which memory is planned, but only as far as the first token."""
    blank = Image.new("RGB", (256, 32), "grey")  # a strip makes the fewest tiles
    images = [blank] if engine.identity.takes_images else []
    conversation = question_about(images, decoding.asked("What is this?"), decoding.system)
    has_loaded = False
    for event in engine.generate({0: conversation}, {0}, decoding):
        if isinstance(event, Failed) and not has_loaded:
            raise QuestionError(event.reason)
        if isinstance(event, Text | Answered | Failed):
            return
        has_loaded |= isinstance(event, Loaded)
        on_event(event)


class LoadedModel:
    """What `api.load` returns. Any thread may call it; questions are answered one at a time."""

    def __init__(
        self, engine: Engine, decoding: Decoding, package: Package | None = None, on_event: Listener = ignore
    ) -> None:
        self.name = engine.identity.label
        self.source_name = engine.identity.info.name
        self.package = package
        self.decoding = decoding
        self._engine = engine
        self._on_event = on_event
        self._told_of = {package.overrides(decoding) if package else (), ()}
        self._lock, self._busy, self._closed = threading.RLock(), False, False

    def __enter__(self) -> "LoadedModel":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def ask(
        self,
        image: GivenImages,
        question: str | None = None,
        *,
        history: History = (),
        on_event: Listener = ignore,
        **settings: Any,
    ) -> Answer:
        """`settings` replace those given to `load`. A listener that raises stops the answer."""
        if unknown := settings.keys() - settings_of("ask"):
            raise TypeError(f"got an unexpected keyword argument {min(unknown)!r}")
        decoding = replace(self.decoding, **with_schema_read(settings))
        if question is None and self.package:
            question = self.package.question
        if question is None:
            raise EdgeHeronError(
                "give a question; only a package that was measured on one question has its own"
            )
        with self._turn(on_event) as listener:  # Pillow reads a file late, which two threads must not share
            images = open_images(image)
            answer = ask_one(self._engine, images, question, decoding, listener, history)
        if self.package is None:
            return answer
        overrides = self.package.overrides(decoding, question, len(images), bool(history))
        if overrides not in self._told_of:
            self._told_of.add(overrides)
            (self._on_event if on_event is ignore else on_event)(
                Notice(override_notice(overrides), "override")
            )
        return self.package.annotated(answer, overrides)

    def stream(
        self, image: GivenImages, question: str | None = None, *, history: History = (), **settings: Any
    ) -> Generator[str, None, Answer]:
        """The answer in pieces. Closing the generator stops the work.

        Another thread does that work, so a reader that pauses never keeps the model from the others.
        """
        pieces, left = SimpleQueue[str | None](), threading.Event()

        def forward(event: Event) -> None:
            if left.is_set():
                raise StoppedError("the stream was closed")
            if isinstance(event, Text):
                pieces.put(event.text)

        worker = ThreadPoolExecutor(1)
        work = worker.submit(self.ask, image, question, history=history, on_event=forward, **settings)
        work.add_done_callback(lambda _: pieces.put(None))
        worker.shutdown(wait=False)
        try:
            yield from iter(pieces.get, None)
            return work.result()
        finally:
            left.set()

    def warm_up(self, on_event: Listener = ignore) -> None:
        """Load the weights and run them once, so that the first question need not."""
        with self._turn(on_event) as listener:
            warm_up(self._engine, self.decoding, listener)

    def close(self) -> None:
        """Stops an answer that is being written, and frees the weights."""
        self._closed = True
        with self._lock:
            if not self._busy:  # or a listener has called this, and the end of its turn frees them
                self._engine.close()

    @contextmanager
    def _turn(self, on_event: Listener) -> Iterator[Listener]:
        def listener(event: Event) -> None:
            on_event(event)
            if self._closed and not isinstance(event, Answered):
                raise StoppedError(f"{self.name} was closed while it was answering")

        with self._lock:
            if self._closed:
                raise StoppedError(f"{self.name} is closed; load it again")
            if self._busy:
                raise EdgeHeronError("a listener cannot ask the model that it is listening to")
            self._busy = True
            try:
                yield listener
            finally:
                self._busy = False
                if self._closed:
                    self._engine.close()
