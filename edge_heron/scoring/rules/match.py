"""`match`: a short answer is right if it concludes with the reference, and wrong if with something else."""

import re
from collections.abc import Callable
from functools import lru_cache, partial

from edge_heron.records.questions import Question
from edge_heron.records.scores import Score
from edge_heron.scoring.rules import kinds
from edge_heron.scoring.rules.conclusion import AnswerText
from edge_heron.scoring.rules.outcomes import right, unclear, wrong
from edge_heron.text.amounts import as_amount
from edge_heron.text.folding import YES_OR_NO, first_sentence, plain, without_echo
from edge_heron.text.language import tr
from edge_heron.text.moments import as_moment, in_western_years
from edge_heron.text.numbers import with_digits

_Reader = Callable[[str, str], kinds.Found]
_AROUND = ' \n。.!「」『』"'


@lru_cache(maxsize=16384)
def _accepted(references: str) -> tuple[list[str], list[_Reader]]:
    """Each reference, and a reader for each kind of them. Every run of a report has the same ones."""
    parts = filter(str.strip, references.split("|"))
    texts = [plain(part).lower().strip(_AROUND) or part.strip() for part in parts]
    readers: list[_Reader] = []
    phrases = []
    for text in texts:
        if text in YES_OR_NO:
            readers.append(partial(kinds.yes_or_no, wanted=text))
        if moment := as_moment(text):
            readers.append(partial(kinds.moment, wanted=moment))
        elif not re.match(r"0\d", text) and (amount := as_amount(in_western_years(text))):
            readers.append(partial(kinds.amount, wanted=amount))
            phrases += re.findall(r"^\d{7,}$", text)  # a barcode may be written in groups
        elif text not in YES_OR_NO:  # 〇 is both yes and zero
            phrases.append(in_western_years(with_digits(text)))
    return texts, [*readers, partial(kinds.words, phrases=phrases)] if phrases else readers


def score(question: Question, answer: str) -> Score:
    references, readers = _accepted(question.reference)
    written = plain(answer)
    said = written.lower()
    if not references:
        return wrong(tr("The question has no reference."))
    if (said.strip(_AROUND) or answer.strip()) in references:
        return right(tr("The answer is the reference."), written.strip(_AROUND) or answer.strip())
    if not said:
        return wrong(tr("The answer is empty."))
    asked = plain(question.text).lower()
    if not (said := without_echo(said, asked)):
        return wrong(tr("The answer only repeats the question, or asks another."))
    scores = (_marked(read(asked, said), written) for read in readers)
    return max(scores, key=lambda each: (each.points, each.unclear))


def _marked(found: kinds.Found, written: str) -> Score:
    answer = AnswerText(found.question, found.text, found.mentions, found.kind)
    meant = answer.conclusion()
    shown = {m.value: found.text[m.start : m.end] for m in ([meant] if meant else answer.mentions[:8])}
    for value, text in shown.items():  # in the answer's own case
        if (at := written.lower().find(text)) >= 0:
            shown[value] = written[at : at + len(text)]
    given = ", ".join(shown.values())
    extracted = ", ".join(map(found.extract, shown.values())) or found.extract(first_sentence(written))
    values = {mention.value for mention in answer.mentions}
    if meant and meant.value == kinds.RIGHT:
        return right(tr("The answer gives the reference."), extracted)
    if kinds.RIGHT in values and not (meant and answer.is_announced(meant)):
        return unclear(
            tr("The answer mentions the reference, but does not plainly conclude with it."), extracted
        )
    if kinds.PERHAPS in values or (found.may_be_reworded and not (meant and meant.value != kinds.OTHER)):
        return unclear(tr("The answer may mean the reference, but says it in another way."), extracted)
    if meant:
        return wrong(tr("The answer gives {given}, which is not the reference.", given=given), extracted)
    return wrong(tr("The answer does not give the reference."), extracted)
