"""Nothing leaves the device unasked. The kernel is the witness: libraries in C never pass through Python."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.data import ROOT
from tests.support.tools import tool

pytestmark = pytest.mark.slow

NETWORK = re.compile(r'^\d+ +(connect\(|send.*AF_INET|open.*"/etc/(hosts|resolv\.conf)")')
OURS = ("home/data/edge-heron/", "home/.cache/edge-heron/", "work/bundle/", "work/page.html")


@pytest.fixture
def isolated(tmp_path):
    """Runs Python as a new user with only loopback. Gives its network calls, and the files that it left."""
    strace, ip, unshare = map(tool, ("strace", "ip", "unshare"))
    device, trace = tmp_path / "device", tmp_path / "trace"
    for name in ("home", "tmp", "work"):
        (device / name).mkdir(parents=True)
    # Nothing is inherited: CI=true alone silences some libraries.
    variables = {"HOME": device / "home", "XDG_DATA_HOME": device / "home/data", "TMPDIR": device / "tmp"}
    variables |= {"PATH": os.environ["PATH"], "PYTHONPATH": ROOT, "LANG": "C.UTF-8", "USER": "user"}

    def run(*arguments):
        namespace = [
            unshare,
            "--map-root-user",
            "--net",
            "sh",
            "-c",
            f'{ip} link set lo up && exec "$@"',
            "-",
        ]
        calls = "trace=connect,sendto,sendmsg,sendmmsg,openat"
        watch = [strace, "--follow-forks", "--seccomp-bpf", "-e", calls, "-o", trace]
        command = [*namespace, *watch, sys.executable, *arguments]
        done = subprocess.run(command, cwd=device / "work", env=variables, capture_output=True, timeout=600)
        assert done.returncode == 0, done.stderr.decode()
        files = [path.relative_to(device).as_posix() for path in device.rglob("*") if path.is_file()]
        attempts = list(filter(NETWORK.search, trace.read_text(errors="replace").splitlines()))
        return attempts, [name for name in files if not name.startswith(OURS)]

    return run


def test_the_witness_sees_a_connection_a_lookup_and_a_file(isolated):
    for code in ("socket.socket().connect_ex(('127.0.0.1', 9))", "socket.getaddrinfo('localhost', 9)"):
        attempts, files = isolated("-c", f"import socket; {code}; open('left', 'w')")
        assert attempts
        assert files == ["work/left"]


@pytest.mark.skipif(sys.version_info < (3, 11), reason="the onnxruntime for Python 3.10 has no device id")
def test_onnxruntime_on_its_own_would_leave_a_device_id(isolated):
    assert isolated("-c", "import onnxruntime")[1]


def test_local_work_attempts_no_connection_or_lookup_and_leaves_no_telemetry(isolated, toy_checkpoint, bench):
    (bench / "rule.json").rename(bench / "elsewhere.json")
    assert isolated("-m", "tests.support.offline_session", toy_checkpoint, bench) == ([], [])


def test_nor_does_smolvlm_whose_conversion_loads_the_hubs_client(isolated, bench, toy_smolvlm):
    assert isolated("-m", "edge_heron", "convert", toy_smolvlm, "--out", "bundle") == ([], [])
    run = ("run", "--model", "bundle", "--bench", bench, "--max-new-tokens", "2")
    assert isolated("-m", "edge_heron", *run) == ([], [])


@pytest.mark.parametrize("module", ["edge_heron.runtime.vision.encoder", "edge_heron_convert.onnx_file"])
def test_telemetry_is_off_whichever_module_is_imported_first(isolated, module):
    assert isolated("-c", f"import {module}, onnxruntime") == ([], [])


def test_the_docs_list_every_command():
    from edge_heron.cli.main import cli

    page = Path(ROOT, "docs/privacy.md").read_text(encoding="utf-8")
    assert [name for name in cli.commands if not re.search(rf"`{name}[` ]", page)] == []
