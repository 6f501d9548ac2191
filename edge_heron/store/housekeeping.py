"""Renaming and removing runs."""

from dataclasses import dataclass, replace

from edge_heron.records.runs import Run
from edge_heron.store import runs
from edge_heron.store.connection import Store
from edge_heron.store.locks import clear_locks, hold_run
from edge_heron.store.questions import BENCHMARK_TABLES, drop_unused_benchmark
from edge_heron.store.sweeps import edit_sweeps, unlink_run
from edge_heron_models.errors import EdgeHeronError

_TABLES_BY_RUN = ("run_answers", "retired_answers", "former_prompts", "measurements", "run_inputs")
_ITS_OWN = """
    SELECT own FROM (
        SELECT {0} AS own FROM run_answers WHERE run = :run UNION SELECT {0} FROM {1} WHERE run = :run
    )
    WHERE NOT EXISTS (SELECT 1 FROM run_answers WHERE {0} = own AND run != :run)
    AND NOT EXISTS (SELECT 1 FROM {1} WHERE {0} = own AND run != :run)
"""
# By rowid, so that each table is walked in its own order, and not in that of its hashes.
_OWN_ANSWERS = f"""answers WHERE rowid IN (
    SELECT rowid FROM answers WHERE key IN ({_ITS_OWN.format("answer", "retired_answers")})
)"""
_OWN_VERDICTS = f"""verdicts WHERE rowid IN (
    SELECT rowid FROM verdicts WHERE run = :run AND run != ''
    UNION ALL SELECT rowid FROM verdicts
    WHERE run = '' AND prompt IN ({_ITS_OWN.format("prompt", "former_prompts")})
)"""
_OWN_REFERENCES = """written_references WHERE subject IN (
        SELECT subject FROM questions JOIN runs USING (benchmark) WHERE name = :run
        UNION SELECT prompt FROM former_prompts WHERE run = :run
    ) AND NOT EXISTS (
        SELECT 1 FROM questions q JOIN runs USING (benchmark)
        WHERE q.subject = written_references.subject AND name != :run
    ) AND NOT EXISTS (SELECT 1 FROM former_prompts WHERE prompt = subject AND run != :run)
"""
_TEXTS = ("answers", "verdicts", "written_references", *BENCHMARK_TABLES)


@dataclass(frozen=True)
class Holdings:
    """What a run has that no other shares, and so what would go with it."""

    answers: int
    verdicts: int
    cost_usd: float
    bytes: int


def holdings(store: Store, run: str) -> Holdings:
    answers, answer_bytes = store.db.execute(
        f"SELECT count(*), total(length(CAST(text || details AS BLOB))) FROM {_OWN_ANSWERS}", {"run": run}
    ).fetchone()
    verdicts, cost, verdict_bytes = store.db.execute(
        f"SELECT count(*), total(cost_usd), total(length(CAST(raw AS BLOB))) FROM {_OWN_VERDICTS}",
        {"run": run},
    ).fetchone()
    return Holdings(answers, verdicts, cost, int(answer_bytes + verdict_bytes))


def rename_run(store: Store, run: Run, name: str) -> None:
    renamed = replace(run, name=name)
    with store.transaction(), hold_run(store, run.name):
        _require_unchanged(store, run)
        if runs.find_run(store, name):
            raise EdgeHeronError(f"there is a run called {name!r} already")
        runs.save_run(store, renamed)
        for table in _TABLES_BY_RUN:
            store.db.execute(f"UPDATE {table} SET run = ? WHERE run = ?", [name, run.name])
        store.db.execute("UPDATE verdicts SET run = ? WHERE run = ? AND run != ''", [name, run.name])
        store.db.execute("DELETE FROM runs WHERE name = ?", [run.name])
        edit_sweeps(store, lambda each: replace(each, run=name) if each.run == run.name else each)


def remove_run(store: Store, run: Run) -> None:
    """With all that is its alone, retired answers included. The file is rewritten, so no trace stays."""
    store.db.execute("PRAGMA cache_size = -64000")  # kB, so that a large run's indexes are written only once
    with store.transaction(), hold_run(store, run.name):
        _require_unchanged(store, run)
        store.db.execute("PRAGMA defer_foreign_keys = ON")
        by_run = (f"{table} WHERE run = :run" for table in _TABLES_BY_RUN)
        for rows in (_OWN_VERDICTS, _OWN_ANSWERS, _OWN_REFERENCES, *by_run, "runs WHERE name = :run"):
            store.db.execute(f"DELETE FROM {rows}", {"run": run.name})
        store.db.execute("DELETE FROM picture_digests")
        drop_unused_benchmark(store, run.benchmark)
        unlink_run(store, run.name)
        drop_ownerless(store)
        clear_locks(store)
    store.db.vacuum()


def drop_ownerless(store: Store) -> None:
    """Schema 3 did not record whose a replaced answer was, so such rows go with the last run."""
    if not store.query("SELECT 1 FROM runs LIMIT 1"):
        for table in _TEXTS:
            store.db.execute(f"DELETE FROM {table}")


def _require_unchanged(store: Store, run: Run) -> None:
    if runs.find_run(store, run.name) != run:
        raise EdgeHeronError(f"another command has changed the run {run.name!r} meanwhile; nothing was done")
