"""Serving a local model until the process is told to stop. See docs/serving.md."""

import asyncio
import gc
import os
import socket
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from typing import cast

import uvicorn

from edge_heron.device.memory import return_large_blocks
from edge_heron.events import Confirm, Listener, Notice
from edge_heron.jobs.ask import warm_up
from edge_heron.jobs.prepare import ModelSetup
from edge_heron.jobs.serve.app import ChatApi, is_loopback
from edge_heron.jobs.serve.connections import Connection, SlowClients
from edge_heron.jobs.serve.worker import Worker
from edge_heron_models.errors import EdgeHeronError

KEY_VARIABLE = "EDGE_HERON_API_KEY"
_GRACE_S = 5
_LAST_REPLIES_S = 5
_CLIENT_TIMEOUT_S = 60
_SLOW_CLIENTS = 64  # beyond those that the queue could take


@dataclass(frozen=True)
class ServeOptions:
    host: str = "127.0.0.1"
    port: int = 8000
    max_queue: int = 64
    api_key_env: str | None = None


class PortError(EdgeHeronError):
    """It cannot listen there."""


class Server(uvicorn.Server):
    """Ends its requests itself. uvicorn would cancel them, which gives a plain 500 and a traceback."""

    def __init__(self, api: ChatApi, slow_clients: SlowClients, grace_s: float) -> None:
        config = uvicorn.Config(
            api.app,
            http=cast(type[asyncio.Protocol], partial(Connection, slow_clients)),
            log_level="error",
            lifespan="off",
            ws="none",
            timeout_graceful_shutdown=int(grace_s) + _LAST_REPLIES_S,
        )
        super().__init__(config)
        self._api = api
        self._slow_clients = slow_clients
        self._grace_s = grace_s

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        closing_down = asyncio.ensure_future(super().shutdown(sockets))
        deadline = asyncio.get_running_loop().time() + self._grace_s
        # A second Ctrl-C sets `force_exit`.
        while not (closing_down.done() or self.force_exit) and asyncio.get_running_loop().time() < deadline:
            await asyncio.wait([closing_down], timeout=0.1)
        self._slow_clients.cut_off()
        self._api.cut_off()
        if self.server_state.tasks:
            await asyncio.wait(self.server_state.tasks, timeout=_LAST_REPLIES_S)
        await closing_down


def serve(setup: ModelSetup, options: ServeOptions, on_event: Listener, confirm: Confirm | None) -> None:
    key = _key(options)
    # The port first: that it is taken should show before the weights load.
    with _bound(options) as listener, closing(setup.open(on_event, confirm)) as engine:
        warm_up(engine, setup.decoding, on_event)
        return_large_blocks()
        gc.freeze()  # so that the collection after each request need not go through the libraries
        with closing(Worker(engine, on_event, setup.model.max_memory, setup.package)) as worker:
            api = ChatApi(worker, engine.identity.label, setup.decoding, key, options.max_queue)
            server = Server(api, SlowClients(_SLOW_CLIENTS + options.max_queue, _CLIENT_TIMEOUT_S), _GRACE_S)
            listener.listen()
            host = f"[{options.host}]" if ":" in options.host else options.host
            on_event(
                Notice(
                    f"Serving {engine.identity.label} at http://{host}:{listener.getsockname()[1]}/v1",
                    "serving",
                )
            )
            with suppress(KeyboardInterrupt):  # how a server is meant to end
                server.run([listener])


def _key(options: ServeOptions) -> str | None:
    name = options.api_key_env or KEY_VARIABLE
    if key := os.environ.get(name, "").strip():
        return key
    if options.api_key_env:
        raise EdgeHeronError(f"the variable {name} is empty; put in it the key that clients must send")
    if not is_loopback(options.host):
        raise EdgeHeronError(
            f"other machines could reach {options.host}, so it needs a key; put one in the variable {name}"
        )
    return None


def _bound(options: ServeOptions) -> socket.socket:
    listener = socket.socket(
        socket.AF_INET6 if ":" in options.host else socket.AF_INET, proto=socket.IPPROTO_TCP
    )
    if os.name == "posix":  # so that it can be restarted at once; on Windows this would share the port
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind((options.host, options.port))
    except OSError as error:
        listener.close()
        raise PortError(
            f"cannot listen on {options.host}, port {options.port}: {error.strerror}; choose another `port`"
        ) from None
    return listener
