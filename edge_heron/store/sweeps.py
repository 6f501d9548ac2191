"""Sweeps in the cache, in today's form and in those of earlier releases."""

import json
from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from typing import Any

from pydantic import TypeAdapter
from sqlite_utils import Database

from edge_heron.records.sweeps import Candidate, SweepRecord
from edge_heron.store.connection import Store

_RECORD = TypeAdapter(SweepRecord)
_LATENCY_FIELDS = {"answer_s": "latency_s", "answer_p95_s": "latency_p95_s", "unsteady": "timing_warning"}


def save_sweep(store: Store, record: SweepRecord) -> None:
    text = _RECORD.dump_json(record).decode()
    store.write("INSERT OR REPLACE INTO sweeps VALUES (?, ?)", [record.key, text])


def list_sweeps(store: Store) -> list[SweepRecord]:
    """The latest last."""
    texts = store.column("SELECT record FROM sweeps ORDER BY rowid")
    return [_RECORD.validate_python(_with_flat_candidates(json.loads(text))) for text in texts]


def edit_sweeps(store: Store, edit: Callable[[Candidate], Candidate]) -> None:
    with store.transaction():
        records = list_sweeps(store)
        edited = [replace(record, candidates=tuple(map(edit, record.candidates))) for record in records]
        if edited != records:
            store.db.execute("DELETE FROM sweeps")
            for record in edited:
                save_sweep(store, record)


def move_models(store: Store, moved: Mapping[str | None, str | None]) -> None:
    """From each old path to its new one, which is None for a model that was removed."""
    edit_sweeps(store, lambda each: replace(each, path=moved.get(each.path, each.path)))


def unlink_run(store: Store, run: str) -> None:
    """Whatever takes the name later is not the run that a sweep measured. A sweep goes with its last run."""
    edit_sweeps(store, lambda each: replace(each, fingerprint="") if each.run == run else each)
    for record in list_sweeps(store):
        if not any(candidate.run and candidate.fingerprint for candidate in record.candidates):
            store.db.execute("DELETE FROM sweeps WHERE key = ?", [record.key])


def _with_flat_candidates(record: dict[str, Any]) -> dict[str, Any]:
    """Schema 3 called them entrants, nested their latency, and had one reference for all."""
    if "entrants" not in record:
        return record
    candidates = []
    for entrant in record["entrants"]:
        latency = {
            _LATENCY_FIELDS.get(name, name): value for name, value in (entrant.get("latency") or {}).items()
        }
        reference = None if entrant.get("mean_kl") is None else record["reference"]
        known = {name: value for name, value in entrant.items() if value is not None}
        candidates.append(latency | known | {"reference": reference})
    return record | {"candidates": candidates}


def sweeps_of_schema_1(db: Database) -> dict[str, str]:
    """It kept only a drift measurement on each run of a sweep. Returns each record's JSON, by its key."""
    groups: dict[tuple[str, ...], list[tuple[dict[str, Any], Candidate]]] = {}
    for row in db.query(
        """
        SELECT * FROM measurements JOIN runs ON name = run
        WHERE kind = 'drift' AND fingerprint != 'imported' ORDER BY name
        """
    ):
        drift, model, benchmark = json.loads(row["figures"]), json.loads(row["model"]), row["benchmark_name"]
        candidate = Candidate(
            model["source"],
            model["quant"],
            run=row["name"],
            fingerprint=row["fingerprint"],
            bytes=model["bytes"],
            **{name: drift[name] for name in ("mean_kl", "top1_agreement", "refusal", "reference")},
        )
        # Another device's sweep has the same key, and was merged in under a suffix.
        suffix = row["name"].partition(f"@{benchmark}")[2]
        group: tuple[str, ...] = (benchmark, drift["sweep"])
        if any(candidate.quant == held.quant for _, held in groups.get(group, ())):
            group += (suffix,)
        groups.setdefault(group, []).append((drift, candidate))
    records = []
    for (benchmark, *_), members in groups.items():
        limits = (members[0][0][name] for name in ("max_kl", "max_memory"))
        records.append(SweepRecord(benchmark, tuple(candidate for _, candidate in members), *limits))
    return {record.key: json.dumps(asdict(record), ensure_ascii=False) for record in records}
