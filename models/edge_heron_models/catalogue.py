"""Published models that are known by a short name."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import PurePosixPath

from edge_heron_models.errors import EdgeHeronError


@dataclass(frozen=True)
class PublishedModel:
    name: str
    repository: str
    family: str
    licence: str
    bytes: int | None
    """Roughly, for telling a user before the hub has been asked."""


_HERON = "turing-motors/heron-chat-git-ja-stablelm-base-7b"
CATALOGUE = (
    PublishedModel("heron-git-v1", f"{_HERON}-v1", "heron-git", "CC-BY-NC-4.0", 14_600_000_000),
    PublishedModel("heron-git-v0", f"{_HERON}-v0", "heron-git", "CC-BY-NC-4.0", 14_600_000_000),
    PublishedModel(
        "smolvlm-256m", "HuggingFaceTB/SmolVLM-256M-Instruct", "idefics3", "Apache-2.0", 513_000_000
    ),
    PublishedModel(
        "smolvlm-500m", "HuggingFaceTB/SmolVLM-500M-Instruct", "idefics3", "Apache-2.0", 1_015_000_000
    ),
)
DEFAULT_MODEL = "heron-git-v1"
DEMO_MODEL = "smolvlm-256m"


def look_up(name: str) -> PublishedModel | None:
    """The entry with this short name or hub name."""
    for entry in CATALOGUE:
        if name.lower() in (entry.name, entry.repository.lower()):
            return entry
    return None


@dataclass(frozen=True)
class PublishedPair:
    """A GGUF model and its mmproj file, which run as they are. The figures are from the hub's pages."""

    name: str
    repository: str
    quant: str
    licence: str
    mmproj: str | None = None
    bytes: int | None = None
    """Of both files. None where only the hub can say."""
    revision: str | None = None
    checkpoint: str | None = None
    """The repository that it was made from, which `convert` and `verify` take under the same short name."""


_APACHE = "Apache-2.0"
_LFM = "LFM 1.0 (free under $10M of revenue)"
PAIRS = (
    PublishedPair(
        "qwen3-vl-4b",
        "Qwen/Qwen3-VL-4B-Instruct-GGUF",
        "q4_k_m",
        _APACHE,
        mmproj="mmproj-Qwen3VL-4B-Instruct-Q8_0.gguf",
        bytes=2_950_000_000,
        revision="1cd86afb9a95c410a6038ab3b40d8b578c892266",
        checkpoint="Qwen/Qwen3-VL-4B-Instruct",
    ),
    PublishedPair(
        "qwen3-vl-2b",
        "Qwen/Qwen3-VL-2B-Instruct-GGUF",
        "q4_k_m",
        _APACHE,
        checkpoint="Qwen/Qwen3-VL-2B-Instruct",
    ),
    PublishedPair(
        "qwen3.5-4b",
        "unsloth/Qwen3.5-4B-GGUF",
        "q4_k_m",
        _APACHE,
        mmproj="mmproj-F16.gguf",
        bytes=3_410_000_000,
        checkpoint="Qwen/Qwen3.5-4B",
    ),
    PublishedPair("qwen3.5-2b", "unsloth/Qwen3.5-2B-GGUF", "q4_k_m", _APACHE, checkpoint="Qwen/Qwen3.5-2B"),
    PublishedPair(
        "gemma-3-4b",
        "ggml-org/gemma-3-4b-it-GGUF",
        "q4_k_m",
        "Gemma Terms of Use",
        checkpoint="google/gemma-3-4b-it",
    ),
    PublishedPair(
        "gemma-4-e4b",
        "ggml-org/gemma-4-E4B-it-GGUF",
        "q4_0",
        _APACHE,
        mmproj="mmproj-gemma-4-E4B-it-Q8_0.gguf",
        bytes=5_200_000_000,
        checkpoint="google/gemma-4-E4B-it",
    ),
    PublishedPair(
        "gemma-4-e2b", "ggml-org/gemma-4-E2B-it-GGUF", "q4_0", _APACHE, checkpoint="google/gemma-4-E2B-it"
    ),
    PublishedPair(
        "lfm2.5-vl-1.6b", "LiquidAI/LFM2.5-VL-1.6B-GGUF", "q8_0", _LFM, checkpoint="LiquidAI/LFM2.5-VL-1.6B"
    ),
    PublishedPair(  # with no checkpoint: transformers does not know its architecture
        "lfm3-vl-2b",
        "LiquidAI/LFM3-VL-2B-GGUF",
        "qad-q4_0",
        _LFM,
        mmproj="mmproj-LFM3-VL-2B-Q8_0.gguf",
        bytes=1_250_000_000,
        revision="7c3b4a43c9023e80bf234fec5e826a3365c8dda8",
    ),
)


def look_up_pair(name: str) -> PublishedPair | None:
    """By its short name alone: a repository's own name keeps the usual choice of files."""
    return next((entry for entry in PAIRS if entry.name == name.lower()), None)


def look_up_checkpoint(name: str) -> PublishedModel | None:
    """For converting, where the short name of a GGUF model means the checkpoint that it was made from."""
    for pair in PAIRS:
        if pair.checkpoint and name.lower() in (pair.name, pair.checkpoint.lower()):
            return PublishedModel(pair.name, pair.checkpoint, "llama.cpp", pair.licence, None)
    return look_up(name)


@dataclass(frozen=True)
class FaultyPair:
    """A GGUF repository whose files load and answer wrongly."""

    repository: str
    file_pattern: str
    checksums: frozenset[str]
    """Of those of its files whose SHA-256 is known, so that a renamed copy is found too."""
    fault: str


FAULTY_PAIRS = (
    # The fault and the checksums are as github.com/Argos1111/jev_local reports them.
    FaultyPair(
        "mradermacher/sarashina2.2-vision-3b-GGUF",
        r"sarashina2\.2-vision-3b\.(mmproj-)?(i?q\d\w*|f16)\.gguf",
        frozenset(
            {
                "fc3cd632b72c76e7586652dd77463a50ab8b3a567af752cf4351e50435b02728",  # mmproj-f16
                "6b66009e6cc2ed0be5061589475137a8c1b996c5d311ca79c746852589c95603",  # Q4_K_M
                "ddaa9565c7b3c9cb47d855730421ff9c9ce7b5076c600cf884a84ff40d7feef6",  # Q8_0
            }
        ),
        "its mmproj lacks the norm after the merger, and has Qwen's image markers",
    ),
)


def refuse_faulty(repository: str = "", files: Iterable[str] = (), checksums: Iterable[str] = ()) -> None:
    """By whatever is known so far of a GGUF model."""
    names, known = [PurePosixPath(file).name for file in files], set(checksums)
    for faulty in FAULTY_PAIRS:
        if (
            repository.lower() == faulty.repository.lower()
            or any(re.fullmatch(faulty.file_pattern, name, re.IGNORECASE) for name in names)
            or known & faulty.checksums
        ):
            raise EdgeHeronError(
                f"the files of {faulty.repository} are known to answer wrongly: {faulty.fault}; "
                "serve the original model with another program, and give `base_url`"
            )
