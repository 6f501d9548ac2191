"""Large inputs for the measurements, made from Heron-Bench."""

import json
import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from edge_heron.benchmarks.load import load_benchmark
from edge_heron.records.questions import by_image
from perf import inputs
from perf.measure import measure


def write_benchmark(folder: Path, questions: int, images: bool) -> Path:
    """Heron-Bench over and over, with every copy of an image and a context made different."""
    source, rows = load_benchmark(inputs.heron_bench()), list[str]()
    folder.mkdir(parents=True)
    for copy in range(-(-questions // len(source.questions))):
        for image, group in by_image(source.questions).items():
            if images:
                with shutil.copyfile(source.image_path(image), folder / f"{copy}-{image}").open("ab") as file:
                    file.write(bytes(copy))
            for q in group:
                row = {
                    "id": len(rows),
                    "image": f"{copy}-{image}",
                    "question": q.text,
                    "reference": q.reference,
                }
                row |= {
                    "context": f"{q.context} ({copy})",
                    "category": q.category,
                    "subcategory": q.subcategory,
                }
                rows.append(json.dumps(row, ensure_ascii=False))
    (folder / "questions.jsonl").write_text("\n".join(rows[:questions]), encoding="utf-8")
    return folder


def pending_cache(folder: Path, answers: int) -> Path:
    bench = write_benchmark(folder, answers, images=False)
    rows = (
        json.dumps({"question_id": q.id, "text": q.reference[:120]}) for q in load_benchmark(bench).questions
    )
    (folder / "answers").write_text("\n".join(rows))
    measure("import", folder / "answers", "--bench", bench, "--name", "large", "--db", folder / "cache.db")
    return folder / "cache.db"


class _Judge(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        choice = {"finish_reason": "stop", "message": {"content": "8 6\n" + "Its reasons. " * 80}}
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"choices": [choice]}).encode())

    def log_message(self, format: str, *arguments: object) -> None:
        """Quietly."""


@contextmanager
def instant_judge() -> Iterator[str]:
    with ThreadingHTTPServer(("127.0.0.1", 0), _Judge) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/v1"
        server.shutdown()
