"""The request bodies: all that leaves the device for a judge."""

from typing import Any

from edge_heron.records.judges import Judge
from edge_heron.records.prompts import settling_messages, subject_sections, verdict_messages
from edge_heron.records.questions import Question
from edge_heron.text.reasoning import split_reasoning

_REFERENCE_TASK = (
    "The context describes a picture. Answer the question as someone who is looking at that picture would, "
    "in the language of the question, without mentioning the context."
)


def verdict_request(judge: Judge, question: Question, answer: str) -> dict[str, Any]:
    reply = split_reasoning(answer).reply  # an imported answer, or an old one, may still hold its reasoning
    messages = (settling_messages if judge.settles else verdict_messages)(question, reply)
    body = {"model": judge.name, "messages": messages, **judge.marking().parameters}
    if not judge.settles and question.rubric.temperature is not None and body.get("temperature") == 0:
        body["temperature"] = question.rubric.temperature
    return body


def reference_request(judge: Judge, question: Question) -> dict[str, Any]:
    messages = [
        {"role": "system", "content": _REFERENCE_TASK},
        {"role": "user", "content": "\n\n".join(subject_sections(question))},
    ]
    return {"model": judge.name, "messages": messages, **judge.parameters}
