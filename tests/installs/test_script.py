"""scripts/install.py, with the makers' wheel indexes on loopback."""

import re
import shutil
import subprocess
import sys
import zipfile
from contextlib import closing
from pathlib import Path

import pytest

from installer.environment import locked_version
from tests.installs.device import Device, call
from tests.support.data import ROOT
from tests.support.loopback import Loopback, Response

pytestmark = pytest.mark.install
INSTALL = (ROOT / "scripts/install.py", "--venv", "venv")
NO_COMPILER = {"CXX": "false"}


class Index(Loopback):
    def __init__(self):
        self.wheels = {}
        """By the path of their project's page."""
        super().__init__()

    def respond(self, request):
        page, _, name = request.path.rpartition("/")
        if not (wheel := self.wheels.get(page)):
            return Response(status=404)
        return Response(wheel.read_bytes() if name else f'<a href="{wheel.name}">wheel</a>'.encode())


@pytest.fixture
def index(monkeypatch):
    with closing(Index()) as server:
        for name in ("LLAMA", "TORCH", "JETSON"):
            monkeypatch.setenv(f"EDGE_HERON_{name}_WHEELS", server.url)
        yield server


def write_wheel(path, files):
    name, version = path.name.split("-")[:2]
    info = f"{name}-{version}.dist-info"
    with zipfile.ZipFile(path, "w") as wheel:
        wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{info}/RECORD", "")
        for file, text in files.items():
            wheel.writestr(file, text)
    return path


def test_a_prebuilt_wheel_is_taken_only_if_it_is_there_and_runs(
    index, unreachable, llama_wheel, tmp_path, toy_bundle, bench
):
    device = Device(tmp_path, XDG_CACHE_HOME=str(tmp_path / "cache"), **NO_COMPILER)
    said = device.call(sys.executable, *INSTALL, EDGE_HERON_LLAMA_WHEELS=unreachable, status=1).stderr
    assert re.search(r"cannot be reached\nError: .*no C\+\+17 compiler.*build-essential\n$", said)

    crash = {"llama_cpp/__init__.py": "import os, signal; os.kill(os.getpid(), signal.SIGILL)"}
    name = f"llama_cpp_python-{locked_version('llama-cpp-python')}-py3-none-any.whl"
    index.wheels["/cpu/llama-cpp-python"] = write_wheel(tmp_path / name, crash)
    assert "does not run on this machine" in device.call(sys.executable, *INSTALL, status=1).stderr

    index.wheels["/cpu/llama-cpp-python"] = llama_wheel
    device.call(sys.executable, *INSTALL)
    assert device.versions()["tokenizers"] == locked_version("tokenizers")
    device.edge_heron("run", "--model", toy_bundle, "--bench", bench, "--max-new-tokens", 2)
    index.requests.clear()
    assert (device.call(sys.executable, *INSTALL).stderr, index.requests) == ("", [])


@pytest.fixture
def jetpack(python310, tmp_path):
    """A Python 3.10 with site-packages of its own, which reports a Jetson's kernel."""
    where = "import sys, sysconfig; print(sys._base_executable, sysconfig.get_path('stdlib'), sep='\\n')"
    program, stdlib = map(Path, call(python310, "-c", where, cwd=tmp_path).stdout.splitlines())
    site = tmp_path / "system/lib/python3.10/site-packages"
    site.mkdir(parents=True)
    for part in stdlib.iterdir():
        if part.name not in ("site-packages", "sitecustomize.py"):
            (site.parent / part.name).symlink_to(part)
    (site / "jetson.pth").write_text("import platform; platform.release = lambda: '5.15.148-tegra'")
    (tmp_path / "system/bin").mkdir()
    return shutil.copy(program, tmp_path / "system/bin/python3.10"), site


def test_jetpack_6(index, jetpack, python310, llama_wheel, tmp_path, mini, converted, smolvlm, judge):
    """Its kernel release, pip and `packaging`, on this processor."""
    (python, site), cache = jetpack, tmp_path / "cache"
    shutil.copytree(llama_wheel.parent, cache / llama_wheel.parent.relative_to(llama_wheel.parents[3]))
    device = Device(tmp_path, XDG_CACHE_HOME=str(cache))
    device.call(python310, "-m", "pip", "install", "--target", site, "packaging==21.3")
    device.call(python, "-m", "venv", "--system-site-packages", "venv")
    pip = (device.python, "-m", "pip")
    device.call(*pip, "install", "pip==22.0.2")
    plain = subprocess.run([*pip, "wheel", "--no-deps", ROOT], cwd=tmp_path, capture_output=True)
    assert plain.returncode, "this stand-in does not show JetPack's fault"
    assert b"packaging" in plain.stderr

    said = device.call(python, *INSTALL, "--backend", "cpu").stderr
    assert "the CPU will encode images" in said
    assert device.versions()["numpy"].startswith("1.26")
    device.do_the_main_job(mini("f16"), converted(smolvlm, "q8_0"), judge)


def test_a_jetson_gets_onnxruntime_gpu_before_the_long_build(index, jetpack, tmp_path):
    python, nvcc = jetpack[0], tmp_path / "nvcc"
    nvcc.write_text('#!/bin/sh\n[ "$1" = --version ] && echo "release 12.6, V12.6.68"')  # it compiles nothing
    nvcc.chmod(0o755)
    gpu = write_wheel(tmp_path / "onnxruntime_gpu-1.23.0-py3-none-any.whl", {"onnxruntime/__init__.py": ""})
    index.wheels["/jp6/cu126/onnxruntime-gpu"] = gpu
    device = Device(tmp_path, CUDACXX=str(nvcc), XDG_CACHE_HOME=str(tmp_path / "cache"))

    said = device.call(python, *INSTALL, status=1).stderr
    assert "did not compile; the whole log is in" in said.splitlines()[-1]
    assert {"onnxruntime", "onnxruntime-gpu"} & set(device.versions()) == {"onnxruntime-gpu"}
    (log,) = (tmp_path / "cache").rglob("build.log")
    assert "ggml-cuda" in log.read_text()
