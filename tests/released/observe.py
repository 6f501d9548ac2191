"""What can be read out of stored files. `record` runs these on a release, and the tests on today's code.

Each works in a copy of the release's folder, which must be the current one.
"""

import csv
import io
import json
import sqlite3
from contextlib import closing
from dataclasses import asdict
from pathlib import Path

from edge_heron.judge.presets import judge_named
from edge_heron.remote.endpoint import OPENAI_URL
from edge_heron.reports import leaderboard
from edge_heron.reports.sweeps import sweeps
from edge_heron.store.database import open_store
from tests.support.cli import export, invoke, report
from tests.support.data import parse_rows, shared

JUDGE_URL = "http://judge.test/v1"
"""Reached through a proxy on loopback, so that the stored endpoint holds no port."""
SHORT = ("--max-new-tokens", 6)
RUNS = {
    "heron": ("--model", "sweep/f16", "--bench", "toys", *SHORT),
    "no-repeats": ("--model", "sweep/q8_0", "--bench", "toys", *SHORT, "--no-repeat-ngram", 2),
    "tiled": ("--model", "smol", "--bench", "toys", *SHORT),
    "untiled": ("--model", "smol", "--no-tiling", "--bench", "own", *SHORT),
    "gguf": ("--model", "gguf", "--bench", "toys", *SHORT),
    "served": ("--model", "gpt-6-sol", "--base-url", JUDGE_URL, "--tag", "a", "--bench", "toys"),
}
PUBLISHED = {
    "heron-bench": "gpt4v_0404_ja.jsonl",
    "llava-bench-in-the-wild/ja": "bard_0718_ja.jsonl",
    "llava-bench-in-the-wild/en": "bard_0718.jsonl",
    "llava-bench-ja": "sample_answers.jsonl",
}


def as_json(*command):
    return json.loads(invoke(*command, "--json").stdout)


def column(cache, sql):
    with closing(sqlite3.connect(cache)) as connection:
        return [row[0] for row in connection.execute(sql)]


def outputs():
    """All that can be read out of the cache."""
    db = ("--db", "cache.db")
    reports = as_json("report", *db)
    judged = [
        word for entry in reports["runs"] if entry["name"] != "no-rubric" for word in ("--run", entry["name"])
    ]
    return {
        "report": reports,
        "csv": _table(invoke("report", "--csv", *db)),
        "answers csv": _table(invoke("report", "--csv", "--answers", *db)),
        "compare": as_json("compare", "heron", "theirs", *db),
        "export": {entry["name"]: export(entry["name"], *db) for entry in reports["runs"]},
        "reviews": export("heron", "--reviews", "--judge", "gpt-4o-2024-11-20", *db),
        "imported reviews": export("theirs", "--reviews", "--judge", "gpt-4", *db),
        "pending": parse_rows(invoke("sync", "--dry-run", "--base-url", JUDGE_URL, *judged, *db).stdout),
        "sweep": _sweep(),
    }


def _sweep():
    """As it is stored. Sweeping again would measure this machine."""
    with open_store(Path("cache.db")) as store:
        (found,) = sweeps(store, leaderboard.report(store)).values()
    return json.loads(json.dumps(asdict(found)))


def _table(result):
    return list(csv.DictReader(io.StringIO(result.stdout_bytes.decode("utf-8-sig"))))


def judge_keys(names):
    return {name: judge_named(name, OPENAI_URL).key for name in names}


def benchmark_keys():
    """Of the published benchmarks, and of the requests for their first answers."""
    found = {}
    for number, (name, answers) in enumerate(PUBLISHED.items()):
        db = f"keys-{number}.db"
        invoke("import", shared(name) / answers, "--bench", shared(name), "--name", "a", "--db", db)
        found[name] = {
            "benchmark": report("--db", db)[0]["benchmark_key"],
            "prompts": column(db, "SELECT prompt FROM run_answers ORDER BY question_id LIMIT 5"),
        }
    return found


def answer_keys():
    """On Heron-Bench's first photo."""
    found, bench = {}, ("--bench", shared("heron-bench"), "--limit", 1)
    for name, choice in RUNS.items():
        invoke("run", *choice, *bench, "--db", f"{name}.db")
        (found[name],) = column(f"{name}.db", "SELECT key FROM answers")
    return found


def sample_key():
    invoke("run", *RUNS["served"], "--bench", "sample", "--limit", 1, "--db", "sample.db")
    return report("--db", "sample.db")[0]["benchmark_key"]
