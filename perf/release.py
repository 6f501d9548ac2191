"""The first release, from git's history, to be timed with today's libraries."""

import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

COMMIT = "7600059"


@contextmanager
def first_release() -> Iterator[Path]:
    archive = subprocess.check_output(["git", "archive", COMMIT], cwd=Path(__file__).parents[1])
    with tempfile.TemporaryDirectory() as tree:
        subprocess.run(["tar", "x", "-C", tree], input=archive, check=True)
        yield Path(tree)
