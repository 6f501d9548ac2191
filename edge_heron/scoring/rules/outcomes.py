"""The scores that rules give: each is out of one."""

from edge_heron.records.scores import Score

_LONGEST = 80


def part(points: float, why: str, extracted: str | None = None, unclear: bool = False) -> Score:
    if extracted and len(extracted) > _LONGEST:
        extracted = extracted[: _LONGEST - 1] + "…"
    return Score(points, 1, 1, why, extracted or None, unclear)


def right(why: str, extracted: str) -> Score:
    return part(1, why, extracted)


def wrong(why: str, extracted: str | None = None) -> Score:
    return part(0, why, extracted)


def unclear(why: str, extracted: str | None = None) -> Score:
    return part(0, why, extracted, unclear=True)
