"""Checking that llama.cpp can be compiled, in a second and not minutes into the build."""

import os
import shlex
import subprocess
import tempfile
from pathlib import Path

from installer.host import Host
from installer.messages import InstallError

_PROGRAM = "#include <filesystem>\nint main() { return std::filesystem::current_path().empty(); }\n"
_REMEDIES = {
    "Linux": "on Debian, Ubuntu or JetPack, run: sudo apt install build-essential",
    "Darwin": "run: xcode-select --install",
    "Windows": 'install Visual Studio Build Tools, with "Desktop development with C++"',
}


def require_compilers(host: Host, backend: str) -> None:
    if not (_has_visual_studio() if host.system == "Windows" and "CXX" not in os.environ else _compiles()):
        remedy = _REMEDIES.get(host.system, "install one")
        raise InstallError(f"llama.cpp must be compiled here, and no C++17 compiler works; {remedy}")
    if backend == "cuda" and host.nvcc is None:
        remedy = "run: sudo apt install nvidia-jetpack" if host.jetson else "install the CUDA Toolkit"
        raise InstallError(
            f"a GPU build of llama.cpp needs nvcc, which is not here; {remedy}. "
            "For the CPU alone, run: python3 scripts/install.py --backend cpu"
        )


def _compiles() -> bool:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "probe.cpp").write_text(_PROGRAM)
        compiler = shlex.split(os.environ.get("CXX") or "c++", posix=os.name == "posix")
        return _output([*compiler, "-std=c++17", "probe.cpp"], folder) is not None


def _has_visual_studio() -> bool:
    folder = Path(os.environ.get("PROGRAMFILES(X86)", ""), "Microsoft Visual Studio", "Installer")
    component = "Microsoft.VisualStudio.Component.VC.Tools.*"
    query = ["-products", "*", "-requires", component, "-property", "installationPath"]
    return bool(_output([str(folder / "vswhere.exe"), *query]))


def _output(command: list[str], folder: str | None = None) -> bytes | None:
    try:
        return subprocess.run(command, cwd=folder, capture_output=True, check=True).stdout.strip()
    except (OSError, subprocess.CalledProcessError):
        return None
