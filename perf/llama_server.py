"""llama-server as a peer, on loopback."""

import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import httpx2

from edge_heron.device.hardware import usable_cores
from perf.measure import peer_environment


@contextmanager
def llama_server(program: object, *options: object) -> Iterator[tuple[str, int]]:
    """Gives its address and its process id, once it is ready."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    command = list(map(str, [program, "--port", port, "--threads", usable_cores(), "--no-warmup", *options]))
    with subprocess.Popen(command, stderr=subprocess.DEVNULL, env=peer_environment()) as server:
        try:
            while not _is_ready(url):
                if server.poll() is not None:
                    raise SystemExit(f"{command} ended with status {server.returncode}")
                time.sleep(0.05)
            yield url, server.pid
        finally:
            server.terminate()


def _is_ready(url: str) -> bool:
    with suppress(httpx2.TransportError):
        return httpx2.get(f"{url}/health").is_success
    return False
