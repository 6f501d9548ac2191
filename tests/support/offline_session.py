"""What a user does on a device with no network: python -m tests.support.offline_session CHECKPOINT BENCH

It imports nothing of edge-heron, so that it cannot switch telemetry off on the product's behalf.
"""

import subprocess
import sys

from perf.terminal import Terminal

APPLICATION = """
from edge_heron import api
import onnxruntime  # as an application with models of its own would
api.ask("bundle", "{bench}/images/0.png", "What?", max_new_tokens=2)
"""


def main(checkpoint, bench):
    short = ("--max-new-tokens", "2")
    for command in (
        ("doctor",),
        ("convert", checkpoint, "--out", "bundle"),
        ("run", "--model", "bundle", "--bench", bench, "--limit", "3", *short),
        ("ask", "--model", "bundle", f"{bench}/images/0.png", "What?", *short),
        ("sweep", checkpoint, "--bench", bench, "--quant", "q8_0", "--limit", "3", *short),
        ("sync", "--dry-run", "--rules", f"{bench}/elsewhere.json"),
        ("report",),
        ("report", "--html", "page.html"),
    ):
        subprocess.run([sys.executable, "-m", "edge_heron", *command], check=True)
    subprocess.run([sys.executable, "-c", APPLICATION.format(bench=bench)], check=True)
    with Terminal("--model", "bundle", "--bench", bench, *short, sync=True) as terminal:
        terminal.seconds_until("offline")
        terminal.seconds_until("Finished", "\r")


if __name__ == "__main__":
    main(*sys.argv[1:])
