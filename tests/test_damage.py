"""A damaged cache is refused in one line, and never gives another score."""

import random
import struct

import pytest

from edge_heron import api
from tests.support.cli import invoke, refusal
from tests.support.data import write_rows


@pytest.fixture
def cache(bench, answers, judge, home, tmp_path):
    reviews = write_rows(tmp_path / "r.jsonl", [{"question_id": i, "tuple": [8, 6.5]} for i in range(9)])
    invoke("import", answers, "--bench", bench, "--name", "mine", "--reviews", reviews, "--judge", "gpt-4")
    invoke("sync")
    return home / "cache.db"


@pytest.mark.parametrize(
    ("needle", "place", "mask"),
    [
        ("写って".encode(), 0, 0x40),
        ("写って".encode(), 2, 1),
        (b'{"source"', 0, 1),
        (struct.pack(">d", 6.5), 1, 8),
        (b"vaguer", 0, 1),
    ],
)
def test_each_command_refuses_a_changed_byte(cache, tmp_path, needle, place, mask):
    data = bytearray(cache.read_bytes())
    data[data.index(needle) + place] ^= mask
    cache.write_bytes(data)
    for command in (
        ["report"],
        ["export", "mine"],
        ["compare", "mine"],
        ["merge", cache, "--db", tmp_path / "new.db"],
    ):
        assert "the file is damaged" in refusal(*command)


def test_no_changed_bit_gives_another_score_or_a_traceback(cache):
    def scores():
        return sorted((entry.judged, entry.pooled, entry.scores) for entry in api.report())

    whole, right, chance, refused = cache.read_bytes(), scores(), random.Random(0), 0
    for place in chance.sample([place for place, byte in enumerate(whole) if byte], 400):
        cache.write_bytes(
            whole[:place] + bytes([whole[place] ^ 1 << chance.randrange(8)]) + whole[place + 1 :]
        )
        try:
            assert scores() == right, place
        except api.EdgeHeronError:
            refused += 1
    assert refused > 100
