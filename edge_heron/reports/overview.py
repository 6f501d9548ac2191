"""What one report is about: a benchmark or a sweep, and the card that it opens with."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from edge_heron.records.cards import Card
from edge_heron.records.sweeps import SweepRecord
from edge_heron.reports.boards import boards, lead_of
from edge_heron.reports.cards import card_of_lead
from edge_heron.reports.leaderboard import RunReport
from edge_heron.reports.sweeps import Sweep, bears_on, sweeps
from edge_heron.store import runs
from edge_heron.store.connection import Store
from edge_heron.store.inputs import run_inputs
from edge_heron.store.sweeps import list_sweeps
from edge_heron.text.language import tr
from edge_heron.text.names import listed
from edge_heron_models.errors import EdgeHeronError


@dataclass(frozen=True)
class Subject:
    runs: tuple[str, ...] = ()
    sweep: SweepRecord | None = None
    """The one that was named or, for a benchmark that has sweeps, its latest."""
    is_sweep: bool = False


@dataclass(frozen=True)
class Overview:
    card: Card
    sweep: Sweep | None
    """The one that the card is from."""
    sweeps: list[Sweep]
    """That one first, and then the others from the latest."""


def find_subject(store: Store, name: str) -> Subject | None:
    """By a sweep's name, or a benchmark's name or path."""
    records, held = list_sweeps(store), runs.list_runs(store)
    if record := next((each for each in records if each.name == name), None):
        live = {(run.name, run.fingerprint) for run in held}
        return Subject(
            tuple(c.run for c in record.candidates if (c.run, c.fingerprint) in live), record, True
        )
    place = Path(os.path.realpath(Path(name).expanduser()))

    def is_there(run: str) -> bool:
        source = run_inputs(store, run).source
        return source is not None and place in (Path(source.path), Path(source.path).parent)

    at_place = [run for run in held if is_there(run.name)]
    chosen = [run for run in held if run.benchmark_name == name and (run in at_place or not at_place)]
    chosen = chosen or at_place
    names = {run.name for run in chosen}
    titles = {name, *(run.benchmark_name for run in chosen)}
    for record in reversed(records):
        ran = {candidate.run for candidate in record.candidates if candidate.run}
        if ran & names or (not ran and record.benchmark in titles):
            return Subject(tuple(sorted(names)), record)
    return Subject(tuple(sorted(names))) if names else None


def require_subject(store: Store, name: str) -> Subject:
    if subject := find_subject(store, name):
        return subject
    known = [*(run.benchmark_name for run in runs.list_runs(store)), *(r.name for r in list_sweeps(store))]
    held = f"it has {listed(dict.fromkeys(known))}" if known else "it has none yet"
    raise EdgeHeronError(f"the cache {store.path} has no benchmark or sweep called {name!r}; {held}")


def overview(store: Store, reports: Sequence[RunReport], subject: Subject | None = None) -> Overview:
    """With no subject, the card is for the benchmark that was answered last."""
    latest = next((e for name in runs.latest_first(store) for e in reports if e.name == name), None)
    current = [entry for entry in reports if latest and entry.benchmark_key == latest.benchmark_key]
    found = sweeps(store, reports)
    records = (record for record in reversed(list_sweeps(store)) if bears_on(record, current))
    record = subject.sweep if subject else next(records, None)
    if record and (sweep := found.get(record.name)):
        others = (
            [] if subject and subject.is_sweep else [s for s in reversed(found.values()) if s is not sweep]
        )
        return Overview(sweep.card, sweep, [sweep, *others])
    # A few marks by hand are a check on the scorer, and no rival to it.
    ranked = sorted(boards(current), key=lambda board: board.entries[0].by_hand)
    lead = next(filter(None, (lead_of(store, board) for board in ranked)), None)
    waiting = Card(latest.benchmark, tr("No run has scores yet.")) if latest else Card("", tr("No runs yet."))
    return Overview(card_of_lead(lead) if lead else waiting, None, list(reversed(found.values())))
