"""The two libraries for which pip's own choice is wrong on some machines."""

import tempfile
from pathlib import Path

from installer.environment import Environment
from installer.messages import say
from installer.plan import Plan

_TORCH = "torch>=2.6,<3"


def install_jetson_onnxruntime(environment: Environment, plan: Plan) -> None:
    """The two packages share one import name, so one that is there is never replaced."""
    if environment.evaluate("import importlib.util as u; assert u.find_spec('onnxruntime')") is not None:
        return
    if not _install_gpu_onnxruntime(environment, plan):
        say(
            "No working onnxruntime-gpu was found, so the CPU will encode images. To change that later, see "
            "docs/install.md."
        )
        environment.install("onnxruntime>=1.18,<2")


def _install_gpu_onnxruntime(environment: Environment, plan: Plan) -> bool:
    requirement, index = plan.gpu_onnxruntime, plan.onnxruntime_index
    if not (requirement and index and _install_from(environment, requirement, index)):
        return False
    if environment.evaluate("import onnxruntime") is None:  # built for other libraries than the board's
        environment.uninstall("onnxruntime-gpu")
        return False
    return True


def install_cpu_torch(environment: Environment, plan: Plan) -> None:
    """Where this finds none, pip takes its usual one with the other packages."""
    if plan.torch_index and environment.evaluate("import torch; assert torch.__version__ >= '2.6'") is None:
        _install_from(environment, _TORCH, plan.torch_index)


def _install_from(environment: Environment, requirement: str, index: str) -> bool:
    say(f"Looking for {requirement} at {index}")
    with tempfile.TemporaryDirectory() as scratch:
        wheel = environment.download(requirement, index, Path(scratch))
        if wheel is None or not environment.try_wheel(wheel):
            return False
        environment.install("--quiet", wheel)  # now its dependencies
    return True
