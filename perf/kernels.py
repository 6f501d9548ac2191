"""Each variant of the CPU kernels beside llama.cpp's own, on one GGUF decoder, as a Markdown table.

python -m perf.kernels BUNDLE [TOKENS [VARIANT...]]
"""

import os
import sys
from contextlib import closing
from pathlib import Path

from edge_heron.device.hardware import Hardware
from edge_heron.engines.installed import manifest_in
from edge_heron.runtime.llama import kernels
from edge_heron.runtime.llama.decoder import Decoder, TokenInput
from edge_heron.runtime.stopwatch import Stopwatch
from edge_heron.runtime.weights import Weights
from edge_heron_models.manifest import DECODER_FILE

BATCHES, STEPS = (1, 2, 4, 8), 5


def timed(decoder: Decoder, tokens: int) -> str:
    list(decoder.prefill([[5]], tokens + 256))  # so that the weights are in memory
    reading, steps, position = Stopwatch(), [], tokens
    list(reading.steps(decoder.prefill([[n % 256 for n in range(tokens)]], 256)))
    for sequence in range(max(BATCHES)):
        decoder.fork(sequence)
    for batch in reversed(BATCHES):
        watches = [Stopwatch() for _ in range(STEPS)]
        for watch in watches:
            with watch.running():
                decoder.read([TokenInput(7, position, sequence, True) for sequence in range(batch)])
            position += 1
        steps.append(sorted(watch.ms for watch in watches)[STEPS // 2])
    listed = " / ".join(f"{ms:.0f}" for ms in reversed(steps))
    return f"| {decoder.kernels} | {reading.ms / 1000:.2f} s | {listed} ms |"


def main(folder: str, tokens: str = "577", *variants: str) -> None:
    print(
        f"| Kernels | {tokens} tokens | A step of {' / '.join(map(str, BATCHES))} sequences |\n|---|--:|---|"
    )
    for variant in variants or (*kernels.VARIANTS, "0"):
        os.environ["EDGE_HERON_KERNELS"] = variant
        xpos = Weights.of_unfinished_bundle(Path(folder, DECODER_FILE), manifest_in(Path(folder)).model).xpos
        with closing(Decoder(Path(folder, DECODER_FILE), xpos, Hardware("cpu"), few_logits=True)) as decoder:
            print(timed(decoder, int(tokens)), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
