"""All that leaves the device for a judge.

The section labels and the two fixed lines are Heron-Bench's protocol (Inoue et al., 2024; turingmotors/heron,
Apache-2.0). Scores are comparable with others' only while they stay the same to the byte.
"""

from typing import Any

from edge_heron.benchmarks.benchmark import Question
from edge_heron.judge.judges import Judge
from edge_heron_models.hashing import content_key

SYSTEM_LINE = "You are a helpful and precise assistant for checking the quality of the answer."
CLOSING_LINE = (
    "If it is not relevant to the context, does not answer directly, or says the wrong thing, "
    "give it a low score."
)
_REFERENCE_TASK = (
    "The context describes a picture. Answer the question as someone who is looking at that picture would, "
    "in the language of the question, without mentioning the context."
)


def verdict_request(judge: Judge, question: Question, answer: str) -> dict[str, Any]:
    body = {"model": judge.name, "messages": _verdict_messages(question, answer), **judge.parameters}
    if question.rubric.temperature is not None and body.get("temperature") == 0:
        body["temperature"] = question.rubric.temperature
    return body


def reference_request(judge: Judge, question: Question) -> dict[str, Any]:
    messages = [
        {"role": "system", "content": _REFERENCE_TASK},
        {"role": "user", "content": "\n\n".join(_subject(question))},
    ]
    return {"model": judge.name, "messages": messages, **judge.parameters}


def prompt_key(question: Question, answer: str) -> str:
    return content_key(_verdict_messages(question, answer), question.rubric.temperature)


def subject_key(question: Question) -> str:
    """What a model-written reference is filed under, so that editing other questions does not lose it."""
    return content_key(question.context, question.text)


def _subject(question: Question) -> list[str]:
    return [f"[Context]\n{question.context}", f"[Question]\n{question.text}"]


def _verdict_messages(question: Question, answer: str) -> list[dict[str, str]]:
    rubric, sections = question.rubric, _subject(question)
    for number, text in enumerate((question.reference, answer), 1):
        sections += [f"[{rubric.role} {number}]\n{text}", f"[End of {rubric.role} {number}]"]
    sections += [f"[System]\n{rubric.prompt}", *([CLOSING_LINE] if rubric.closing_line else [])]
    return [
        {"role": "system", "content": SYSTEM_LINE},
        {"role": "user", "content": "".join(section + "\n\n" for section in sections)},
    ]
