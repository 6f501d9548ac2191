"""Whatever was run, edited, merged or removed before, a cache shows what a fresh one would.

HISTORIES=2000 runs that many seeds, and HISTORIES=17:18 only seed 17.
"""

import itertools
import os
import shutil
from dataclasses import asdict
from pathlib import Path
from types import SimpleNamespace

import pytest

from edge_heron.benchmarks.load import load_benchmark
from edge_heron.exchange.exporting import export_answers
from edge_heron.exchange.importing import read_import, store_import
from edge_heron.jobs.marking import mark_answer
from edge_heron.jobs.prepare import open_model
from edge_heron.jobs.sweep.plan import Setup
from edge_heron.records.model import Model
from edge_heron.records.sweeps import Candidate
from edge_heron.reports.comparing import compare
from edge_heron.reports.leaderboard import report
from edge_heron.store.database import open_store
from edge_heron_models.errors import EdgeHeronError
from tests.support.data import write_rows
from tests.support.history import History
from tests.support.shop import FileEngine

pytestmark = pytest.mark.slow

SEEDS = range(*map(int, os.environ.get("HISTORIES", "25").split(":")))
STEPS = 14
SCORES = ("questions", "answered", "judged", "correct", "scores", "intervals", "pooled", "benchmark_key")


class FilePlanner(list):
    def __init__(self, paths, *_):
        self.errors = []
        super().__init__(Candidate(path, "f16", path=path) for path in paths)

    def setup_of(self, candidate):
        return Setup(
            Model(candidate.path), SimpleNamespace(fingerprint=Path(candidate.path).read_text()), None
        )


@pytest.fixture(autouse=True)
def models_in_files(monkeypatch, one_process):
    """Local models are text files, and a sweep stays in this process. Everything else is the real thing."""

    def opened(model, *rest):
        return open_model(model, *rest) if model.base_url else FileEngine(model.name)

    for module in ("prepare", "sweep.trial", "sweep.latency"):
        monkeypatch.setattr(f"edge_heron.jobs.{module}.open_model", opened)
    monkeypatch.setattr("edge_heron.jobs.sweep.sweep.Planner", FilePlanner)
    monkeypatch.setattr("edge_heron.jobs.sweep.sweep._with_drift", lambda *_: {})
    monkeypatch.setattr("edge_heron.store.inputs._SETTLED_S", 0.02)  # so that remembered digests are used


def shown_by_report(store, names):
    found = {name: {} for name in names}
    for entry in report(store, names):
        if entry.judged:
            found[entry.name][entry.judge] = {key: getattr(entry, key) for key in SCORES}
    return found


def shown_by_export(store, names):
    rows = {name: export_answers(store, name) for name in names}
    return {name: [(row["question_id"], row["text"], row["rule"]) for row in rows[name]] for name in names}


def shown_by_compare(store, names):
    found = {}
    for pair in itertools.pairwise(names):
        try:
            found[pair] = [asdict(each) | {"largest": None} for each in compare(store, pair, "rules").pairs]
        except EdgeHeronError:
            found[pair] = "refused"
    return found


def fill_fresh(store, history, notes, scratch):
    """With the answers that still hold, and the marks that stand."""
    for name, run in notes.runs.items():
        answers, benchmark = history.answers(run), load_benchmark(history.shops[run.shop].folder)
        path = write_rows(scratch, [{"question_id": row.id, "text": text} for row, text in answers.items()])
        if answers:
            store_import(store, read_import(path, benchmark, name))
        for row, text in answers.items():
            if len(marks := notes.marks.get((row, text), ())) == 1:
                mark_answer(store, name, str(row.id), *marks)


def check(history, db, tmp_path):
    notes, chance = history.caches[db], history.chance
    names = [name for name, run in notes.runs.items() if history.answers(run)]
    chance.shuffle(names)
    if db.exists() and chance.random() < 0.5:  # so that several edits may pass before the cache sees one
        db = shutil.copy(db, tmp_path / "looked-at.db")
    readers = chance.sample([shown_by_report, shown_by_export, shown_by_compare], 3)
    with open_store(db, create=False) as store, open_store(tmp_path / "none.db", create=False) as fresh:
        fill_fresh(fresh, history, notes, tmp_path / "fresh.jsonl")
        for read in readers if names else ():
            assert read(store, names) == read(fresh, names)
        answered = {entry.name: entry.answered for entry in report(store)}
    assert answered == {name: len(history.answers(run)) for name, run in notes.runs.items()}


def users_files(*folders):
    found = (path for folder in folders for path in folder.rglob("*") if path.is_file())
    return {path: path.read_bytes() for path in found if path.name not in ("cache.db", "carried.db")}


@pytest.mark.parametrize("seed", SEEDS)
def test_a_cache_with_any_history_shows_what_a_fresh_one_would(seed, tmp_path, home, judge):
    history = History(seed, tmp_path / "work", judge)
    # The user's own, in the places and under the names that a careless command would take for its own.
    for path in (
        *(home / kind / name / "photo.png" for kind in ("benchmarks", "models") for name in ("exp1", "test")),
        history.folder / "cache.db.bak",
        history.folder / "cache.db.mine.lock",
    ):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("mine")
    try:
        for _ in range(STEPS):
            before = users_files(home, history.folder)
            if not history.step():
                assert users_files(home, history.folder) == before
            before = users_files(home, history.folder)
            check(history, history.db, tmp_path)
            assert users_files(home, history.folder) == before
        for db in history.caches:
            check(history, db, tmp_path)
    finally:
        print(*history.steps, sep="\n")
