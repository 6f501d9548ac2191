"""Size and drift of one source at each precision, as a Markdown table.

python -m perf.drift SOURCE BENCH QUESTIONS MAX_NEW_TOKENS [QUANT...]
"""

import sys
import tempfile
from pathlib import Path

from edge_heron import api
from edge_heron.benchmarks.load import load_benchmark
from edge_heron.runtime.weights import Weights
from edge_heron_convert.verify import VerifyOptions, verify
from edge_heron_models.bundle import open_bundle
from edge_heron_models.manifest import DECODER_FILE, ENCODER_FILE
from edge_heron_models.precisions import QUANTIZATIONS


def main(source: str, bench: str, questions: int, max_new_tokens: int, quants: list[str]) -> None:
    print(
        "| Decoder | Encoder | Decoder MB | Encoder MB | Mean KL | Top-1 | Identical answers | Mean cosine |"
    )
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    options = VerifyOptions(questions, max_new_tokens, tiling=False)
    encoders = [] if quants else [("f16", "fp16"), ("f16", "int8")]
    for quant, vision in [*((name, "fp32") for name in quants or QUANTIZATIONS), *encoders]:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch, "bundle")
            files = api.convert(source, folder, quant=quant, vision=vision, check=False).files
            result = verify(Weights.of_bundle(open_bundle(folder)), source, load_benchmark(bench), options)
        sizes = " | ".join(f"{files[name].bytes / 1e6:.1f}" for name in (DECODER_FILE, ENCODER_FILE))
        print(
            f"| {quant} | {vision} | {sizes} | {result.mean_kl:.1e} | {result.top1_agreement:.1%} "
            f"| {result.identical_answers}/{result.questions} | {result.image_embeddings.mean_cosine:.5f} |",
            flush=True,
        )


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]), int(sys.argv[4]), sys.argv[5:])
