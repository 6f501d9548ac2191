"""The model families, and the one place where a checkpoint is matched to one."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from pydantic import Field

from edge_heron_models import heron_git, idefics3
from edge_heron_models.errors import EdgeHeronError
from edge_heron_models.jsonfile import read_object

ModelSpec = Annotated[heron_git.HeronGitSpec | idefics3.Idefics3Spec, Field(discriminator="family")]


@dataclass(frozen=True)
class FamilyInfo:
    name: str
    """As a manifest gives it."""
    model_types: tuple[str, ...]
    """As a checkpoint's config.json gives it. SmolVLM2 has a name of its own, and SmolVLM's network."""
    module: str
    """The name of its code in edge_heron.runtime.families and in edge_heron_convert."""
    default_quant: str
    has_tiling: bool = False
    int8_encoder: bool = False
    """On trained weights, its int8 encoder was measured to drift less than its default decoder."""


FAMILIES = {
    family.name: family
    for family in (
        FamilyInfo("heron-git", ("git_japanese_stablelm_alpha",), "heron_git", "q4_k_m"),
        # docs/fidelity.md: at this size, fewer bits save little and cost much.
        FamilyInfo(
            "idefics3", ("idefics3", "smolvlm"), "idefics3", "q8_0", has_tiling=True, int8_encoder=True
        ),
    )
}


def family_of_checkpoint(folder: Path) -> FamilyInfo:
    path = folder / "config.json"
    by_type = {name: family for family in FAMILIES.values() for name in family.model_types}
    if (model_type := str(read_object(path).get("model_type"))) not in by_type:
        raise EdgeHeronError(
            f"{path}: unknown architecture {model_type!r}; edge-heron converts {', '.join(by_type)}, "
            "and runs other models from GGUF and mmproj files"
        )
    return by_type[model_type]
