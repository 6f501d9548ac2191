"""An HTTP client whose every reply has a deadline and a size limit."""

import queue
import threading
import time
from contextlib import closing
from typing import Any

import httpx2
import openai
from socksio import SOCKSError

MAX_REPLY_BYTES = 4 * 2**20
_MAX_FILE_BYTES = 256 * 2**20
_FILE_TIME_FACTOR = 30  # a batch's file holds thousands of requests or replies


class OversizeError(httpx2.ReadError):
    """The reply was given up part-way, because of its size."""


class BoundedClient(openai.DefaultHttpxClient):
    """httpx's read timeout bounds only each silence, so a server that trickles bytes never meets it."""

    def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        is_file = "files" in request.url.path.split("/")[-3:]
        seconds = request.extensions["timeout"]["read"] * (_FILE_TIME_FACTOR if is_file else 1)
        deadline = time.monotonic() + seconds
        options["stream"] = True
        results: queue.SimpleQueue[httpx2.Response | Exception] = queue.SimpleQueue()

        def work() -> None:
            try:
                limit = _MAX_FILE_BYTES if is_file else MAX_REPLY_BYTES
                results.put(self._fetch(request, options, deadline, limit))
            except SOCKSError as error:  # httpx lets these through
                results.put(httpx2.ProxyError(f"SOCKS: {error}", request=request))
            except Exception as error:
                results.put(error)

        # In a thread, since headers can trickle too, and nothing of ours runs until they have ended.
        threading.Thread(target=work, daemon=True).start()
        try:
            result = results.get(timeout=min(seconds, threading.TIMEOUT_MAX))
        except queue.Empty:
            raise httpx2.ReadTimeout("the deadline passed", request=request) from None
        if isinstance(result, Exception):
            raise result
        return result

    def _fetch(
        self, request: httpx2.Request, options: dict[str, Any], deadline: float, limit: int
    ) -> httpx2.Response:
        body = bytearray()
        with closing(super().send(request, **options)) as response:
            for chunk in response.iter_bytes():
                body += chunk
                if len(body) > limit:
                    raise OversizeError(f"a reply of more than {limit // 2**20} MB", request=request)
                if time.monotonic() > deadline:
                    raise httpx2.ReadTimeout("the deadline passed", request=request)
        headers = [pair for pair in response.headers.raw if pair[0].lower() != b"content-encoding"]
        return httpx2.Response(response.status_code, headers=headers, content=bytes(body), request=request)
