"""Letting any unambiguous part of a name stand for it."""

from collections.abc import Collection

from edge_heron_models.errors import EdgeHeronError


def full_name(part: str, names: Collection[str]) -> str | None:
    """None where no name holds it. A whole name always means itself."""
    if part in names:
        return part
    found = [name for name in names if part.strip() and part.casefold() in name.casefold()]
    if len(found) > 1:
        raise EdgeHeronError(f"{part!r} could mean {listed(found)}; give more of the name")
    return found[0] if found else None


def listed(names: Collection[str]) -> str:
    return ", ".join([*list(names)[:8], *["…"] * (len(names) > 8)])
