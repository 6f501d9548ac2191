"""Published checkpoints that are known by a short name."""

from dataclasses import dataclass


@dataclass(frozen=True)
class PublishedModel:
    name: str
    repository: str
    family: str
    licence: str
    bytes: int
    """Roughly, for telling a user before the hub has been asked."""


_HERON = "turing-motors/heron-chat-git-ja-stablelm-base-7b"
CATALOGUE = (
    PublishedModel("heron-git-v1", f"{_HERON}-v1", "heron-git", "CC-BY-NC-4.0", 14_600_000_000),
    PublishedModel("heron-git-v0", f"{_HERON}-v0", "heron-git", "CC-BY-NC-4.0", 14_600_000_000),
    PublishedModel(
        "smolvlm-256m", "HuggingFaceTB/SmolVLM-256M-Instruct", "idefics3", "Apache-2.0", 513_000_000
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
