"""`cer`: one minus the character error rate, as llm-jp-eval-mm computes it."""

import unicodedata

from edge_heron.records.questions import Question
from edge_heron.records.scores import Score
from edge_heron.scoring.rules.outcomes import part


def _normalized(text: str) -> str:
    lines = unicodedata.normalize("NFKC", text).replace("\\n", "\n").split("\n")
    return "\n".join(" ".join(line.split()) for line in lines).lower()


def score(question: Question, answer: str) -> Score:
    from rapidfuzz.distance import Levenshtein  # most reports never need it

    wanted, given = _normalized(question.reference), _normalized(answer)
    length = max(len(wanted), 1)
    edits = Levenshtein.distance(wanted, given, score_cutoff=length)
    if edits > length:
        return part(0, "The answer needs more edits than the reference has characters.", given)
    return part(
        1 - edits / length, f"The edit distance is {edits}, in a reference of length {len(wanted)}.", given
    )
