"""What xPos and the two norms cost: one decoder with and without them, in turns.

EDGE_HERON_KERNELS=0 python -m perf.xpos BUNDLE
"""

import json
import sys
from contextlib import closing
from pathlib import Path
from statistics import median

from edge_heron.device.hardware import Hardware
from edge_heron.runtime.llama.decoder import Decoder, TokenInput
from edge_heron.runtime.stopwatch import Stopwatch
from edge_heron.runtime.weights import Weights
from edge_heron_models.bundle import open_bundle
from edge_heron_models.manifest import DECODER_FILE

ROUNDS, PREFIX, STEPS = 10, 32, 6


def main(folder: Path) -> None:
    xpos, path = Weights.of_bundle(open_bundle(folder)).xpos, folder / DECODER_FILE
    with (
        closing(Decoder(path, xpos, Hardware())) as scaled,
        closing(Decoder(path, None, Hardware())) as plain,
    ):
        rounds = []
        for number in range(ROUNDS):  # each goes first half the time
            times = {decoder: timed(decoder) for decoder in (scaled, plain)[:: -1 if number % 2 else 1]}
            rounds.append((times[scaled], times[plain]))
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
            decoder.read([TokenInput(step, PREFIX + step, 0, True)])
    return reading.ms, stepping.ms


if __name__ == "__main__":
    main(Path(sys.argv[1]))
