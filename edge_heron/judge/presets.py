"""The default judges, and making a judge from a model's name."""

from edge_heron.records.judges import Judge
from edge_heron.remote.presets import PRESETS, UNKNOWN

DEFAULT_ORDER = ("gpt-4-0125-preview", "gpt-4o-2024-11-20", "gpt-4.1-2025-04-14", "gpt-6-sol")


def judge_named(name: str, endpoint: str, preset: str | None = None) -> Judge:
    """`preset` is the model behind a name that says nothing of it, such as an Azure deployment's."""
    known = PRESETS.get(preset or name, UNKNOWN)
    return Judge(name, endpoint, dict(known.parameters), known.price)
