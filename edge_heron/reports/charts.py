"""The geometry of the page's charts. The template draws it as SVG."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from edge_heron.reports.leaderboard import RunReport

Point = tuple[float, float]
MOST_RUNS = 8  # as many as the page has colours


@dataclass(frozen=True)
class Radar:
    rings: list[tuple[float, list[Point]]]
    axes: list[tuple[str, Point, Point]]
    """A name, its axis's end, and where to write it."""
    shapes: list[tuple[int, list[Point]]]
    """Each with its run's place on the board."""


@dataclass(frozen=True)
class Scatter:
    title: str
    x_ticks: list[tuple[float, float]]
    y_ticks: list[tuple[float, float]]
    dots: list[tuple[int, str, Point, Point]]
    """A run's place and name, its point, and the two ends of its interval."""


def ceiling(entries: Sequence[RunReport]) -> float:
    """Scores can pass 100, where an answer beats the reference."""
    scores = [
        value or 0 for e in entries for part in (e.scores, e.subcategories) for value in (part or {}).values()
    ]
    return 20 * math.ceil(max([100, *scores]) / 20)


def radar(entries: Sequence[RunReport]) -> Radar | None:
    """Around the origin, with a radius of 100. None for fewer than three categories."""
    names, top = entries[0].categories, ceiling(entries)
    if len(names) < 3:
        return None

    def at(axis: int, value: float) -> Point:
        angle = 2 * math.pi * axis / len(names)
        return round(100 * value / top * math.sin(angle), 1), round(-100 * value / top * math.cos(angle), 1)

    shapes = []
    for place, entry in enumerate(entries[:MOST_RUNS]):
        values = [(entry.scores or {}).get(name) for name in names]
        if None not in values:
            shapes.append((place, [at(axis, value or 0) for axis, value in enumerate(values)]))
    return Radar(
        [(top * step / 4, [at(axis, top * step / 4) for axis in range(len(names))]) for step in range(1, 5)],
        [(name, at(axis, top), at(axis, 1.16 * top)) for axis, name in enumerate(names)],
        shapes,
    )


def scatters(entries: Sequence[RunReport]) -> list[Scatter]:
    """In a box of 300 by 180, with y downwards."""
    measures: dict[str, Callable[[RunReport], float | None]] = {
        "seconds per answer, batched": lambda entry: entry.speed.seconds_per_answer if entry.speed else None,
        "peak memory, GB": lambda entry: entry.device.peak_memory_bytes / 1e9 if entry.device else None,
    }
    found, top = [], ceiling(entries)

    def height(score: float) -> float:
        return round(180 * (1 - min(score, top) / top), 1)

    for title, measure in measures.items():
        points = [
            (place, e, x, e.score)
            for place, e in enumerate(entries)
            if (x := measure(e)) and e.score is not None
        ]
        if not points:
            continue
        widest = max(x for _, _, x, _ in points)
        unit = 10 ** math.floor(math.log10(widest / 4))
        step = next(unit * factor for factor in (1, 2, 2.5, 5, 10, 20) if 4 * unit * factor >= 1.05 * widest)
        dots = []
        for place, entry, x, score in points:
            low, high = entry.score_interval or (score, score)
            dots.append(
                (place, entry.name, (round(75 * x / step, 1), height(score)), (height(low), height(high)))
            )
        ticks = range(5)
        found.append(
            Scatter(
                title, [(step * i, 75 * i) for i in ticks], [(top * i / 4, 180 - 45 * i) for i in ticks], dots
            )
        )
    return found
