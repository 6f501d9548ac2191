"""An HTTP server on loopback whose answers a test decides."""

import json
import re
import socket
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Request:
    method: str
    path: str
    headers: dict
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


@dataclass
class Response:
    body: object = b""
    status: int = 200
    headers: dict = field(default_factory=dict)


DROP = Response(status=0)
"""Close the connection without a word."""


class Loopback:
    """Subclasses define `respond(request)`."""

    def __init__(self, port=0, tls=None):
        self.requests = []
        owner = self

        class Handler(BaseHTTPRequestHandler):
            def handle_one(self):
                size = int(self.headers.get("Content-Length", 0))
                body = self.rfile.read(size)
                if len(body) < size:  # the client died while sending
                    return
                path = re.sub(r"^http://[^/]+", "", self.path)  # so that it can be its own proxy
                request = Request(self.command, path, {k.lower(): v for k, v in self.headers.items()}, body)
                owner.requests.append(request)
                response = owner.respond(request)
                if response is not DROP:
                    with suppress(ConnectionError):
                        self.send(response)

            def send(self, response):
                raw = isinstance(response.body, bytes)
                body = response.body if raw else json.dumps(response.body).encode()
                kind = "text/html" if raw else "application/json"
                self.send_response(response.status)
                for name, value in (
                    {"Content-Type": kind, "Content-Length": len(body)} | response.headers
                ).items():
                    self.send_header(name, str(value))
                self.end_headers()
                if self.command != "HEAD":
                    self.wfile.write(body)

            do_GET = do_HEAD = do_POST = do_DELETE = handle_one

            def log_message(self, *_):
                pass

        class Server(ThreadingHTTPServer):
            request_queue_size = 128

            def handle_error(self, request, address):
                with suppress(OSError):  # clients are killed on purpose
                    raise

        self._server = Server(("127.0.0.1", port), Handler)
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()


def reserved_port():
    """A socket that holds a port without listening, so that connections to it are refused."""
    held = socket.socket()
    held.bind(("127.0.0.1", 0))
    return held
