"""A number with its noun."""

from edge_heron.text.language import tr


def counted(number: int, noun: str) -> str:
    return tr("{n} " + noun + "s" * (number != 1), n=f"{number:,}")
