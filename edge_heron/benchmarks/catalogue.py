"""Benchmarks that can be downloaded by name."""

from dataclasses import dataclass


@dataclass(frozen=True)
class PublishedBenchmark:
    repository: str
    """On GitHub."""
    commit: str
    files: dict[str, str]
    """The SHA-256 of each text file, by its path in the repository."""
    image_dataset: str
    """On the Hugging Face hub, with the images under images/."""
    credit: str


_HERON = "playground/data/japanese-heron-bench/"

CATALOGUE = {
    "heron-bench": PublishedBenchmark(
        repository="turingmotors/heron",
        commit="883cd7c6e99d6d22343d6d62bb35520daf8ac92a",
        files={
            _HERON + "questions_ja.jsonl": "db0cafb86fafc0b67fc1100a7a58d651c53fc0d4c30f30c1be1581ee30d9287e",
            _HERON + "answers_gpt4.jsonl": "8a775a8b7526497880ed8e64e9970350e44af22fc5611ad5f6bcebd04b7dcdf6",
            # Heron-Bench has no rubric file of its own; its script uses this one.
            "playground/data/llava-bench-ja/rule.json": (
                "7e69345798d3ca406a50c1364828b1988c2ef37ad559e46e88aec47c0db565f0"
            ),
        },
        image_dataset="turing-motors/Japanese-Heron-Bench",
        credit="Heron-Bench is by Turing Inc. (Apache-2.0); each image has its own terms, listed on the hub",
    ),
}
DEFAULT_BENCHMARK = "heron-bench"
