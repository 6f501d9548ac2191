"""`vqa`: VQA accuracy over several people's answers, as the official script computes it."""

import re
from functools import lru_cache

from edge_heron.records.questions import Question
from edge_heron.records.scores import Score
from edge_heron.scoring.rules.outcomes import part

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


def _trimmed(text: str) -> str:
    return text.replace("\n", " ").replace("\t", " ").strip()


@lru_cache(maxsize=4096)
def _normalized(text: str) -> str:
    grouped = re.search(r"\d,\d", text)
    gaps = {
        c: "" if grouped or f"{c} " in text or f" {c}" in text else " " for c in _PUNCTUATION if c in text
    }
    words = re.sub(r"\.(?!\d)", "", text.translate(str.maketrans(gaps))).lower().split()
    return " ".join(_WORDS.get(word, word) for word in words if word not in ("a", "an", "the"))


def score(question: Question, answer: str) -> Score:
    people, given = [_trimmed(said) for said in question.reference.split("|")], _trimmed(answer)
    if disagree := len(set(people)) > 1:
        people, given = [_normalized(said) for said in people], _normalized(given)
    same = people.count(given)
    points = sum(min(3, same - (left_out == given)) for left_out in people) / (3 * len(people))
    if not same and not disagree and _normalized(given) == _normalized(people[0]):
        return part(0, "Where all the people agree, VQA's rule wants their exact spelling and case.", given)
    return part(points, f"{same} of {len(people)} people gave this answer.", given)
