"""`match`, where the reference is a date or a time of day."""

from edge_heron.records.scores import Score
from edge_heron.scoring.rules.outcomes import right, unclear, wrong
from edge_heron.scoring.rules.stance import denied
from edge_heron.text.moments import Moment, in_western_years, moments
from edge_heron.text.numbers import with_digits


def score(question: str, answer: str, wanted: Moment) -> Score:
    question, answer = (in_western_years(with_digits(text)) for text in (question, answer))
    found = [m for m in moments(answer) if m.kind == wanted.kind and not denied(answer, m.start, m.end)]
    asked = {m.value for m in moments(question)}
    found = [m for m in found if m.value not in asked] or found
    if not found:
        return wrong(f"The answer gives no {wanted.kind}.")
    written = {m.value: answer[m.start : m.end] for m in found}
    if len(written) > 1:
        return unclear(f"The answer gives several {wanted.kind}s.", ", ".join(written.values()))
    given = found[0]
    # A year that is asked for must be given, but a clock's face does not say which half of the day it is.
    excused = wanted.detail is None or (given.detail is None and wanted.kind == "time")
    if given.value == wanted.value and (excused or given.detail == wanted.detail):
        return right(f"The answer gives the reference's {wanted.kind}.", written[given.value])
    return wrong(f"The answer gives another {wanted.kind}.", written[given.value])
