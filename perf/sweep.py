"""A tiled sweep of SmolVLM-256M at three quantizations, converting included.

python -m perf.sweep QUESTIONS
"""

import json
import os
import sys
import tempfile
from dataclasses import asdict

from edge_heron_models.catalogue import DEMO_MODEL
from perf import inputs
from perf.measure import measure


def main(questions: str) -> None:
    limits = ("--quant", "q8_0,q5_k_m,q4_k_m", "--limit", questions, "--max-new-tokens", 32)
    with tempfile.TemporaryDirectory() as home:
        os.environ["EDGE_HERON_HOME"] = home
        cost = measure("sweep", DEMO_MODEL, "--bench", inputs.heron_bench(), *limits, "--yes")
    print(json.dumps(asdict(cost)))


if __name__ == "__main__":
    main(*sys.argv[1:])
