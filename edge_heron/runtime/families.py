"""Which frontend serves which model family."""

from pathlib import Path

from edge_heron.runtime.frontend import Frontend
from edge_heron.runtime.heron_git import HeronGitFrontend
from edge_heron.runtime.idefics3 import Idefics3Frontend
from edge_heron_models.families import ModelSpec


def open_frontend(spec: ModelSpec, folder: Path, tiling: bool = True) -> Frontend:
    if spec.family == "idefics3":
        return Idefics3Frontend(spec, folder, tiling)
    return HeronGitFrontend(spec, folder)


def has_tiling(spec: ModelSpec) -> bool:
    return spec.family == "idefics3"
