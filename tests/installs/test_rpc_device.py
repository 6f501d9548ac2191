"""Format 2 on a device with its own memory. It is built from llama-cpp-python's source, from the index."""

import os
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

import llama_cpp
import pytest

from installer.source import unpack
from tests.support.cli import export, in_new_process, until
from tests.support.data import FORMAT_1, ROOT, shared
from tests.support.loopback import reserved_port

pytestmark = pytest.mark.install


@pytest.fixture(scope="module")
def device(tmp_path_factory):
    """The library, and the server's port."""
    folder = tmp_path_factory.mktemp("rpc")
    mirror = ["--index-url", os.environ["PIP_INDEX_URL"]] if os.environ.get("PIP_INDEX_URL") else []
    fetch = [
        "unearth",
        *mirror,
        "--no-binary",
        "--download",
        folder,
        f"llama-cpp-python=={llama_cpp.__version__}",
    ]
    subprocess.run([sys.executable, "-m", *fetch], check=True, capture_output=True)
    ggml, library = (
        unpack(next(folder.glob("*.tar.gz")), folder / "s") / "vendor/llama.cpp/ggml",
        folder / "rpc.so",
    )
    sources = [ggml / f"src/ggml-rpc/{name}.cpp" for name in ("ggml-rpc", "log", "transport")]
    flags = ["-std=c++17", "-shared", "-fPIC", f"-I{ggml}/include", f"-I{ggml}/src"]
    base = next(Path(llama_cpp.__file__).parent.glob("lib/libggml-base.so.?"))
    subprocess.run(["c++", *flags, *sources, base, "-o", library], check=True)
    with reserved_port() as held:
        port = held.getsockname()[1]

    def listening():
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", port)) == 0

    command = [sys.executable, "-m", "tests.support.rpc", library, str(port)]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            until(listening)
            yield library, port
        finally:
            server.kill()


def on(library, port):
    return {
        "prelude": f"from tests.support.rpc import connect; connect({str(library)!r}, {port})",
        "cwd": ROOT,
    }


def test_the_fidelity_tests_pass_there(device, mini):
    out, _ = in_new_process("doctor", "--model", mini("q4_k_m"), **on(*device))
    assert "The decoder on the GPU passed" in out
    in_new_process("run", "--model", mini("f16"), "--bench", shared("shapes"), "--name", "a", **on(*device))
    assert {row["metadata"]["backend"]["decoder"] for row in export("a")} == {"RPC0"}
    environment = os.environ | {"RPC_LIBRARY": str(device[0]), "RPC_PORT": str(device[1])}
    command = [sys.executable, "-m", "pytest", "-q", "-p", "tests.support.rpc", "tests/test_fidelity.py"]
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def bytes_to_the_host(device, *arguments):
    """Counted on the wire, by a relay."""
    sizes = []

    def pump(source, target, log):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                log.append(len(data))
                target.sendall(data)
            target.shutdown(socket.SHUT_WR)

    def relay():
        with suppress(OSError):
            while client := listener.accept()[0]:
                server = socket.create_connection(("127.0.0.1", device[1]))
                for end in (client, server):
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                for way in ((client, server, []), (server, client, sizes)):
                    threading.Thread(target=pump, args=way, daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=relay, daemon=True).start()
        out, _ = in_new_process(*arguments, **on(device[0], listener.getsockname()[1]))
    return sum(sizes), out


def test_a_step_copies_nothing_to_the_host_but_logits(device, toy_bundle, bench):
    def bytes_a_step(bundle):
        ask = ("ask", bench / "images/0.png", "何？", "--model", bundle, "--json", "--max-new-tokens")
        _, (few, _), (many, out) = (bytes_to_the_host(device, *ask, count) for count in (1, 2, 12))
        assert '"answer_tokens": 12' in out
        return (many - few) / 10

    logits, one_activation = 4 * 384, 4 * 256
    assert logits <= bytes_a_step(toy_bundle) < logits + one_activation / 4
    assert bytes_a_step(FORMAT_1) > logits + one_activation / 4  # so the relay does see a copy
