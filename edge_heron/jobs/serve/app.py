"""The HTTP side of `serve`: its routes, who may call them, and the queue."""

import asyncio
import hmac
import ipaddress
import os
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from tempfile import SpooledTemporaryFile
from typing import IO

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from edge_heron.events import Token
from edge_heron.files.paths import data_dir
from edge_heron.jobs.serve.errors import HttpError, stopping_error
from edge_heron.jobs.serve.limits import MAX_BODY_BYTES
from edge_heron.jobs.serve.replies import Completion, Json, error_body
from edge_heron.jobs.serve.worker import Piece, Work, Worker
from edge_heron.records.answers import Answer
from edge_heron.records.decoding import Decoding
from edge_heron.text.escaping import escaped_json

_IN_MEMORY_BYTES = 32_000


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host.lower() == "localhost"


class ChatApi:
    def __init__(
        self, worker: Worker, name: str, decoding: Decoding, key: str | None, max_queue: int
    ) -> None:
        self._worker = worker
        self._name = name
        self._decoding = decoding
        self._key = key
        self._places = max_queue + 1
        self._queue = set[Work]()
        self._started = int(time.time())
        self._spool_folder = _spool_folder()
        routes = [
            Route("/v1/chat/completions", self, methods=["POST"]),
            Route("/v1/models", self._models),
            Route("/v1/models/{name:path}", self._models),
            Route("/health", self._health),
        ]
        self.app = Starlette(routes=routes, exception_handlers={HttpError: _refuse, HTTPException: _refuse})

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """A request holds a place from when it has all arrived until its reply is sent."""
        request = Request(scope, receive)
        self._admit(request)
        # A page in a browser can post other types to any port without asking.
        if request.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
            raise HttpError("send the header Content-Type: application/json", status=415)
        self._require_place()  # which spares a body that would be refused
        with suppress(ClientDisconnect), await _receive_body(request, self._spool_folder) as body:
            self._require_place()
            work = Work(body, self._decoding)
            self._queue.add(work)
            try:
                self._worker.submit(work)
                await self._reply(work, request, send)
            finally:
                self._queue.remove(work)
                work.abandon()

    def cut_off(self) -> None:
        """End every request that waits or is being answered."""
        for work in self._queue:
            work.pieces.put_nowait(stopping_error())
            work.abandon()

    def _require_place(self) -> None:
        if len(self._queue) >= self._places:
            raise HttpError("too many requests are waiting; try again", None, 429, "queue_full")

    async def _reply(self, work: Work, request: Request, send: Send) -> None:
        # Not before there is something to send, so that a refusal still gets its own status.
        piece = await _unless_gone(request, asyncio.ensure_future(work.pieces.get()))
        if isinstance(piece, HttpError):
            raise piece
        completion = Completion(self._name, work.wanted)
        if isinstance(piece, Answer) and not work.wanted.stream:
            response: Response = JSONResponse(completion.whole(piece, work.tokens))
        else:
            events = _events(completion, piece, work)
            response = StreamingResponse(events, 200, {"Cache-Control": "no-cache"}, "text/event-stream")
        await response(request.scope, request.receive, send)

    async def _models(self, request: Request) -> Response:
        self._admit(request)
        model = {"id": self._name, "object": "model", "created": self._started, "owned_by": "edge-heron"}
        return JSONResponse(model if request.path_params else {"object": "list", "data": [model]})

    async def _health(self, request: Request) -> Response:
        return JSONResponse({"status": "ok", "requests": len(self._queue)})

    def _admit(self, request: Request) -> None:
        if self._key is not None:
            given = request.headers.get("authorization", "").partition(" ")[2].strip()
            if not hmac.compare_digest(given.encode("latin-1"), self._key.encode()):
                raise HttpError("the API key is missing or wrong", None, 401, "invalid_api_key")
            return
        with suppress(ValueError):  # a web page can point a name of its own at loopback
            if is_loopback(request.url.hostname or ""):
                return
        raise HttpError("with no API key, this server answers only to localhost", status=403)


def _spool_folder() -> str | None:
    """The system's temporary folder may itself be memory, so it serves only where ours is read-only."""
    with suppress(OSError):
        data_dir().mkdir(parents=True, exist_ok=True)
    return str(data_dir()) if os.access(data_dir(), os.W_OK) else None


async def _receive_body(request: Request, folder: str | None) -> IO[bytes]:
    """It waits on disk, so that a queue holds next to no memory.

    The caller closes the file. It has no name, so a kill leaves nothing behind.
    """
    body = SpooledTemporaryFile(_IN_MEMORY_BYTES, dir=folder)  # noqa: SIM115
    try:
        async for chunk in request.stream():
            if body.tell() + len(chunk) > MAX_BODY_BYTES:
                raise HttpError(f"a request may be at most {MAX_BODY_BYTES // 10**6} MB", status=413)
            body.write(chunk)
        body.seek(0)
    except BaseException as error:
        with suppress(OSError):  # a full disk fails again here
            body.close()
        if isinstance(error, OSError):
            raise HttpError(f"the server cannot store the request: {error.strerror}", status=503) from None
        raise
    return body


async def _refuse(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        error = HttpError(f"{error.detail}; the API is at /v1/chat/completions", status=error.status_code)
    assert isinstance(error, HttpError)
    return JSONResponse(
        error_body(error), error.status, {"Retry-After": "1"} if error.status == 429 else None
    )


async def _unless_gone(request: Request, task: "asyncio.Future[Piece]") -> Piece:
    gone = asyncio.ensure_future(request.receive())  # after the body, nothing else can come
    try:
        await asyncio.wait((task, gone), return_when=asyncio.FIRST_COMPLETED)
        if not task.done():
            raise ClientDisconnect
        return task.result()
    finally:
        gone.cancel()
        task.cancel()


async def _events(completion: Completion, piece: Piece, work: Work) -> AsyncIterator[str]:
    def event(data: Json) -> str:
        return f"data: {escaped_json(data)}\n\n"

    yield event(completion.chunk({"role": "assistant", "content": ""}))
    tokens = []
    while isinstance(piece, str | Token):
        if isinstance(piece, Token):
            tokens.append(piece)
        else:
            yield event(completion.chunk({"content": piece}, tokens))
            tokens.clear()
        await asyncio.sleep(0)  # so that a client's leaving is noticed while pieces are waiting
        piece = await work.pieces.get()
    if isinstance(piece, HttpError):
        yield event(error_body(piece))
        return
    if work.wanted.is_json:
        yield event(completion.chunk(completion.content(piece), work.tokens))
    yield event(completion.chunk({}, tokens, piece))
    if work.wanted.include_usage:
        yield event(completion.usage_chunk(piece))
    yield "data: [DONE]\n\n"
