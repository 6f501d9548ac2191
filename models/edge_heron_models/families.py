"""The model families, and the one place where a checkpoint is matched to one."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from edge_heron_models.gguf_models import LlamaCppSpec
from edge_heron_models.heron_git import HeronGitSpec
from edge_heron_models.idefics3 import Idefics3Spec

OnnxSpec = HeronGitSpec | Idefics3Spec
"""The families whose encoder runs on ONNX Runtime."""
ModelSpec = Annotated[OnnxSpec | LlamaCppSpec, Field(discriminator="family")]


@dataclass(frozen=True)
class FamilyInfo:
    name: str
    """As a manifest gives it."""
    model_types: tuple[str, ...]
    """As a checkpoint's config.json gives it. SmolVLM2 has a name of its own, and SmolVLM's network."""
    module: str
    """The name of its code in edge_heron_convert and, if it has any there, in edge_heron.runtime.families."""
    default_quant: str
    has_tiling: bool = False
    """Whether its tiling can be turned off."""
    int8_encoder: bool = False
    """On SmolVLM's trained weights, its form of int8 encoder drifts less than a q8_0 decoder."""
    usual_vision: str = "fp32"
    """The precision of an encoder that is not quantized."""

    def best_vision(self, quant: str) -> str:
        """What `auto` means. It is the same on every machine, since a bundle is often made for another one.

        An int8 encoder would be the larger part of an unquantized decoder's drift.
        """
        return "int8" if self.int8_encoder and quant != "f16" else self.usual_vision


LLAMA_CPP = FamilyInfo("llama.cpp", (), "gguf_models", "q4_k_m", int8_encoder=True, usual_vision="fp16")
FAMILIES = {
    family.name: family
    for family in (
        FamilyInfo("heron-git", ("git_japanese_stablelm_alpha",), "heron_git", "q4_k_m"),
        # docs/fidelity.md: at this size, fewer bits save little and cost much.
        FamilyInfo(
            "idefics3", ("idefics3", "smolvlm"), "idefics3", "q8_0", has_tiling=True, int8_encoder=True
        ),
        LLAMA_CPP,
    )
}


def family_of(model_type: object) -> FamilyInfo:
    """What edge-heron does not convert itself is left to llama.cpp's converter, which may refuse it."""
    return next((family for family in FAMILIES.values() if model_type in family.model_types), LLAMA_CPP)
