"""An environment outside the checkout, used only through its own commands."""

import json
import os
import subprocess

from tests.support.data import parse_rows, read_rows, shared


def call(*command, cwd, status=0, **variables):
    inherited = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(
        list(map(str, command)), cwd=cwd, env=inherited | variables, capture_output=True, encoding="utf-8"
    )
    assert done.returncode == status, done.stdout[-3000:] + done.stderr[-3000:]
    assert "Traceback" not in done.stderr
    return done


class Device:
    def __init__(self, folder, **variables):
        self.folder, self.variables = folder, variables
        self.python = folder / "venv/bin/python"

    def call(self, *command, **options):
        return call(*command, cwd=self.folder, **self.variables | options)

    def edge_heron(self, *arguments, **options):
        return self.call(self.python.with_name("edge-heron"), *arguments, **options)

    def versions(self):
        listed = self.call(self.python, "-m", "pip", "list", "--format", "json").stdout
        return {row["name"].lower().replace("_", "-"): row["version"] for row in json.loads(listed)}

    def do_the_main_job(self, miniature, smolvlm, judge):
        bench = ("--bench", shared("heron-bench"))
        self.edge_heron("doctor")
        self.edge_heron("run", "--model", miniature, *bench, "--name", "mini")
        short = ("--no-tiling", "--limit", 10, "--max-new-tokens", 12)
        self.edge_heron("run", "--model", smolvlm, *bench, *short, "--name", "smol")
        ours, theirs = self._export("mini"), read_rows(shared("expected/mini-heron-bench.jsonl"))
        clear = [(a, b) for a, b in zip(ours, theirs, strict=True) if b["min_margin"] >= 0.05]
        assert len(clear) == 100
        assert [a["metadata"]["token_ids"] for a, _ in clear] == [b["greedy_ids"] for _, b in clear]
        assert all(row["text"].strip() for row in self._export("smol"))
        photo = (shared("shapes/images/002.png"), "What colour are the shapes?", "--no-tiling")
        assert "red" in self.edge_heron("ask", "--model", smolvlm, *photo).stdout.lower()

        self.edge_heron("sync")
        entries = json.loads(self.edge_heron("report", "--json").stdout)["runs"]
        assert [(entry["name"], entry["judged"]) for entry in entries] == [("mini", 103), ("smol", 10)]
        assert entries[0]["scores"]["average"] == 75
        assert len(judge.chats) == 113
        assert "75.0" in self.edge_heron("report").stdout
        self.edge_heron("report", "--html", "page.html")
        assert "data:image/" in (self.folder / "page.html").read_text(encoding="utf-8")

    def _export(self, run):
        return parse_rows(self.edge_heron("export", run).stdout)
