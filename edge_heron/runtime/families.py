"""Which frontend serves which model family."""

from pathlib import Path

from edge_heron.runtime.frontend import Frontend
from edge_heron.runtime.heron_git import HeronGitFrontend
from edge_heron_models.families import ModelSpec


def open_frontend(spec: ModelSpec, folder: Path) -> Frontend:
    return HeronGitFrontend(spec, folder)
