"""The budget that a watch can be handed."""

from edge_heron.remote.money import Budget

__all__ = ["Budget"]
