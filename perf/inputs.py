"""The benchmark and tokenizer that the measurements use: a copy beside the checkout, or a download."""

from pathlib import Path

from edge_heron_models.heron_git import FALLBACK_TOKENIZER_REPOSITORY, TOKENIZER_FILE

_SHARED = Path(__file__).resolve().parents[2] / "shared" / "data"


def heron_bench() -> str:
    folder = _SHARED / "heron-bench"
    return str(folder) if folder.exists() else "heron-bench"


def tokenizer() -> Path:
    from edge_heron.remote.hub import download_file

    path = _SHARED / "nerdstash" / TOKENIZER_FILE
    return path if path.exists() else download_file(FALLBACK_TOKENIZER_REPOSITORY, TOKENIZER_FILE)
