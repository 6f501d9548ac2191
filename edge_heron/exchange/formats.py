"""The formats of answer files: which of their columns hold what."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Format:
    ids: tuple[str, ...]
    answers: tuple[str, ...]
    """Of those that a file has, the first counts."""
    asked: tuple[str, ...] = ("prompt", "input_text", "question")
    """Where it repeats the question."""


PREDICTIONS = ("prediction", "pred", "response", "output", "model_answer", "model_output", "completion")
_IDS = ("question_id", "id")
FORMATS = {
    "heron": Format(_IDS, ("text",)),
    "llava": Format(_IDS, ("answer",)),
    "llm-jp-eval-mm": Format(_IDS, ("text",)),
    "predictions": Format(_IDS, PREDICTIONS),
    "vlmevalkit": Format(("index",), ("prediction",), ("question",)),
    "lmms-eval": Format(("doc_id",), ("filtered_resps", "resps"), ("input",)),
}
