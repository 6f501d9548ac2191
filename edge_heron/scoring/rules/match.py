"""`match`: a short answer is right or wrong, as a fair person would mark it."""

import re
from collections.abc import Iterator

from edge_heron.records.questions import Question
from edge_heron.records.scores import Score
from edge_heron.scoring.rules import match_moment, match_number, match_words, match_yes_no
from edge_heron.scoring.rules.numbers import with_digits
from edge_heron.scoring.rules.outcomes import right, wrong
from edge_heron.scoring.rules.plain import as_hiragana, plain, without_echo


def _bare(text: str) -> str:
    return plain(text).lower().strip(' \n。.!「」『』"')


def _readings(question: str, answer: str, references: list[str]) -> Iterator[Score]:
    phrases = []
    for reference in references:
        if (yes := match_yes_no.REFERENCES.get(as_hiragana(reference))) is not None:
            yield match_yes_no.score(question, answer, yes)
        elif moment := match_moment.as_moment(with_digits(reference)):
            yield match_moment.score(with_digits(question), with_digits(answer), moment)
        elif amount := match_number.as_amount(reference):
            yield match_number.score(question, answer, amount)
        else:
            phrases.append(with_digits(reference))
    if phrases:
        has_number = any(re.search(r"\d", phrase) for phrase in phrases)
        yield match_words.score(question, with_digits(answer) if has_number else answer, phrases)


def score(question: Question, answer: str) -> Score:
    references = [bare for one in question.reference.split("|") if (bare := _bare(one) or one.strip())]
    asked, said = plain(question.text).lower(), plain(answer).lower()
    if (whole := _bare(answer) or answer.strip()) in references:
        return right("The answer is the reference.", whole)
    if not said:
        return wrong("The answer is empty.")
    if not (said := without_echo(said, asked)):
        return wrong("The answer only repeats the question.")
    readings = _readings(asked, said, references)
    return max(readings, key=lambda s: (s.points, s.unclear), default=wrong("The question has no reference."))
