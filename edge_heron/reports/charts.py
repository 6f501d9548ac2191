"""The geometry of the page's charts. The template draws it as SVG."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from edge_heron.records.sweeps import COLUMNS, Candidate
from edge_heron.reports.leaderboard import RunReport, score_in
from edge_heron.scoring.intervals import Interval
from edge_heron.text.language import tr

Point = tuple[float, float]
MOST_RUNS = 8  # as many as the page has colours


@dataclass(frozen=True)
class Radar:
    rings: list[tuple[float, list[Point]]]
    axes: list[tuple[str, Point, Point]]
    """A name, its axis's end, and where to write it."""
    shapes: list[tuple[str, list[Point]]]
    """Each with its run's name."""


@dataclass(frozen=True)
class Scatter:
    title: str
    x_ticks: list[tuple[float, float]]
    y_ticks: list[tuple[float, float]]
    dots: list[tuple[str, Point, Point, str, Point]]
    """A run's name, its point, the two ends of its interval, its label, and where to write that."""


def ceiling(entries: Sequence[RunReport]) -> float:
    """Scores can pass 100, where an answer beats the reference."""
    scores = [
        value or 0 for e in entries for part in (e.scores, e.subcategories) for value in (part or {}).values()
    ]
    return 20 * math.ceil(max([100, *scores]) / 20)


def radar(entries: Sequence[RunReport]) -> Radar | None:
    """Around the origin, with a radius of 100. Of the subcategories, or else the categories, if three."""
    fine = len(entries[0].subcategories or ()) >= 3
    names, top = list(entries[0].subcategories or ()) if fine else entries[0].categories, ceiling(entries)
    if len(names) < 3:
        return None

    def at(axis: int, value: float) -> Point:
        angle = 2 * math.pi * axis / len(names)
        return round(100 * value / top * math.sin(angle), 1), round(-100 * value / top * math.cos(angle), 1)

    shapes = []
    for entry in entries[:MOST_RUNS]:
        values = [score_in(entry, name, fine)[0] for name in names]
        if None not in values:
            shapes.append((entry.name, [at(axis, value or 0) for axis, value in enumerate(values)]))
    return Radar(
        [(top * step / 4, [at(axis, top * step / 4) for axis in range(len(names))]) for step in range(1, 5)],
        [(name, at(axis, top), at(axis, 1.1 * top)) for axis, name in enumerate(names)],
        shapes,
    )


Dot = tuple[str, float | None, float | None, Interval | None]
"""A run's name, a cost, its score and that score's interval."""


def scatters(entries: Sequence[RunReport]) -> list[Scatter]:
    measures: dict[str, Callable[[RunReport], float | None]] = {
        tr("seconds per answer, batched"): lambda e: e.speed.seconds_per_answer if e.speed else None,
        tr("peak memory, GB"): lambda e: e.device.peak_memory_bytes / 1e9 if e.device else None,
    }
    plots = {
        title: [(e.name, cost(e), e.score, e.score_interval) for e in entries]
        for title, cost in measures.items()
    }
    labels = [str(number) for number in range(1, len(entries) + 1)]
    charts = (_scatter(title, dots, labels, ceiling(entries)) for title, dots in plots.items())
    return list(filter(None, charts))


def sweep_dots(candidates: Sequence[Candidate]) -> dict[str, list[Dot]]:
    """By each chart's title. Bytes are in GB."""
    charts = {}
    for name, column in COLUMNS.items():
        if column.axis:
            scale = 1e9 if column.unit == "bytes" else 1
            costs = ((c, getattr(c, name)) for c in candidates)
            charts[tr(column.axis)] = [
                (c.run, cost and cost / scale, c.score, c.interval) for c, cost in costs
            ]
    return charts


def sweep_scatters(candidates: Sequence[Candidate], labels: Sequence[str]) -> list[Scatter]:
    top = 20 * math.ceil(max([100, *(c.score or 0 for c in candidates)]) / 20)
    return [
        found
        for title, dots in sweep_dots(candidates).items()
        if (found := _scatter(title, dots, labels, top))
    ]


def _scatter(title: str, given: Sequence[Dot], labels: Sequence[str], top: float) -> Scatter | None:
    """In a box of 300 by 180, with y downwards."""

    def height(score: float) -> float:
        return round(180 * (1 - min(score, top) / top), 1)

    labelled = zip(labels, given, strict=True)
    points = [(label, n, x, y, ends or (y, y)) for label, (n, x, y, ends) in labelled if x and y is not None]
    if not points:
        return None
    widest = max(x for _, _, x, _, _ in points)
    unit = 10 ** math.floor(math.log10(widest / 4))
    step = next(unit * factor for factor in (1, 2, 2.5, 5, 10, 20) if 4 * unit * factor >= 1.05 * widest)
    dots = []
    covered = [(75 * cost / step - 4, height(score) + 4) for _, _, cost, score, _ in points]  # by the dots
    places: list[Point] = []
    for label, run, cost, score, (low, high) in points:
        x, y = round(75 * cost / step, 1), height(score)
        spots = [(x + dx, y + dy) for dy in (4, -8, 16, -20, 28) for dx in (8, -16)]
        free = (spot for spot in spots if all(math.dist(spot, other) > 11 for other in [*covered, *places]))
        places.append(next(free, spots[0]))
        dots.append((run, (x, y), (height(low), height(high)), label, places[-1]))
    return Scatter(
        title, [(step * i, 75 * i) for i in range(5)], [(top * i / 4, 180 - 45 * i) for i in range(5)], dots
    )
