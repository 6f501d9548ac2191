"""All that leaves the device for a judge.

The section labels and the two fixed lines are Heron-Bench's protocol (Inoue et al., 2024; turingmotors/heron,
Apache-2.0). Scores are comparable with others' only while they stay the same to the byte.
"""

from edge_heron.benchmarks.benchmark import Question
from edge_heron_models.hashing import content_key

SYSTEM_LINE = "You are a helpful and precise assistant for checking the quality of the answer."
CLOSING_LINE = (
    "If it is not relevant to the context, does not answer directly, or says the wrong thing, "
    "give it a low score."
)


def judge_messages(question: Question, answer: str) -> list[dict[str, str]]:
    role = question.rubric.role
    sections = [f"[Context]\n{question.context}", f"[Question]\n{question.text}"]
    for number, text in enumerate((question.reference, answer), 1):
        sections += [f"[{role} {number}]\n{text}", f"[End of {role} {number}]"]
    sections += [f"[System]\n{question.rubric.prompt}", CLOSING_LINE]
    return [
        {"role": "system", "content": SYSTEM_LINE},
        {"role": "user", "content": "".join(section + "\n\n" for section in sections)},
    ]


def prompt_key(question: Question, answer: str) -> str:
    return content_key(judge_messages(question, answer))
