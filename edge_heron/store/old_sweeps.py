"""Schema 1 kept a sweep only as a drift measurement on each of its runs. This gathers those into records."""

import json
from dataclasses import asdict
from typing import Any

from sqlite_utils import Database

from edge_heron.records.sweeps import Entrant, SweepRecord


def sweeps_of_schema_1(db: Database) -> dict[str, str]:
    """Each record's JSON, by its key."""
    groups: dict[tuple[str, ...], list[tuple[dict[str, Any], Entrant]]] = {}
    for row in db.query(
        """
        SELECT * FROM measurements JOIN runs ON name = run
        WHERE kind = 'drift' AND fingerprint != 'imported' ORDER BY name
        """
    ):
        drift, model, benchmark = json.loads(row["figures"]), json.loads(row["model"]), row["benchmark_name"]
        identity = (row["name"], row["fingerprint"], model["source"], model["quant"], model["bytes"])
        entrant = Entrant(
            *identity, **{name: drift[name] for name in ("mean_kl", "top1_agreement", "refusal")}
        )
        # Another device's sweep has the same key, and was merged in under a suffix.
        suffix = row["name"].partition(f"@{benchmark}")[2]
        if any(entrant.quant == held.quant for _, held in groups.get((benchmark, drift["sweep"]), ())):
            groups.setdefault((benchmark, drift["sweep"], suffix), []).append((drift, entrant))
        else:
            groups.setdefault((benchmark, drift["sweep"]), []).append((drift, entrant))
    records = []
    for (benchmark, *_), members in groups.items():
        limits = (members[0][0][name] for name in ("reference", "max_kl", "max_memory"))
        records.append(SweepRecord(benchmark, tuple(entrant for _, entrant in members), *limits))
    return {record.key: json.dumps(asdict(record), ensure_ascii=False) for record in records}
