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
    index = plan.onnxruntime_index
    if not (index and _install_from(environment, "onnxruntime-gpu", index)):
        say(
            "No onnxruntime-gpu was found, so the CPU will encode images. To change that later, see "
            "docs/install.md."
        )
        environment.install("onnxruntime>=1.18,<2")


def install_cpu_torch(environment: Environment, plan: Plan) -> None:
    """Where this finds none, pip takes its usual one with the other packages."""
    if plan.torch_index and environment.evaluate("import torch; assert torch.__version__ >= '2.6'") is None:
        _install_from(environment, _TORCH, plan.torch_index)


def _install_from(environment: Environment, requirement: str, index: str) -> bool:
    say(f"Looking for {requirement} at {index}")
    with tempfile.TemporaryDirectory() as scratch:
        if wheel := environment.download(requirement, index, Path(scratch)):
            environment.install("--quiet", wheel)
    return wheel is not None
