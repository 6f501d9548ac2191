"""What a program can see of edge-heron. `record` runs these on a release, and the tests on today's code.

Each works in a copy of the release's folder, which must be the current one.
"""

import csv
import inspect
import io
import json
import sqlite3
from contextlib import closing

import click
import pydantic

from edge_heron import api, events
from tests.support.cli import export, invoke, report
from tests.support.data import parse_rows, shared
from tests.support.internals import COMMANDS, openai_judge_key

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
SWEEP = ("sweep", "heron-source", "--bench", "toys", "--out", "sweep", "--quant", "f16,q8_0", *SHORT)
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
    return {
        "report": reports,
        "csv": _table(invoke("report", "--csv", *db)),
        "answers csv": _table(invoke("report", "--csv", "--answers", *db)),
        "compare": as_json("compare", "heron", "theirs", *db),
        "export": {entry["name"]: export(entry["name"], *db) for entry in reports["runs"]},
        "reviews": export("heron", "--reviews", *db),
        "imported reviews": export("theirs", "--reviews", "--judge", "gpt-4", *db),
        "pending": parse_rows(invoke("sync", "--dry-run", "--base-url", JUDGE_URL, *db).stdout),
        "sweep": as_json(*SWEEP, *db),
    }


def _table(result):
    return list(csv.DictReader(io.StringIO(result.stdout)))


def json_keys():
    """Of the commands whose values depend on the machine."""
    verify = ("verify", "sweep/f16", "--source", "heron-source", "--bench", "toys", "--limit", 1, *SHORT)
    return {"doctor": names_in(as_json("doctor")), "verify": names_in(as_json(*verify))}


def judge_keys(names):
    return {name: openai_judge_key(name) for name in names}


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


def command_line():
    found = {}
    for name, command in {"": COMMANDS, **COMMANDS.commands}.items():
        arguments = [p for p in command.params if isinstance(p, click.Argument)]
        options = [p for p in command.params if isinstance(p, click.Option)]
        found[name] = {
            "arguments": [{"required": p.required, "many": p.nargs != 1} for p in arguments],
            "required": sorted(p.opts[0] for p in options if p.required),
            "options": {flag: _option(p) for p in options for flag in (*p.opts, *p.secondary_opts)},
        }
    return found


def _option(option):
    default = option.to_info_dict()["default"]
    return (
        {"switch": option.is_flag, "repeats": option.multiple}
        | (
            {"choices": dict.fromkeys(option.type.choices, True)}
            if isinstance(option.type, click.Choice)
            else {}
        )
        | ({"default": default} if isinstance(default, str | int | float) and default else {})
    )


def python_names():
    """Each public function and class, with the arguments that it takes."""
    offered = {f"api.{name}": getattr(api, name) for name in api.__all__}
    offered |= {f"events.{name}": value for name, value in vars(events).items() if name[0].isupper()}
    return {
        name: _arguments(value)
        for name, value in offered.items()
        if name not in ("events.Callable", "events.Literal")
    }


def _arguments(value):
    is_class = inspect.isclass(value) and type(value) is type
    if is_class and issubclass(value, Exception):
        return {"bases": {base.__name__: True for base in value.__mro__}}
    if not (is_class or inspect.isfunction(value)):
        return {}
    found = {}
    for place, p in enumerate(inspect.signature(value).parameters.values()):
        if p.kind != p.VAR_KEYWORD:
            found[p.name] = {"place": place} if p.kind == p.POSITIONAL_OR_KEYWORD else {}
            if p.default is not p.empty:
                found[p.name]["optional"] = True
            if isinstance(p.default, str | int):
                found[p.name]["default"] = p.default
    return found


def python_results():
    """The attributes of what each function returns, called with every keyword of the first release."""
    seen = []
    listening = {"on_event": seen.append, "confirm": None}
    decoding = {"max_new_tokens": 2, "no_repeat_ngram": 0}
    precision = {"quant": "f16", "vision": "fp32", "calibrate": None}
    model = api.Model("sweep/f16", True, None, "cpu", 1, None, None, None, {}, None)
    naming = {"name": "api", "limit": 1, "replace": False, "shard": (1, 1)}
    judge = {"judge": "gpt-6-sol", "base_url": JUDGE_URL, "preset": None, "parameters": {}, "price": (1, 1)}
    sending = {"runs": ("api",), "concurrency": 1, "retry_failed": False, "timeout_s": 9.0, "max_cost": 1.0}
    account = {"batch": False, "abandon_batches": False, "api_key_env": None, "azure": False}
    results = {
        "convert": api.convert("heron-source", "new", force=True, check=False, **precision, **listening),
        "ask": api.ask(model, "toys/images/0.png", "何？", **decoding, **listening),
        "run": api.run(model, "toys", db="api.db", images=None, **naming, **decoding, **listening),
        "sync": api.sync(db="api.db", on_event=seen.append, **judge, **sending, **account),
        "report": [entry for entry in api.report(db="cache.db") if entry.name == "heron"],
    }
    kinds = {name: kind for name, kind in vars(events).items() if type(kind) is type}
    heard = {name: [event for event in seen if isinstance(event, kind)][:1] for name, kind in kinds.items()}
    return names_in(results | {"events": {name: found for name, found in heard.items() if found}})


def names_in(value):
    """The tree of its keys and attributes, without the values. An attribute starts with a dot."""
    if isinstance(value, dict):
        return {str(key): names_in(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return {"[]": inner} if value and (inner := names_in(value[0])) else {}
    if not type(value).__module__.startswith("edge_heron"):
        return {}
    public = [name for name in dir(value) if name[0] != "_" and name not in dir(pydantic.BaseModel)]
    return {
        f".{name}": names_in(getattr(value, name)) for name in public if not name.startswith("model_fields")
    }
