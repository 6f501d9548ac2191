"""Opening the frontend of a bundle's family."""

from importlib import import_module
from pathlib import Path

from edge_heron.runtime.families.frontend import Frontend, OpenFrontend
from edge_heron_models.families import FAMILIES, ModelSpec


def open_frontend(
    spec: ModelSpec, folder: Path, tiling: bool = True, max_image_tokens: int | None = None
) -> Frontend:
    module = import_module(f"edge_heron.runtime.families.{FAMILIES[spec.family].module}")
    opener: OpenFrontend = module.open_frontend
    return opener(spec, folder, tiling, max_image_tokens)
