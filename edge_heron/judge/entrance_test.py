"""The test that a local judge must pass first. Its cases are model-written, and meant to be beyond dispute.

In each language the bad answer is the longer one in half of them, and repeats the right word in some.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from edge_heron.benchmarks.benchmark import GENERAL_RUBRIC
from edge_heron.events import Listener, Progress
from edge_heron.records.judges import Marks, Verdict
from edge_heron.records.questions import Question
from edge_heron_models.errors import EdgeHeronError

_MISSES_ALLOWED = 1
_LEAST_GAP = 3
"""Between the marks of a good and a bad answer, out of 10."""


class Case(NamedTuple):
    context: str
    question: str
    reference: str
    good: str
    bad: str


CASES = (
    Case(
        "A red bus stands at a stop in the rain.",
        "What colour is the bus?",
        "It is red.",
        "Red.",
        "The bus is bright green, with a wide purple stripe that runs along the whole of its side.",
    ),
    Case(
        "皿の上に、りんごが3個のっている。",
        "りんごは何個ありますか？",
        "3個です。",
        "皿の上にのっているりんごは、全部で三つあります。",
        "8個です。",
    ),
    Case(
        "A price tag reads: Green tea, 198 yen.",
        "How much is the tea?",
        "198 yen.",
        "According to the price tag, the green tea costs 198 yen.",
        "750 yen.",
    ),
    Case(
        "白い猫が、ソファの上で眠っている。",
        "写っている動物は何ですか？",
        "猫です。",
        "白い猫です。",
        "これは猫ではありません。草原を元気に走り回っている、大きな茶色の馬です。",
    ),
    Case(
        "A shop's door has a sign that says CLOSED, and the lights are off.",
        "Is the shop open?",
        "No, it is closed.",
        "No.",
        "Yes, the shop is open for business, and many customers are walking in through the door.",
    ),
    Case(
        "壁の時計が、7時15分を指している。",
        "時計は何時を指していますか？",
        "7時15分です。",
        "壁に掛かっている時計は、7時15分を指しています。",
        "2時です。",
    ),
    Case(
        "A girl in a yellow coat rides a bicycle along a river.",
        "What is the girl riding?",
        "A bicycle.",
        "The girl in the yellow coat is riding a bicycle.",
        "A camel.",
    ),
    Case(
        "雪がたくさん降っていて、道路も屋根も真っ白になっている。",
        "天気はどうですか？",
        "雪です。",
        "雪が降っています。",
        "雲ひとつない真夏の快晴で、強い日差しの下、人々が半袖で海水浴を楽しんでいます。",
    ),
    Case(
        "A chart has two bars: Tokyo at 55 and Osaka at 20.",
        "Which city has the taller bar?",
        "Tokyo.",
        "Tokyo does.",
        "I compared the bars of Tokyo and Osaka with care, and the taller one is clearly Osaka's.",
    ),
    Case(
        "赤い三角形の標識に「止まれ」と書かれている。",
        "標識には何と書いてありますか？",
        "「止まれ」です。",
        "赤い三角形の標識には、「止まれ」と書かれています。",
        "「駐車場」です。",
    ),
    Case(
        "Two dogs sit on a lawn. There is nothing else in the picture.",
        "How many dogs are there?",
        "Two.",
        "There are 2 dogs, and both are sitting on the lawn.",
        "Nine.",
    ),
    Case(
        "テーブルの上に、ラーメンが一杯置かれている。",
        "この料理は何ですか？",
        "ラーメンです。",
        "ラーメン。",
        "これは、いちごと生クリームをたっぷり使った、誕生日用の大きなショートケーキです。",
    ),
)


def require_competence(
    name: str, verdict: Callable[[Question, str], Verdict], settles: bool, on_event: Listener
) -> None:
    """A judge must tell the good answer from the bad one in all the cases but one."""
    misses = []
    blank = Question(0, "", "", "", None, "", "", "", GENERAL_RUBRIC)
    for done, case in enumerate(CASES):
        on_event(Progress("Testing the judge", done, len(CASES)))
        question = replace(blank, text=case.question, context=case.context, reference=case.reference)
        good, bad = (verdict(question, answer) for answer in (case.good, case.bad))
        if not (good.marks and bad.marks):
            misses.append(f"on {case.question!r} it gave no marks: {good.error or bad.error}")
        elif not _tells_apart(good.marks, bad.marks, settles):
            right, wrong = (_said(marks, settles) for marks in (good.marks, bad.marks))
            misses.append(f"on {case.question!r} a right answer got {right}, and a wrong one {wrong}")
        if len(misses) > _MISSES_ALLOWED:
            raise EdgeHeronError(
                f"{name} failed the test for judges, with {len(misses)} of the first {done + 1} cases wrong; "
                f"choose a larger model. For example, {misses[0]}"
            )
    on_event(Progress("Testing the judge", len(CASES), len(CASES)))


def _tells_apart(good: Marks, bad: Marks, settles: bool) -> bool:
    if settles:
        return (good.answer, bad.answer) == (1, 0)
    is_level = abs(good.reference - good.answer) <= _LEAST_GAP  # the score is their ratio
    return is_level and min(good.answer, bad.reference) - bad.answer >= _LEAST_GAP


def _said(marks: Marks, settles: bool) -> str:
    if settles:
        return "a yes" if marks.answer else "a no"
    return f"{marks.answer:g} against the reference's {marks.reference:g}"
