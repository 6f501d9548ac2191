"""Sweeps as earlier releases stored them."""

import json
from dataclasses import asdict
from typing import Any

from sqlite_utils import Database

from edge_heron.records.sweeps import Candidate, SweepRecord

_LATENCY_FIELDS = {
    "answer_s": "latency_s",
    "answer_p95_s": "latency_p95_s",
    "unsteady": "timing_warning",
}


def with_flat_candidates(record: dict[str, Any]) -> dict[str, Any]:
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
        if any(candidate.quant == held.quant for _, held in groups.get((benchmark, drift["sweep"]), ())):
            groups.setdefault((benchmark, drift["sweep"], suffix), []).append((drift, candidate))
        else:
            groups.setdefault((benchmark, drift["sweep"]), []).append((drift, candidate))
    records = []
    for (benchmark, *_), members in groups.items():
        limits = (members[0][0][name] for name in ("max_kl", "max_memory"))
        records.append(SweepRecord(benchmark, tuple(candidate for _, candidate in members), *limits))
    return {record.key: json.dumps(asdict(record), ensure_ascii=False) for record in records}
