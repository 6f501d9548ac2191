"""Whether another program's prompt asks one of our questions."""

import re

from edge_heron.records.questions import JUDGE, Question


def holds_question(prompt: str, question: Question) -> bool:
    """Each program words the options, the instruction and the places of images in its own way."""
    if question.scorer == JUDGE:
        return question.text.strip() in prompt
    lines = (
        question.text.rpartition("\nA. ")[0].split("\n")
        if question.options
        else question.text.split("\n")[:1]
    )
    return all(piece.strip() in prompt for piece in re.split(r"<image ?\d*>", lines[-1]))
