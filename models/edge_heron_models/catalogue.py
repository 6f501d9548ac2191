"""Published checkpoints that are known by a short name."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Published:
    name: str
    repository: str
    licence: str
    bytes: int
    """Roughly, for telling a user before the hub has been asked."""


CATALOGUE = (
    Published(
        "heron-git-v1", "turing-motors/heron-chat-git-ja-stablelm-base-7b-v1", "CC-BY-NC-4.0", 14_600_000_000
    ),
    Published(
        "heron-git-v0", "turing-motors/heron-chat-git-ja-stablelm-base-7b-v0", "CC-BY-NC-4.0", 14_600_000_000
    ),
    Published("smolvlm-256m", "HuggingFaceTB/SmolVLM-256M-Instruct", "Apache-2.0", 513_000_000),
)
DEFAULT_MODEL = "heron-git-v1"
DEMO_MODEL = "smolvlm-256m"


def look_up(name: str) -> Published | None:
    """The entry with this short name or hub name."""
    for entry in CATALOGUE:
        if name.lower() in (entry.name, entry.repository.lower()):
            return entry
    return None
