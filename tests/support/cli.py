"""Running the command line, in this process or in its own."""

import json
import subprocess
import sys
import time

from click.testing import CliRunner

from edge_heron.cli.main import cli
from tests.support.data import parse_rows


def invoke(*arguments, status=0):
    """A traceback fails the test, whatever the status."""
    result = CliRunner().invoke(
        cli, [str(a) for a in arguments], catch_exceptions=False, prog_name="edge-heron"
    )
    assert result.exit_code == status, result.output
    return result


def refusal(*arguments, status=1):
    """The one line that a failed command ends on."""
    line = invoke(*arguments, status=status).stderr.splitlines()[-1]
    assert line.startswith(("Error: ", "Offline: ")), line
    return line


def report(*arguments):
    return json.loads(invoke("report", "--json", *arguments).stdout)["runs"]


def export(*arguments):
    return parse_rows(invoke("export", *arguments).stdout)


def texts(run, *arguments):
    return {row["question_id"]: row["text"] for row in export(run, *arguments)}


def spawn(*arguments, prelude="", **options):
    """`prelude` is Python that runs first, in the new process."""
    code = f"{prelude}\nfrom edge_heron.cli.main import main\nmain()"
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, encoding="utf-8", **options
    )


def in_new_process(*arguments, status=0, **options):
    process = spawn(*arguments, **options)
    out, err = process.communicate(timeout=300)
    assert process.returncode == status, err
    assert "Traceback" not in err
    return out, err


def until(condition):
    """Wait for another thread or process. The limit only keeps a failure from hanging."""
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
