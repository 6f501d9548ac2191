"""The peers of perf.smolvlm, each used as well as we know how.

python -m perf.smolvlm_peers transformers QUESTIONS DTYPE
python -m perf.smolvlm_peers llama-server QUESTIONS LLAMA_SERVER MODEL.gguf MMPROJ.gguf on|off
"""

import base64
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx2

from edge_heron.benchmarks.load import load_benchmark
from edge_heron.records.questions import by_image
from edge_heron_models.catalogue import CATALOGUE, DEMO_MODEL
from perf import inputs
from perf.llama_server import llama_server

MAX_NEW_TOKENS = 64
Work = dict[Path, list[str]]


def with_transformers(work: Work, dtype: str) -> None:
    """An image is encoded and read once, and its questions decode as one batch on a copy of that cache."""
    import torch
    from PIL import Image
    from transformers import AutoModelForImageTextToText

    from edge_heron.events import ignore
    from edge_heron_convert.as_published import published_processor
    from edge_heron_convert.source import open_source

    name = next(entry.repository for entry in CATALOGUE if entry.name == DEMO_MODEL)
    processor = published_processor(open_source(name, ignore), "idefics3")
    model = AutoModelForImageTextToText.from_pretrained(name, dtype=dtype, local_files_only=True)
    tokenizer = processor.tokenizer
    for path, texts in work.items():
        turn = [{"role": "user", "content": [{"type": "image"}, {"type": "text", "text": "QUESTION"}]}]
        head, tail = processor.apply_chat_template(turn, add_generation_prompt=True).split("QUESTION")
        given = processor(text=head, images=[Image.open(path)], return_tensors="pt").to(model.dtype)
        asked = tokenizer(
            [text + tail for text in texts], padding=True, padding_side="left", return_tensors="pt"
        )
        with torch.inference_mode():
            cache = model.model(**given, use_cache=True).past_key_values
            cache.batch_repeat_interleave(len(texts))
            joined = {key: torch.cat([given[key].expand(len(texts), -1), asked[key]], 1) for key in asked}
            tokens = model.generate(
                **joined, past_key_values=cache, do_sample=False, max_new_tokens=MAX_NEW_TOKENS
            )
        print(tokenizer.batch_decode(tokens[:, joined["input_ids"].shape[1] :], skip_special_tokens=True))


def with_llama_server(work: Work, program: str, model: str, mmproj: str, flash: str) -> None:
    """A slot for each image: its prompt cache reads the image once, and the slots decode together."""
    slots = len(work)
    options = ["--model", model, "--mmproj", mmproj, "--parallel", slots, "--ctx-size", 2048 * slots]

    def ask(slot: int, path: Path) -> None:
        image = {"url": "data:image/jpeg;base64," + base64.b64encode(path.read_bytes()).decode()}
        for text in work[path]:
            content = [{"type": "image_url", "image_url": image}, {"type": "text", "text": text}]
            settings = {"temperature": 0, "max_tokens": MAX_NEW_TOKENS, "id_slot": slot, "cache_prompt": True}
            body = {"messages": [{"role": "user", "content": content}], **settings}
            print(httpx2.post(f"{url}/v1/chat/completions", json=body, timeout=None).json()["usage"])

    with (
        llama_server(program, *options, "--flash-attn", flash) as (url, _),
        ThreadPoolExecutor(slots) as clients,
    ):
        list(clients.map(ask, range(slots), work))


if __name__ == "__main__":
    benchmark = load_benchmark(inputs.heron_bench())
    groups = by_image(benchmark.questions[: int(sys.argv[2])])
    chosen = {benchmark.image_path(image): [q.text for q in each] for image, each in groups.items()}
    if sys.argv[1] == "transformers":
        with_transformers(chosen, sys.argv[3])
    else:
        with_llama_server(chosen, *sys.argv[3:])
