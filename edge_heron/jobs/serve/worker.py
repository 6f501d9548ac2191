"""The one thread that uses the model, and the requests that wait for it."""

import asyncio
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from typing import IO, Protocol, runtime_checkable

from edge_heron.device.memory import available_bytes, release_memory, resident_bytes
from edge_heron.engines.engine import Engine
from edge_heron.engines.packages import Package, override_notice
from edge_heron.events import Event, Listener, Notice, Text, Token
from edge_heron.files.image_decoding import OutOfMemoryError
from edge_heron.files.images import ImageError
from edge_heron.jobs.ask import CutOffError, QuestionError, StoppedError, answer_conversation
from edge_heron.jobs.serve import limits
from edge_heron.jobs.serve.errors import HttpError
from edge_heron.jobs.serve.limits import CeilingReached, memory_ceiling
from edge_heron.jobs.serve.replies import Wanted
from edge_heron.jobs.serve.requests import parse_request
from edge_heron.records.answers import Answer
from edge_heron.records.decoding import Decoding, SettingError
from edge_heron.records.messages import Conversation
from edge_heron.runtime.planning import TooLargeError
from edge_heron_models.errors import EdgeHeronError

Piece = str | Token | Answer | HttpError


@runtime_checkable
class _Trimmable(Protocol):
    def trim(self) -> None:
        """Give back what one long question made it take."""


class Work:
    """Yields an answer's text if it is to be streamed, and then the answer or an error."""

    def __init__(self, body: IO[bytes], usual: Decoding) -> None:
        self.pieces = asyncio.Queue[Piece]()
        self.wanted = Wanted()
        self.tokens: list[Token] = []
        """With their log-probabilities, where those are wanted and the answer goes out whole."""
        self.overrides: tuple[str, ...] = ()
        """Where the request departs from a package's measured settings."""
        self._body = body
        self._usual = usual
        self._loop = asyncio.get_running_loop()
        self._abandoned = threading.Event()
        self._reading = threading.Lock()

    def read(self, room_bytes: int, package: Package | None = None) -> tuple[Conversation, Decoding]:
        """Parsing multiplies a body's size, so it waits for the request's turn."""
        most_resident_bytes = resident_bytes() + room_bytes + limits.METADATA_BYTES
        request = parse_request(self._take_body())
        decoding = request.decoding(self._usual)
        if package:
            self.overrides = request.departures(package, decoding)
        self.wanted = Wanted(
            stream=bool(request.stream),
            include_usage=bool(request.stream_options and request.stream_options.include_usage),
            logprobs=decoding.top_logprobs is not None,
            is_json=decoding.schema is not None,
            tools=request.forced_tools(),
        )
        try:
            with memory_ceiling(most_resident_bytes):
                return request.conversation(
                    decoding, room_bytes, package.question if package else None
                ), decoding
        except CeilingReached:
            raise HttpError(
                "the images take too much memory to read; remove their metadata, or scale them down",
                "messages",
            ) from None

    @property
    def abandoned(self) -> bool:
        return self._abandoned.is_set()

    def abandon(self) -> None:
        self._abandoned.set()
        with self._reading:
            self._body.close()

    def send(self, piece: Piece) -> None:
        if not self.abandoned:
            self._loop.call_soon_threadsafe(self.pieces.put_nowait, piece)

    def listen(self, event: Event) -> None:
        self._require_client()
        is_live = self.wanted.stream and not self.wanted.is_json  # half an object is never sent
        if isinstance(event, Text | Token) and is_live:
            self.send(event.text if isinstance(event, Text) else event)
        elif isinstance(event, Token):
            self.tokens.append(event)

    def _take_body(self) -> bytes:
        with self._reading:
            self._require_client()
            with self._body:
                return self._body.read()

    def _require_client(self) -> None:
        if self.abandoned:
            raise StoppedError("the client has left")


class Worker:
    """Requests never share a batch, so an answer does not depend on who else is asking."""

    def __init__(
        self,
        engine: Engine,
        on_event: Listener,
        max_memory: int | None = None,
        package: Package | None = None,
    ) -> None:
        self._package = package
        self._told_of = set[str]()
        self._engine = engine
        self._on_event = on_event
        self._max_memory = max_memory
        self._thread = ThreadPoolExecutor(1)

    def submit(self, work: Work) -> None:
        self._thread.submit(self._do, work)

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)

    def _do(self, work: Work) -> None:
        if work.abandoned:
            return
        self._answer(work)
        release_memory()  # first: a stopped answer lets go of the decoder as it is collected
        if isinstance(self._engine, _Trimmable):
            self._engine.trim()

    def _answer(self, work: Work) -> None:
        """An error is sent as a new one, without the traceback and context that hold the request."""
        try:
            conversation, decoding = work.read(self._image_room_bytes(), self._package)
            self._finish(work, answer_conversation(self._engine, conversation, decoding, work.listen))
        except StoppedError:
            return
        except CutOffError as error:
            work.tokens.clear()
            self._finish(work, error.answer)
        except HttpError as error:
            work.send(HttpError(str(error), error.param, error.status, error.code))
        except SettingError as error:
            work.send(HttpError(str(error), error.name))
        except (MemoryError, OutOfMemoryError):
            work.send(HttpError("the server ran out of memory", None, 503, "out_of_memory"))
        except (ImageError, QuestionError, TooLargeError) as error:
            work.send(HttpError(str(error), "messages"))
        except Exception as error:
            expected = isinstance(error, EdgeHeronError)
            self._on_event(Notice(f"A request failed: {error if expected else traceback.format_exc()}"))
            work.send(HttpError(str(error) if expected else "the server failed; see its log", status=500))

    def _finish(self, work: Work, answer: Answer) -> None:
        if new := [name for name in work.overrides if name not in self._told_of]:
            self._told_of.update(new)
            self._on_event(Notice(override_notice(new), "override"))
        work.send(self._package.annotated(answer, work.overrides) if self._package else answer)

    def _image_room_bytes(self) -> int:
        """Less where memory is short, but always enough for a phone's photo."""
        free = available_bytes()
        if self._max_memory is not None:
            free = min(free, self._max_memory - resident_bytes())
        return min(limits.IMAGE_ROOM_BYTES, max(limits.LEAST_IMAGE_ROOM_BYTES, free))
