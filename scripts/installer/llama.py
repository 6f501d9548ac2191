"""Getting llama-cpp-python by the quickest way: installed already, built before, prebuilt, or built now."""

import hashlib
import os
import platform
import tempfile
from pathlib import Path

from installer.build import LEAN, PACKAGE, build_wheel, requirement
from installer.environment import Environment, locked_version
from installer.host import Host
from installer.messages import InstallError, say
from installer.plan import Plan

# Starting the backends fails on a missing library, and crashes on an instruction that the CPU lacks.
_PROBE = """
import llama_cpp
llama_cpp.llama_backend_init()
print(llama_cpp.__version__, llama_cpp.llama_supports_gpu_offload())
"""
_CUDA_JOB_BYTES = 2_000_000_000


class Llama:
    def __init__(self, environment: Environment, host: Host, plan: Plan) -> None:
        self._environment, self._host, self._plan = environment, host, plan
        self._folder = wheel_folder(host, plan)

    def works(self) -> bool:
        """pip alone would keep a CPU-only build where a GPU one is wanted."""
        version, _, on_gpu = (self._environment.evaluate(_PROBE) or "").partition(" ")
        return version == locked_version(PACKAGE) and (on_gpu == "True" or self._plan.backend == "cpu")

    def install_without_compiling(self) -> bool:
        if wheel := next(self._folder.glob("*.whl"), None):
            say(f"Using the llama.cpp that was compiled before, in {self._folder}")
            if self._install(wheel):
                return True
        if not (index := self._plan.llama_index):
            return False
        say(f"Looking for a prebuilt llama.cpp at {index}")
        with tempfile.TemporaryDirectory() as scratch:
            wheel = self._environment.download(requirement(), index, Path(scratch))
            if wheel and self._install(wheel):
                return True
        say("It does not run on this machine" if wheel else "There is none, or it cannot be reached")
        return False

    def compile_and_install(self) -> None:
        say(f"Compiling llama.cpp for {self._plan.backend}. This takes minutes, once.")
        if not self._install(
            build_wheel(self._environment, build_variables(self._host, self._plan), self._folder)
        ):
            raise InstallError(
                f"llama.cpp compiled, but does not start on {self._plan.backend}; for a GPU, check its "
                "driver, or run: python3 scripts/install.py --backend cpu"
            )

    def _install(self, wheel: Path) -> bool:
        if not self._environment.try_wheel(wheel):
            return False
        self._environment.install("--quiet", wheel)  # now its dependencies, which need no reinstalling
        return self.works()


def build_variables(host: Host, plan: Plan) -> dict[str, str]:
    variables = {"CMAKE_ARGS": plan.cmake_args}
    if plan.backend == "cuda" and host.nvcc:
        variables["CUDACXX"] = host.nvcc
        if host.system == "Linux" and "CMAKE_BUILD_PARALLEL_LEVEL" not in os.environ:
            # Ninja's default of two jobs more than the cores would exhaust an 8 GB board.
            jobs = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") // _CUDA_JOB_BYTES
            variables["CMAKE_BUILD_PARALLEL_LEVEL"] = str(max(1, min(jobs, os.cpu_count() or 1)))
    return variables


def wheel_folder(host: Host, plan: Plan) -> Path:
    """A build is tuned to its processor, and a home folder may be shared between machines."""
    recipe = (
        (requirement(), plan.cmake_args, LEAN.read_text(), host.cuda if plan.backend == "cuda" else None),
        (host.system, host.architecture, sorted(host.cpu_features), platform.libc_ver()),
        (os.environ.get("CC"), os.environ.get("CXX")),
    )
    cache = os.environ.get("XDG_CACHE_HOME") or os.environ.get("LOCALAPPDATA") or Path.home() / ".cache"
    return Path(cache, "edge-heron", "wheels", hashlib.sha256(repr(recipe).encode()).hexdigest()[:16])
