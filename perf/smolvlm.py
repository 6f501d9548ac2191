"""SmolVLM-256M on the first Heron-Bench image, tiled: `run` beside transformers and llama.cpp's mtmd.

    python -m perf.smolvlm MODEL.gguf MMPROJ.gguf

The two files come from llama.cpp's own converter; see docs/models.md. Loading is counted.
"""

import base64
import json
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path
from typing import Any

from edge_heron.benchmarks.load import load_benchmark
from edge_heron_models.catalogue import CATALOGUE, DEMO_MODEL
from perf import inputs
from perf.measure import measure, measure_module
from perf.workload import first_questions

MAX_NEW_TOKENS = 64


def main(model: str, mmproj: str) -> None:
    bench = inputs.heron_bench()
    limits = ("--limit", len(first_questions(bench, 1)), "--max-new-tokens", MAX_NEW_TOKENS)
    with tempfile.TemporaryDirectory() as scratch:
        bundle = Path(scratch, "bundle")
        measure("convert", DEMO_MODEL, "--out", bundle, "--no-check", "--yes")
        costs = {
            "run": measure("run", "--model", bundle, "--bench", bench, *limits, "--db", Path(scratch, "db"))
        }
    costs["transformers"] = measure_module("perf.smolvlm", "transformers")
    costs["mtmd"] = measure_module("perf.smolvlm", "mtmd", model, mmproj)
    speedup = min(costs["transformers"].seconds, costs["mtmd"].seconds) / costs["run"].seconds
    cases = {name: asdict(cost) for name, cost in costs.items()}
    print(json.dumps({"speedup_vs_faster_peer": round(speedup, 2), "cases": cases}, indent=2))


def questions() -> list[tuple[Path, str]]:
    benchmark = load_benchmark(inputs.heron_bench())
    return [(benchmark.image_path(q.image), q.text) for q in first_questions(inputs.heron_bench(), 1)]


def with_transformers() -> None:
    from PIL import Image
    from transformers import AutoModelForImageTextToText, AutoProcessor

    name = next(entry.repository for entry in CATALOGUE if entry.name == DEMO_MODEL)
    processor, model = AutoProcessor.from_pretrained(name), AutoModelForImageTextToText.from_pretrained(name)
    for path, text in questions():
        messages = [{"role": "user", "content": [{"type": "image"}, {"type": "text", "text": text}]}]
        prompt = processor.apply_chat_template(messages, add_generation_prompt=True)
        given = processor(text=prompt, images=[Image.open(path)], return_tensors="pt")
        tokens = model.generate(**given, do_sample=False, max_new_tokens=MAX_NEW_TOKENS)
        print(given.input_ids.shape[1], "tokens in,", tokens.shape[1], "in all")


def with_mtmd(model: str, mmproj: str) -> None:
    from llama_cpp import Llama
    from llama_cpp.llama_chat_format import MTMDChatHandler

    from edge_heron.device.machine import usable_cores

    handler, cores = MTMDChatHandler(mmproj, verbose=False), usable_cores()
    llama = Llama(
        model, chat_handler=handler, n_ctx=2048, n_threads=cores, n_threads_batch=cores, verbose=False
    )
    for path, text in questions():
        url = "data:image/jpeg;base64," + base64.b64encode(path.read_bytes()).decode()
        content = [{"type": "image_url", "image_url": {"url": url}}, {"type": "text", "text": text}]
        messages: Any = [{"role": "user", "content": content}]
        reply: Any = llama.create_chat_completion(messages, temperature=0, max_tokens=MAX_NEW_TOKENS)
        print(reply["usage"])


if __name__ == "__main__":
    if sys.argv[1] == "transformers":
        with_transformers()
    elif sys.argv[1] == "mtmd":
        with_mtmd(*sys.argv[2:])
    else:
        main(*sys.argv[1:])
