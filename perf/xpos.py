"""What xPos costs: one decoder with and without it, in turns.

python -m perf.xpos BUNDLE
"""

import json
import sys
from contextlib import closing
from pathlib import Path
from statistics import median

from edge_heron.runtime.decoder import Decoder, Row
from edge_heron.runtime.devices import Hardware
from edge_heron.runtime.stopwatch import Stopwatch
from edge_heron_models.bundle import open_bundle
from edge_heron_models.manifest import DECODER_FILE

ROUNDS, PREFIX, STEPS = 5, 128, 10


def main(folder: Path) -> None:
    xpos, path = open_bundle(folder).manifest.model.xpos, folder / DECODER_FILE
    with (
        closing(Decoder(path, xpos, Hardware())) as scaled,
        closing(Decoder(path, None, Hardware())) as plain,
    ):
        rounds = [(timed(scaled), timed(plain)) for _ in range(ROUNDS)]
    ratios = {
        name: round(median(first[index] / second[index] for first, second in rounds), 3)
        for index, name in enumerate(("prefill_ratio", "decode_ratio"))
    }
    print(json.dumps(ratios | {"backend": scaled.backend, "kernels": scaled.kernels}))


def timed(decoder: Decoder) -> tuple[float, float]:
    reading, stepping = Stopwatch(), Stopwatch()
    list(reading.steps(decoder.prefill([list(range(PREFIX))], STEPS)))
    decoder.fork(0)
    with stepping.running():
        for step in range(STEPS):
            decoder.step([Row(step, PREFIX + step, 0, True)])
    return reading.ms, stepping.ms


if __name__ == "__main__":
    main(Path(sys.argv[1]))
