"""Limits on waiting for a client. uvicorn has none for a half-sent request or an unread reply."""

import asyncio
import json
from http import HTTPStatus
from typing import Any

import h11
from uvicorn.protocols.http.h11_impl import H11Protocol

from edge_heron.jobs.serve.errors import HttpError, stopping_error
from edge_heron.jobs.serve.replies import error_body

_CROWDED_S = 1  # for a burst of sound clients to finish sending


class SlowClients:
    """The connections on which the server waits for the client. They hold no place in the queue."""

    def __init__(self, most: int, timeout_s: float) -> None:
        self._most = most
        self._timeout_s = timeout_s
        self._deadlines: dict[Connection, asyncio.TimerHandle] = {}  # the longest silent first
        self._thinning: asyncio.TimerHandle | None = None

    def add(self, connection: "Connection") -> None:
        """One that is here already goes to the back, and keeps its deadline."""
        deadline = self._deadlines.pop(connection, None)
        if deadline is None:
            late = HttpError(f"the request took over {self._timeout_s:g} s to arrive", status=408)
            deadline = connection.loop.call_later(self._timeout_s, connection.end, late)
        self._deadlines[connection] = deadline
        if len(self._deadlines) > self._most and not self._thinning:
            self._thinning = connection.loop.call_later(_CROWDED_S, self._thin)

    def discard(self, connection: "Connection") -> None:
        if deadline := self._deadlines.pop(connection, None):
            deadline.cancel()

    def cut_off(self) -> None:
        for connection in list(self._deadlines):
            connection.end(stopping_error())

    def _thin(self) -> None:
        """Refusing newcomers instead would let stalled clients shut out all others."""
        self._thinning = None
        while len(self._deadlines) > self._most:
            stalled = next(iter(self._deadlines))
            stalled.end(HttpError("the request stalled while others were arriving", status=408))


class Connection(H11Protocol):
    def __init__(self, slow_clients: SlowClients, **settings: Any) -> None:
        super().__init__(**settings)
        self._slow_clients = slow_clients

    def end(self, error: HttpError) -> None:
        """A request that has begun, and has no reply yet, gets `error`. The application sees a disconnect."""
        self._slow_clients.discard(self)
        if self._has_half_a_header() or self.conn.our_state is h11.SEND_RESPONSE:
            body = json.dumps(error_body(error)).encode()
            headers = {
                "Content-Type": "application/json",
                "Content-Length": str(len(body)),
                "Connection": "close",
            }
            reason = HTTPStatus(error.status).phrase
            head = h11.Response(status_code=error.status, headers=list(headers.items()), reason=reason)
            for event in (head, h11.Data(body), h11.EndOfMessage()):
                self.transport.write(self.conn.send(event) or b"")
        if self.cycle:
            self.cycle.disconnected = True  # at once, or the application could begin a second reply
        self.transport.abort()  # `close` would wait for the client to read

    def shutdown(self) -> None:
        if self._has_half_a_header():
            self.end(stopping_error())
        elif not self.transport.is_closing():
            super().shutdown()

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._watch()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._slow_clients.discard(self)

    def data_received(self, data: bytes) -> None:
        was_sending_a_body = self.conn.their_state is h11.SEND_BODY
        super().data_received(data)
        if was_sending_a_body and self.conn.their_state is h11.IDLE:
            self._slow_clients.discard(self)  # that request was refused early, and the next has its own time
        self._watch()

    def on_response_complete(self) -> None:
        super().on_response_complete()
        self._watch()

    def pause_writing(self) -> None:
        super().pause_writing()
        self._watch()

    def resume_writing(self) -> None:
        super().resume_writing()
        self._watch()

    def _has_half_a_header(self) -> bool:
        return self.conn.our_state is h11.IDLE and bool(self.conn.trailing_data[0])

    def _watch(self) -> None:
        if self.conn.their_state in (h11.IDLE, h11.SEND_BODY) or self.flow.write_paused:
            self._slow_clients.add(self)
        else:
            self._slow_clients.discard(self)
