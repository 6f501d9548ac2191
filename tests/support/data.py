"""Where the tests find data that the project does not contain."""

import json
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
SHARED = ROOT.parent / "shared" / "data"
FORMAT_1 = ROOT / "tests/released/7600059/files/sweep/f16"


def shared(name):
    path = SHARED / name
    if not path.exists():
        pytest.skip(f"../shared/data/{name} is absent")
    return path


def parse_rows(text):
    return [json.loads(line) for line in text.split("\n") if line]


def read_rows(path):
    return parse_rows(Path(path).read_text(encoding="utf-8"))


def write_rows(path, rows):
    path.write_text("".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows), encoding="utf-8")
    return path


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text(encoding="utf-8")) | changes))
