"""A wheel that is damaged or does not import never ends an install. pip is real, and has no index."""

import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from installer.environment import Environment, locked_version
from installer.libraries import install_cpu_torch, install_jetson_onnxruntime
from installer.llama import Llama, wheel_folder
from installer.plan import make_plan
from tests.installs.test_script import write_wheel
from tests.test_installer import LAPTOP, ORIN

pytestmark = pytest.mark.slow

VERSION = locked_version("llama-cpp-python")
LLAMA = f"""
__version__ = "{VERSION}"
def llama_backend_init(): pass
def llama_supports_gpu_offload(): return False
"""


class Offline(Environment):
    """Downloads are copies of `offered`. The tests' own pip installs into this environment."""

    offered = None

    def pip(self, command, *arguments):
        return list(map(str, [sys.executable, "-m", "pip", "--python", self.python, command, *arguments]))

    def uninstall(self, package):
        self._run(self.pip("uninstall", "--yes", package))

    def download(self, requirement, index, folder):
        return Path(shutil.copy(self.offered, folder))


@pytest.fixture
def environment(tmp_path, monkeypatch):
    variables = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": tmp_path, "XDG_CACHE_HOME": tmp_path / "cache"}
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.setenv("PIP_DISABLE_PIP_VERSION_CHECK", "1")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    return Offline(tmp_path / "venv")


def llama_wheel(folder):
    folder.mkdir(parents=True, exist_ok=True)
    name = f"llama_cpp_python-{VERSION}-py3-none-any.whl"
    return write_wheel(folder / name, {"llama_cpp/__init__.py": LLAMA})


def cut_short(wheel):
    wheel.write_bytes(wheel.read_bytes()[:-40])


def change_a_byte(wheel):
    wheel.write_bytes(wheel.read_bytes().replace(b"pass", b"Pass"))


def lose_the_metadata(wheel):
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("llama_cpp/__init__.py", LLAMA)


@pytest.mark.parametrize("damage", [cut_short, change_a_byte, lose_the_metadata])
def test_a_damaged_prebuilt_wheel_is_compiled_instead(environment, tmp_path, monkeypatch, damage):
    environment.offered = llama_wheel(tmp_path / "index")
    damage(environment.offered)
    llama = Llama(environment, LAPTOP, make_plan(LAPTOP))
    assert not llama.install_without_compiling()
    assert not list(environment.folder.rglob("llama_cpp*"))
    monkeypatch.setattr("installer.llama.build_wheel", lambda _, __, folder: llama_wheel(folder))
    llama.compile_and_install()
    assert llama.works()


def test_a_damaged_earlier_build_gives_way_to_the_prebuilt_wheel(environment, tmp_path):
    plan = make_plan(LAPTOP)
    cut_short(llama_wheel(wheel_folder(LAPTOP, plan)))
    environment.offered = llama_wheel(tmp_path / "index")
    assert Llama(environment, LAPTOP, plan).install_without_compiling()


def test_a_damaged_torch_is_left_to_the_usual_index(environment, tmp_path):
    environment.offered = write_wheel(tmp_path / "torch-2.13.0-py3-none-any.whl", {"torch/__init__.py": ""})
    cut_short(environment.offered)
    install_cpu_torch(environment, make_plan(LAPTOP))
    assert environment.evaluate("import torch") is None


@pytest.mark.parametrize(("code", "kept"), [("", "gpu"), ("raise ImportError('libcudart.so.13')", "cpu")])
def test_a_jetson_keeps_onnxruntime_gpu_only_if_it_imports(environment, tmp_path, code, kept):
    write_wheel(tmp_path / "onnxruntime-1.23.0-py3-none-any.whl", {"onnxruntime/__init__.py": "kind = 'cpu'"})
    environment.offered = write_wheel(
        tmp_path / "onnxruntime_gpu-1.23.0-py3-none-any.whl",
        {"onnxruntime/__init__.py": f"kind = 'gpu'\n{code}"},
    )
    install_jetson_onnxruntime(environment, make_plan(ORIN))
    assert environment.evaluate("import onnxruntime; print(onnxruntime.kind)") == kept
    assert len(list(environment.folder.rglob("onnxruntime*.dist-info"))) == 1
