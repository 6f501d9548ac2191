"""Qwen3-VL-2B's shape, from a new photo to JSON: `serve` beside llama-server at its best flags. For Linux.

    python -m perf.qwen_2b WORK_FOLDER LLAMA_SERVER

The weights are random. They are converted once, which needs 11 GB, unless the folder has a `bundle` already.
See docs/performance.md.
"""

import base64
import io
import itertools
import json
import re
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import median
from typing import Any

import gguf
import numpy as np
import openai
from PIL import Image

from edge_heron import api
from edge_heron.device.hardware import machine_name, usable_cores
from edge_heron.files.schemas import read_schema
from edge_heron.records.decoding import Decoding
from edge_heron_models.manifest import DECODER_FILE, MMPROJ_FILE
from perf.convert_2b import convert_random_weights
from perf.limits import Rates, attention_operations, measure_rates
from perf.llama_server import llama_server
from perf.serving import served

ROUNDS, BUSY_PROCESSES = 3, 2
PHOTO_SIZE, IMAGE_TOKENS = (800, 600), 475
QUESTION = "この値札を読んでください。"
FIELDS = {  # Qwen writes a digit a token, so only the spelling of a mark can change an answer's length
    "item_code": {"type": "string", "pattern": "^[0-9]{8}$"},
    "price": {"type": "integer", "minimum": 100, "maximum": 999},
    "best_before": {"type": "string", "pattern": "^[0-9]{4}-[0-9]{2}-[0-9]{2}$"},
}
MAX_TOKENS = 100
FREE_TOKENS = 19  # the digits
SCHEMA = {"type": "object", "properties": FIELDS, "required": list(FIELDS), "additionalProperties": False}
_photo_seeds = itertools.count()


@dataclass(frozen=True)
class Timed:
    whole_s: float
    prompt_tokens: int
    answer_tokens: int
    split_s: dict[str, float]
    """As far as the server tells."""


def new_photo() -> bytes:
    colours = np.random.default_rng(next(_photo_seeds)).integers(0, 256, (30, 40, 3), np.uint8)
    file = io.BytesIO()
    Image.fromarray(colours).resize(PHOTO_SIZE, Image.Resampling.BICUBIC).save(file, "JPEG", quality=90)
    return file.getvalue()


def ask(client: openai.OpenAI, question: str, max_tokens: int) -> Timed:
    url = "data:image/jpeg;base64," + base64.b64encode(new_photo()).decode()
    content = [{"type": "image_url", "image_url": {"url": url}}, {"type": "text", "text": question}]
    body: dict[str, Any] = {
        "model": "any",
        "messages": [{"role": "user", "content": content}],
        "response_format": {"type": "json_schema", "json_schema": {"name": "tag", "schema": SCHEMA}},
        "temperature": 0,
        "max_tokens": max_tokens,
    }
    start = time.perf_counter()
    reply = client.chat.completions.create(**body)
    whole = time.perf_counter() - start
    split = {}
    if timings := getattr(reply, "timings", None):
        split["encoder_and_prefill_s"] = timings["prompt_ms"] / 1000
        split["decoding_s"] = timings["predicted_ms"] / 1000
    return Timed(whole, reply.usage.prompt_tokens, reply.usage.completion_tokens, split)


def own_split(bundle: Path) -> dict[str, float]:
    """`serve` does not tell, so the same model answers once more through the Python API."""
    with api.load(bundle, schema=SCHEMA, max_new_tokens=MAX_TOKENS) as model:
        timing = model.ask(Image.open(io.BytesIO(new_photo())), QUESTION).timing
    parts_ms = {"encoder_s": timing.encode_ms, "prefill_s": timing.prefill_ms, "decoding_s": timing.decode_ms}
    return {name: round(ms / 1000, 2) for name, ms in parts_ms.items() if ms is not None}


def ask_peer(client: openai.OpenAI, ours: Timed) -> Timed:
    """It gets the field list that `serve` adds to a question, and writes as many tokens as `serve` did.

    Left to end its JSON, it would write more, since random weights spell the names in any way.
    """
    timed = ask(client, Decoding(schema=read_schema(SCHEMA)).asked(QUESTION), ours.answer_tokens)
    if timed.prompt_tokens != ours.prompt_tokens:
        raise SystemExit(f"llama-server read {timed.prompt_tokens} tokens, and serve {ours.prompt_tokens}")
    return timed


def widened(mmproj: Path, target: Path) -> Path:
    """The same encoder in f16, which llama.cpp may run faster."""
    reader = gguf.GGUFReader(mmproj)
    writer = gguf.GGUFWriter(target, "clip")
    for key, field in reader.fields.items():
        if not key.startswith(("GGUF.", "general.architecture")):
            writer.add_key_value(key, field.contents(), *field.types[:2])
    for tensor in reader.tensors:
        data = tensor.data
        if tensor.tensor_type == gguf.GGMLQuantizationType.Q8_0:
            data = gguf.dequantize(data, tensor.tensor_type).astype(np.float16)
        writer.add_tensor(tensor.name, data)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return target


@contextmanager
def peer(program: Path, bundle: Path, flags: Sequence[object]) -> Iterator[tuple[openai.OpenAI, int]]:
    sizes = ("--parallel", 1, "--ctx-size", 1024, "--cache-ram", 0)
    with llama_server(program, "--model", bundle / DECODER_FILE, *sizes, *flags) as (url, pid):
        yield openai.OpenAI(base_url=f"{url}/v1", api_key="unused", max_retries=0), pid


@contextmanager
def busy_processes() -> Iterator[None]:
    with ExitStack() as stack:
        for _ in range(BUSY_PROCESSES):
            process = stack.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"]))
            stack.callback(process.kill)
        yield


def peak_gb(pid: int) -> float:
    found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    assert found is not None
    return round(int(found[1]) * 1024 / 1e9, 2)


def medians(times: Sequence[Timed]) -> dict[str, float]:
    rows = [asdict(each) | each.split_s for each in times]
    return {name: round(median(row[name] for row in rows), 2) for name in rows[0] if name != "split_s"}


def limits(bundle: Path, rates: Rates, prompt_tokens: float, answer_tokens: float) -> dict[str, float]:
    """Linear layers in 8 bits, attention in float32, and a reading of the decoder's weights for each step."""
    encoder = [t for t in gguf.GGUFReader(bundle / MMPROJ_FILE).tensors if t.name.endswith(".weight")]
    decoder = gguf.GGUFReader(bundle / DECODER_FILE).tensors
    patches = 4 * IMAGE_TOKENS
    for_patches = sum(t.n_elements for t in encoder if t.name.startswith(("v.blk.", "v.patch_embd")))
    for_tokens = sum(t.n_elements for t in encoder if t.name.startswith(("mm.", "v.deepstack.")))
    encoding = rates.seconds(
        int8=2 * (patches * for_patches + IMAGE_TOKENS * for_tokens),
        float32=attention_operations(patches, patches, width=1024, layers=24),
    )
    prefill = rates.seconds(
        int8=2 * prompt_tokens * sum(t.n_elements for t in decoder if t.name.startswith("blk.")),
        float32=attention_operations(prompt_tokens, prompt_tokens / 2, width=2048, layers=28),
    )
    step = rates.seconds(bytes_read=sum(t.n_bytes for t in decoder))  # the embeddings are also the head
    parts = {
        "encoder_s": encoding,
        "prefill_s": prefill,
        "decoding_s": (answer_tokens - 1) * step,
        "whole_s": encoding + prefill + (answer_tokens - 1) * step,
        "whole_if_forced_tokens_were_free_s": encoding + prefill + FREE_TOKENS * step,
    }
    return {name: round(float(seconds), 2) for name, seconds in parts.items()}


def main(work: Path, program: Path) -> None:
    bundle = work / "bundle"
    if not bundle.exists():
        convert_random_weights(work)
    encoders = (bundle / MMPROJ_FILE, widened(bundle / MMPROJ_FILE, work / "mmproj-f16.gguf"))
    choices = [("--mmproj", path, "--flash-attn", flash) for path in encoders for flash in ("on", "off")]
    with served(["serve", "--model", str(bundle)]) as (client, process):
        first = ask(client, QUESTION, MAX_TOKENS)
        tried = {}
        for flags in choices:
            with peer(program, bundle, flags) as (rival, _):
                tried[flags] = ask_peer(rival, first).whole_s
        best = min(tried, key=tried.__getitem__)
        ours = []
        theirs = []
        rates = []
        with peer(program, bundle, best) as (rival, pid):
            ask_peer(rival, first)
            for _ in range(ROUNDS):
                ours.append(ask(client, QUESTION, MAX_TOKENS))
                theirs.append(ask_peer(rival, ours[-1]))
                rates.append(measure_rates())
            peer_peak = peak_gb(pid)
        with busy_processes():
            shared = medians([ask(client, QUESTION, MAX_TOKENS) for _ in range(ROUNDS)])
        alone = medians(ours) | {"peak_gb": peak_gb(process.pid)}
    usual_rates = Rates(*map(median, zip(*(asdict(each).values() for each in rates), strict=True)))
    limit = limits(bundle, usual_rates, alone["prompt_tokens"], alone["answer_tokens"])
    figures = {
        "speedup_vs_best_peer": round(medians(theirs)["whole_s"] / alone["whole_s"], 2),
        "time_vs_limit": round(alone["whole_s"] / limit["whole_s"], 2),
        "busy_vs_alone": round(shared["whole_s"] / alone["whole_s"], 2),
        "edge-heron": alone | own_split(bundle),
        "edge-heron beside busy processes": shared,
        "llama-server": medians(theirs) | {"peak_gb": peer_peak, "flags": _named(best)},
        "llama-server's first answer by flags": {_named(flags): round(s, 2) for flags, s in tried.items()},
        "limit": limit,
        "rates": asdict(usual_rates),
        "machine": machine_name(),
        "threads": usable_cores(),
        "weights": "random",
    }
    print(json.dumps(figures, indent=2))


def _named(flags: Sequence[object]) -> str:
    return " ".join(each.name if isinstance(each, Path) else str(each) for each in flags)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
