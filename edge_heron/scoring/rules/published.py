"""The rules that follow a published benchmark's own scorer."""

import re
import unicodedata
from collections import Counter
from functools import lru_cache

from edge_heron.records.questions import Question
from edge_heron.records.scores import Score
from edge_heron.scoring.rules.outcomes import part
from edge_heron.text.language import tr

_PUNCTUATION = ';/[]"{}()=+\\_-><@`,?!'
_NUMBERS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"]
_CONTRACTIONS = (
    "ain't aren't can't could've couldn't didn't doesn't don't hadn't hasn't haven't he'd he's how'd how'll "
    "how's isn't it'd it'll ma'am mightn't might've mustn't must've needn't not've o'clock oughtn't shan't "
    "should've shouldn't somebody'll somebody's someone'd someone'll someone's something'd something'll "
    "that's there'd there're there's they'd they'll they're they've 'twas wasn't we've weren't what'll "
    "what're what's what've when's where'd where's where've who'd who'll who's who've why'll why're why's "
    "won't would've wouldn't y'all you'd you'll you're you've"
)
_WORDS = {word.replace("'", ""): word for word in _CONTRACTIONS.split()}
_WORDS |= {"none": "0"} | {word: str(n) for n, word in enumerate(_NUMBERS)}


def _cer_text(text: str) -> str:
    lines = unicodedata.normalize("NFKC", text).replace("\\n", "\n").strip().split("\n")
    return "\n".join(" ".join(line.split()) for line in lines).lower()


def cer(question: Question, answer: str) -> Score:
    """One minus the character error rate, as llm-jp-eval-mm computes it."""
    from rapidfuzz.distance import Levenshtein  # most reports never need it

    wanted, given = _cer_text(question.reference), _cer_text(answer)
    length = max(len(wanted), 1)
    edits = Levenshtein.distance(wanted, given, score_cutoff=length)
    if edits > length:
        return part(0, tr("The answer needs more edits than the reference has characters."), given)
    return part(
        1 - edits / length,
        tr("The edit distance is {edits}, in a reference of length {n}.", edits=edits, n=len(wanted)),
        given,
    )


def _characters(text: str) -> str:
    return "".join(text.replace("###", "").replace("***", "").lower().split())


def char_f1(question: Question, answer: str) -> Score:
    """CC-OCR's F1 over characters, whatever their order. As there, width counts."""
    given = _characters(answer)
    wanted = _characters(question.reference)
    shared = (Counter(wanted) & Counter(given)).total()
    extra = len(given) - shared
    why = tr(
        "The answer has {shared} of the reference's {n} characters, and {extra} others.",
        shared=shared,
        n=len(wanted),
        extra=extra,
    )
    return part(2 * shared / (len(wanted) + len(given)) if shared else 0, why, given)


@lru_cache(maxsize=4096)
def _vqa_text(text: str) -> str:
    text = " ".join(text.split())
    grouped = re.search(r"\d,\d", text)
    gaps = {
        c: "" if grouped or f"{c} " in text or f" {c}" in text else " " for c in _PUNCTUATION if c in text
    }
    words = re.sub(r"\.(?!\d)", "", text.translate(str.maketrans(gaps))).lower().split()
    return " ".join(_WORDS.get(word, word) for word in words if word not in ("a", "an", "the"))


def vqa(question: Question, answer: str) -> Score:
    """VQA's accuracy over several people's answers. Texts are always normalized, as in lmms-eval."""
    people = [_vqa_text(said) for said in question.reference.split("|")]
    given = _vqa_text(answer)
    same = people.count(given)
    points = sum(min(3, same - (left_out == given)) for left_out in people) / (3 * len(people))
    return part(points, tr("{same} of {n} people gave this answer.", same=same, n=len(people)), given)
