"""A tiled sweep of SmolVLM-256M at three quantizations, converting included, beside the first release's.

python -m perf.sweep QUESTIONS
"""

import json
import os
import sys
import tempfile

from edge_heron_models.catalogue import DEMO_MODEL
from perf import inputs
from perf.measure import measure
from perf.release import first_release


def main(questions: str) -> None:
    limits = ("--quant", "q8_0,q5_k_m,q4_k_m", "--limit", questions, "--max-new-tokens", 32)
    seconds = {}
    with first_release() as release:
        for name, tree in (("today", None), ("first_release", release)):
            with tempfile.TemporaryDirectory() as home:
                os.environ["EDGE_HERON_HOME"] = home
                command = ("sweep", DEMO_MODEL, "--bench", inputs.heron_bench(), *limits, "--yes")
                seconds[name] = measure(*command, tree=tree).seconds
    print(json.dumps(seconds | {"ratio": round(seconds["today"] / seconds["first_release"], 2)}))


if __name__ == "__main__":
    main(*sys.argv[1:])
