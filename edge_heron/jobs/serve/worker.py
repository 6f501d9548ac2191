"""The one thread that uses the model, and the requests that wait for it."""

import asyncio
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor

from edge_heron.engines.engine import Engine
from edge_heron.events import Event, Listener, Notice, Text
from edge_heron.files.images import ImageError
from edge_heron.jobs.ask import QuestionError, StoppedError, answer_conversation
from edge_heron.jobs.serve.requests import ChatRequest, RequestError
from edge_heron.records.answers import Answer, Decoding
from edge_heron.runtime.planning import TooLargeError
from edge_heron_models.errors import EdgeHeronError

Piece = str | Answer | RequestError


class Work:
    """Yields an answer's text, and then the answer or an error."""

    def __init__(self, request: ChatRequest, decoding: Decoding) -> None:
        self.request: ChatRequest | None = request
        self.decoding, self.pieces = decoding, asyncio.Queue[Piece]()
        self._loop, self._abandoned = asyncio.get_running_loop(), threading.Event()

    def abandon(self) -> None:
        self.request = None  # which may hold megabytes
        self._abandoned.set()

    def send(self, piece: Piece) -> None:
        if not self._abandoned.is_set():
            self._loop.call_soon_threadsafe(self.pieces.put_nowait, piece)

    def listen(self, event: Event) -> None:
        if self._abandoned.is_set():
            raise StoppedError("the client has left")
        if isinstance(event, Text):
            self.send(event.text)


class Worker:
    """Requests never share a batch, so an answer does not depend on who else is asking."""

    def __init__(self, engine: Engine, on_event: Listener) -> None:
        self._engine, self._on_event, self._thread = engine, on_event, ThreadPoolExecutor(1)

    def submit(self, work: Work) -> None:
        self._thread.submit(self._do, work)

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)

    def _do(self, work: Work) -> None:
        if (request := work.request) is None:
            return
        try:
            conversation = request.conversation(work.decoding)
            work.send(answer_conversation(self._engine, conversation, work.decoding, work.listen))
        except StoppedError:
            return
        except RequestError as error:
            work.send(error.with_traceback(None))
        except (ImageError, QuestionError, TooLargeError) as error:
            work.send(RequestError(str(error), "messages"))
        except Exception as error:
            expected = isinstance(error, EdgeHeronError)
            self._on_event(Notice(f"A request failed: {error if expected else traceback.format_exc()}"))
            work.send(RequestError(str(error) if expected else "the server failed; see its log", status=500))
