"""`serve` as its clients find it.

python -m perf.serving soak BUNDLE BENCH    1,000 requests from 8 clients; some leave early or are malformed
python -m perf.serving latency SWEEP_JSON BENCH    each candidate's latency, beside the sweep's own figure
python -m perf.serving memory MODEL [WORD...]    what the costliest requests add, and what stays (Linux);
    with words, only the requests whose names hold one
"""

import base64
import json
import random
import re
import shlex
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from statistics import median
from typing import Any

import httpx2
import openai
import psutil

from edge_heron.benchmarks.benchmark import Benchmark
from edge_heron.benchmarks.load import load_benchmark
from edge_heron.jobs.sweep.latency import sample_questions
from edge_heron.records.questions import Question
from perf import costly_requests

REQUESTS, CLIENTS = 1000, 8
QUEUE_PLACES = 17


@contextmanager
def served(arguments: Sequence[str]) -> Iterator[tuple[openai.OpenAI, psutil.Process]]:
    command = [sys.executable, "-m", "edge_heron", *arguments, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        assert server.stderr is not None
        try:
            url = next(
                found[1] for line in server.stderr if (found := re.search(r"Serving .* at (\S+)", line))
            )
            yield openai.OpenAI(base_url=url, api_key="unused", max_retries=0), psutil.Process(server.pid)
        finally:
            server.terminate()
            sys.stderr.write(server.stderr.read())


def request(benchmark: Benchmark, question: Question) -> dict[str, Any]:
    url = "data:image/png;base64," + base64.b64encode(benchmark.read_image(question.image)).decode()
    content = [{"type": "text", "text": question.text}, {"type": "image_url", "image_url": {"url": url}}]
    return {"model": "any", "messages": [{"role": "user", "content": content}]}


def soak(bundle: str, bench: str) -> dict[str, Any]:
    """The benchmark's references must be the model's own answers, as the miniature's are."""
    benchmark, memory = load_benchmark(bench), list[int]()

    def one(number: int) -> str:
        dice = random.Random(number)
        question, kind = dice.choice(benchmark.questions), dice.random()
        body, create = request(benchmark, question), client.chat.completions.create
        if number % 100 == 99:
            memory.append(process.memory_info().rss // 10**6)
        if kind < 0.1:
            cut = json.dumps(body)[: dice.randrange(2000)]
            headers = {"Content-Type": "application/json"}
            reply = httpx2.post(f"{client.base_url}chat/completions", content=cut, headers=headers)
            return "malformed, refused" if reply.status_code == 400 else "WRONG STATUS"
        if kind < 0.25:
            with (
                suppress(openai.APITimeoutError),
                create(**body, stream=True, timeout=dice.uniform(0.05, 2)) as stream,
            ):
                next(iter(stream))
            return "left early"
        if kind < 0.6:
            text = "".join(
                c.delta.content or "" for part in create(**body, stream=True) for c in part.choices
            )
        else:
            text = create(**body).choices[0].message.content
        return "right" if text == question.reference else "WRONG ANSWER"

    with served(["serve", "--model", bundle]) as (client, process), ThreadPoolExecutor(CLIENTS) as clients:
        return {"requests": Counter(clients.map(one, range(REQUESTS))), "rss_mb_each_100": memory}


def latency(sweep_json: str, bench: str) -> dict[str, Any]:
    benchmark, figures = load_benchmark(bench), {}
    for candidate in json.loads(Path(sweep_json).read_bytes())["candidates"]:
        times = []
        with served(shlex.split(candidate["serve"])[1:]) as (client, _):
            for question in sample_questions(benchmark.questions):
                start = time.perf_counter()
                client.chat.completions.create(**request(benchmark, question))
                times.append(time.perf_counter() - start)
        ratio = candidate["latency_s"] / median(times)
        figures[candidate["run"]] = {
            "client_s": round(median(times), 2),
            "sweep_over_client": round(ratio, 2),
        }
    return figures


def memory(model: str, *words: str) -> dict[str, Any]:
    """Each request goes to a new server. The peak is the kernel's high-water mark, reset just before."""
    cases = {name: (make, 1) for name, make in costly_requests.REQUESTS.items()}
    cases["a full queue of the largest bodies"] = (costly_requests.largest_body, QUEUE_PLACES)
    figures = {}
    for name, (make, count) in cases.items():
        if not words or any(word in name for word in words):
            figures[name] = _memory_for(model, [make()] * count)
            print(name, figures[name], file=sys.stderr)
    most = {key: max(each[key] for each in figures.values()) for key in ("added_mb", "kept_mb")}
    return {"requests": figures, "most": most}


def _memory_for(model: str, bodies: list[bytes]) -> dict[str, Any]:
    def post(body: bytes) -> httpx2.Response:
        headers = {"Content-Type": "application/json"}
        return httpx2.post(f"{client.base_url}chat/completions", content=body, headers=headers, timeout=None)

    def status_mb(field: str) -> int:
        kilobytes = Path(f"/proc/{process.pid}/status").read_text().partition(f"{field}:")[2].split()[0]
        return round(int(kilobytes) * 1024 / 10**6)

    with served(["serve", "--model", model, "--threads", "1"]) as (client, process):
        post(b"{}")  # requests take turns, so when this is refused, all before it has been tidied up
        Path(f"/proc/{process.pid}/clear_refs").write_text("5")
        before = status_mb("VmRSS")
        with ThreadPoolExecutor(len(bodies)) as clients:
            replies = list(clients.map(post, bodies))
        post(b"{}")
        return {
            "added_mb": status_mb("VmHWM") - before,
            "kept_mb": status_mb("VmRSS") - before,
            "outcome": sorted(
                {r.json()["error"]["message"][:70] if r.is_error else "answered" for r in replies}
            ),
        }


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["soak", bundle, bench]:
            found = soak(bundle, bench)
        case ["latency", sweep_json, bench]:
            found = latency(sweep_json, bench)
        case ["memory", model, *words]:
            found = memory(model, *words)
        case _:
            raise SystemExit(__doc__)
    print(json.dumps(found, indent=2))
