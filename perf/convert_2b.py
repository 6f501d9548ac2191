"""Convert and check random weights of Qwen3-VL-2B's shape.

    python -m perf.convert_2b WORK_FOLDER [PYTHON]

The work folder needs 11 GB. The bundle then answers under PYTHON, which may be that of a plain install.
"""

import json
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

from PIL import Image

from perf.measure import Cost, measure, measure_python


def convert_random_weights(work: Path) -> Cost:
    """Into the folder's `bundle`, with the default settings."""
    checkpoint = work / "qwen3-vl-2b"
    work.mkdir(parents=True, exist_ok=True)
    if not checkpoint.exists():  # apart, since a child's peak memory starts from its parent's
        code = "import sys, pathlib, perf.random_qwen as q; q.write_checkpoint(pathlib.Path(sys.argv[1]))"
        measure_python("-c", code, checkpoint)
    return measure("convert", checkpoint, "--out", work / "bundle", "--force")


def main(work: Path, python: Path = Path(sys.executable)) -> None:
    bundle = work / "bundle"
    photo = work / "photo.png"
    converting = convert_random_weights(work)
    Image.effect_mandelbrot((800, 600), (-2, -1, 1, 1), 50).save(photo)
    ask = ["ask", str(photo), "これは何ですか？", "--model", str(bundle), "--max-new-tokens", "8", "--json"]
    answer = json.loads(subprocess.check_output([str(python), "-I", "-m", "edge_heron", *ask]))
    figures = {
        "convert": asdict(converting),
        "check": json.loads((bundle / "manifest.json").read_text())["check"],
        "bundle_gb": round(sum(path.stat().st_size for path in bundle.iterdir()) / 1e9, 2),
        "answer_tokens": len(answer["token_ids"]),
    }
    print(json.dumps(figures, indent=2))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
