"""What scripts/install.py decides for each kind of machine. tests/installs has it install."""

import io
import os
import re
import subprocess
import sys
import tarfile
from dataclasses import replace
from importlib.metadata import requires

import pytest
from packaging.requirements import Requirement

from installer.build import follow
from installer.compiler import require_compilers
from installer.environment import LOCK, Environment
from installer.host import Host, inspect_host
from installer.llama import build_variables, wheel_folder
from installer.main import install
from installer.messages import InstallError
from installer.plan import make_plan
from installer.source import unpack
from tests.support.data import ROOT

LAPTOP = Host("Linux", "x86_64", (3, 12), cpu_features=frozenset({"avx2"}))
NVCC = "/usr/local/cuda/bin/nvcc"
ORIN = Host("Linux", "aarch64", (3, 10), jetson=True, nvcc=NVCC, cuda=(12, 6))
MAC = Host("Darwin", "aarch64", (3, 13), macos=15)
INTEL_MAC = replace(MAC, architecture="x86_64")
WINDOWS = Host("Windows", "x86_64", (3, 14))


@pytest.mark.parametrize(
    ("host", "choice", "backend", "wheel", "flags"),
    [
        (LAPTOP, {}, "cpu", "cpu", ""),
        (LAPTOP, {"prebuilt": False}, "cpu", None, ""),
        (LAPTOP, {"cmake_args": "-DGGML_VULKAN=ON"}, "cpu", None, "-DGGML_VULKAN=ON"),
        (replace(LAPTOP, cpu_features=frozenset({"sse2"})), {}, "cpu", None, ""),
        (replace(LAPTOP, architecture="aarch64"), {}, "cpu", None, ""),
        (replace(LAPTOP, nvcc=NVCC, cuda=(12, 4)), {"backend": "cuda"}, "cuda", "cu124", "-DGGML_CUDA=ON"),
        (ORIN, {}, "cuda", None, "-DGGML_CUDA=ON -DCMAKE_CUDA_ARCHITECTURES=87"),
        (replace(ORIN, python=(3, 12), cuda=(13, 0)), {}, "cuda", None, "-DGGML_CUDA=ON"),
        (ORIN, {"backend": "cpu"}, "cpu", None, ""),
        (MAC, {}, "metal", "metal", ""),
        (INTEL_MAC, {}, "cpu", None, ""),
        (WINDOWS, {}, "cpu", "cpu", ""),
    ],
)
def test_each_machine_gets_its_llama_cpp(host, choice, backend, wheel, flags):
    plan = make_plan(host, **choice)
    assert (plan.backend, plan.cmake_args) == (backend, flags)
    assert (plan.llama_index and plan.llama_index.rpartition("/")[2]) == wheel


def test_a_jetson_keeps_nvidias_libraries_and_builds_with_its_nvcc():
    plan = make_plan(ORIN)
    assert plan.unpinned == {"torch", "onnxruntime"}
    assert plan.onnxruntime_index.endswith("/jp6/cu126")
    assert build_variables(ORIN, plan)["CUDACXX"] == NVCC


@pytest.mark.parametrize(
    ("cuda", "index"),
    [
        ((11, 7), None),
        ((11, 8), "cu118"),
        ((12, 0), None),
        ((12, 5), "cu125"),
        ((12, 6), "cu125"),
        ((12, 9), "cu125"),
        ((13, 1), "cu130"),
        ((13, 3), "cu132"),
        ((14, 0), None),
    ],
)
def test_a_cuda_with_no_index_takes_the_nearest_earlier_one_of_its_major_version(cuda, index):
    found = make_plan(replace(LAPTOP, nvcc=NVCC, cuda=cuda), "cuda").llama_index
    assert (found and found.rpartition("/")[2]) == index


@pytest.mark.parametrize(("cuda", "index"), [((12, 8), "/jp6/cu126"), ((13, 2), "/sbsa/cu130")])
def test_a_jetson_takes_the_nearest_index_too(cuda, index):
    assert make_plan(replace(ORIN, cuda=cuda)).onnxruntime_index.endswith(index)


@pytest.mark.parametrize(
    ("host", "cuda", "suitable"),
    [
        (LAPTOP, (11, 8), ["1.18.1"]),
        (LAPTOP, (12, 8), ["1.23.0", "1.26.0"]),
        (LAPTOP, (13, 1), ["1.27.0"]),
        (ORIN, (12, 6), ["1.18.1", "1.23.0", "1.26.0"]),
        (ORIN, (13, 0), ["1.18.1", "1.23.0", "1.26.0", "1.27.0"]),
    ],
)
def test_onnxruntime_gpu_is_a_build_for_the_machines_cuda(host, cuda, suitable):
    wanted = make_plan(replace(host, nvcc=NVCC, cuda=cuda), "cuda").gpu_onnxruntime
    assert list(Requirement(wanted).specifier.filter(["1.18.1", "1.23.0", "1.26.0", "1.27.0"])) == suitable
    assert host.jetson or wanted in (ROOT / "docs/install.md").read_text(encoding="utf-8")


def test_an_older_mac_is_not_held_to_wheels_that_it_cannot_load():
    assert (make_plan(MAC).unpinned, make_plan(replace(MAC, macos=13)).unpinned) == (
        set(),
        {"torch", "onnxruntime"},
    )


@pytest.mark.parametrize(
    ("host", "extras", "backend", "cause"),
    [
        (replace(LAPTOP, python=(3, 15)), set(), None, "use Python 3.10 to 3.14"),
        (replace(MAC, macos=13, python=(3, 14)), set(), None, "use Python 3.10 to 3.13"),
        (INTEL_MAC, {"convert"}, None, "copy in a bundle"),
        (LAPTOP, set(), "metal", "Metal needs a Mac"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_is_made(host, extras, backend, cause, tmp_path):
    with pytest.raises(InstallError, match=cause):
        install(Environment(tmp_path / "venv"), host, extras, backend, prebuilt=False)
    assert not (tmp_path / "venv").exists()


def test_a_missing_compiler_is_named_with_its_remedy(monkeypatch):
    require_compilers(ORIN, "cuda")
    with pytest.raises(InstallError, match=r"apt install nvidia-jetpack.*--backend cpu"):
        require_compilers(replace(ORIN, nvcc=None), "cuda")
    with pytest.raises(InstallError, match="Visual Studio"):
        require_compilers(WINDOWS, "cpu")
    monkeypatch.setenv("CXX", "false")  # as a Mac's, which is there and only offers to install itself
    for host, remedy in ((LAPTOP, "build-essential"), (MAC, "xcode-select")):
        with pytest.raises(InstallError, match=remedy):
            require_compilers(host, "cpu")


def test_nvcc_gives_the_cuda_version(tmp_path, monkeypatch):
    (tmp_path / "nvcc").write_text("#!/bin/sh\necho 'Cuda compilation tools, release 12.6, V12.6.68'")
    (tmp_path / "nvcc").chmod(0o755)
    monkeypatch.setenv("CUDACXX", str(tmp_path / "nvcc"))
    assert inspect_host().cuda == (12, 6)


def test_a_cached_build_serves_only_the_same_processor_and_flags():
    faster = replace(LAPTOP, cpu_features=frozenset({"avx2", "avx512f"}))
    cases = [(LAPTOP, None), (faster, None), (ORIN, "cpu"), (ORIN, "cuda")]
    assert len({wheel_folder(host, make_plan(host, backend)) for host, backend in cases}) == 4
    other_python = replace(LAPTOP, python=(3, 10))
    assert wheel_folder(other_python, make_plan(other_python)) == wheel_folder(LAPTOP, make_plan(LAPTOP))


@pytest.mark.parametrize(
    "steps", [("  [27/108] g++", "  [108/108] : &&"), ("[ 25%] Building", "[100%] Built")]
)
def test_a_build_shows_its_progress_and_keeps_its_log(steps, tmp_path, capsys):
    lines = [steps[0] + "\n", "warning: unused\n", steps[1] + "\n", "-- Installing\n"]
    follow(lines, tmp_path / "log")
    assert re.findall(r"(\d+) %", capsys.readouterr().err) == ["25", "100"]
    assert (tmp_path / "log").read_text() == "".join(lines)


def test_the_source_is_unpacked_without_its_long_paths_and_never_outside(tmp_path):
    def archive(*names):
        with tarfile.open(tmp_path / "a.tar.gz", "w:gz") as tar:
            for name in names:
                tar.addfile(tarfile.TarInfo(f"package-1/{name}"), io.BytesIO())
        return tmp_path / "a.tar.gz"

    folder = unpack(archive("vendor/llama.cpp/src/a.cpp", "vendor/llama.cpp/ui/b.svelte"), tmp_path / "s")
    assert [path.name for path in folder.rglob("*.*") if path.is_file()] == ["a.cpp"]
    with pytest.raises(InstallError, match="outside"):
        unpack(archive("../escaped"), tmp_path / "s")


def test_the_demo_script_says_when_there_is_no_python():
    variables = os.environ | {"PYTHON": "no-such-python"}
    done = subprocess.run([ROOT / "scripts/demo.sh"], env=variables, capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "needs Python 3.10" in done.stderr


def test_an_old_python_is_refused_in_one_line():
    code = "import runpy, sys; sys.version_info = (3, 8); runpy.run_path(sys.argv[1], run_name='__main__')"
    done = subprocess.run([sys.executable, "-c", code, ROOT / "scripts/install.py"], capture_output=True)
    assert done.stderr.startswith(b"Error: edge-heron needs Python 3.10")


@pytest.mark.parametrize("python", ["3.10", "3.11", "3.14"])
@pytest.mark.parametrize("kernel", ["6.8.0-generic", "5.15.148-tegra"])
def test_the_lock_holds_one_allowed_version_of_each_dependency(python, kernel):
    place = {"python_version": python, "python_full_version": f"{python}.12", "platform_release": kernel}

    def applying(lines, **more):
        found = map(Requirement, lines)
        return [r for r in found if r.marker is None or r.marker.evaluate(place | more)]

    pins = applying(line for line in LOCK.read_text().splitlines() if not line.startswith("#"))
    for extra in ("convert", "heic", "wandb", "dev"):
        for wanted in applying(requires("edge-heron"), extra=extra):
            (pin,) = (pin for pin in pins if pin.name == wanted.name)
            assert str(pin.specifier)[2:] in wanted.specifier, "run scripts/lock.sh"
            bounded = any(limit.operator in ("<", "==") for limit in wanted.specifier)
            assert bounded or extra == "dev", f"{wanted.name} has no upper bound"
