"""`match`: a short answer is right or wrong, as a fair person would mark it."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial

from edge_heron.records.questions import Question
from edge_heron.records.scores import Score
from edge_heron.scoring.rules import match_moment, match_number, match_words, match_yes_no
from edge_heron.scoring.rules.outcomes import right, wrong
from edge_heron.text.amounts import as_amount
from edge_heron.text.folding import as_hiragana, plain, without_echo
from edge_heron.text.moments import as_moment
from edge_heron.text.numbers import with_digits

_Reader = Callable[[str, str], Score]
"""Takes the question and the answer, both plain and in lower case."""
_AROUND = ' \n。.!「」『』"'


@lru_cache(maxsize=16384)
def _accepted(references: str) -> tuple[list[str], list[_Reader]]:
    """Each reference, and a reader for each kind of them. Every run of a report has the same ones."""
    texts = [plain(one).lower().strip(_AROUND) or one.strip() for one in references.split("|") if one.strip()]
    readers: list[_Reader] = []
    phrases = []
    for text in texts:
        if (yes := match_yes_no.REFERENCES.get(as_hiragana(text))) is not None:
            readers.append(partial(match_yes_no.score, wanted=yes))
        elif moment := as_moment(text):
            readers.append(partial(match_moment.score, wanted=moment))
        elif amount := as_amount(text):
            readers.append(partial(match_number.score, wanted=amount))
        else:
            phrases.append(with_digits(text))
    return texts, [*readers, partial(match_words.score, phrases=phrases)] if phrases else readers


def score(question: Question, answer: str) -> Score:
    result, written = _score(question, answer), plain(answer)
    if result.extracted and (at := written.lower().find(result.extracted)) >= 0:
        return replace(result, extracted=written[at : at + len(result.extracted)])  # in its own case
    return result


def _score(question: Question, answer: str) -> Score:
    references, readers = _accepted(question.reference)
    said = plain(answer).lower()
    if not references:
        return wrong("The question has no reference.")
    if (whole := said.strip(_AROUND) or answer.strip()) in references:
        return right("The answer is the reference.", whole)
    if not said:
        return wrong("The answer is empty.")
    asked = plain(question.text).lower()
    if not (said := without_echo(said, asked)):
        return wrong("The answer only repeats the question, or asks another.")
    return max((read(asked, said) for read in readers), key=lambda score: (score.points, score.unclear))
