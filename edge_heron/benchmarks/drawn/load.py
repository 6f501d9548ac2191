"""The drawn benchmark's questions. Each is asked in English and in Japanese, and scored by rule."""

from itertools import cycle
from pathlib import Path

from edge_heron.benchmarks.benchmark import GENERAL_RUBRIC, Benchmark
from edge_heron.benchmarks.drawn.catalogue import NAME
from edge_heron.benchmarks.drawn.dice import Dice
from edge_heron.benchmarks.drawn.scenes import JAPANESE, KINDS, Fact
from edge_heron.files.disk import staged_folder
from edge_heron.records.questions import Question

_ROUNDS = 8
"""A round is one picture of each kind, so the first questions are a fair spread."""
_LETTERS = "ABCD"
_BRIEFLY = {"en": "Answer briefly.", "ja": "簡潔に答えてください。"}
_BY_LETTER = {"en": "Answer with the letter.", "ja": "選択肢のアルファベットだけで答えてください。"}


def load_drawn(folder: Path, images: bool) -> Benchmark:
    """Draws the pictures into `folder`/images the first time that they are wanted."""
    names = {f"{kind}-{n + 1}.png": kind for n in range(_ROUNDS) for kind in KINDS}
    scenes = {image: KINDS[kind](Dice(image)) for image, kind in names.items()}
    # Every letter is right equally often, so a model that always says A scores what chance does.
    letters = cycle("BDACCADB")
    questions: list[Question] = []
    for image, (_, facts) in scenes.items():
        for fact in facts:
            letter = next(letters) if fact.options else None
            questions += _in_both_languages(len(questions), image, names[image], fact, letter)
    if images and not all((folder / "images" / image).is_file() for image in scenes):
        from edge_heron.benchmarks.drawn.pictures import draw

        with staged_folder(folder / "images") as staging:
            for image, (marks, _) in scenes.items():
                draw(marks).save(staging / image)
    return Benchmark(NAME, folder / "images", tuple(questions))


def _in_both_languages(
    first_id: int, image: str, kind: str, fact: Fact, letter: str | None
) -> list[Question]:
    english = [option for option in fact.options if option != fact.answer]
    if letter:
        english.insert(_LETTERS.index(letter), fact.answer)
    versions = {"en": (fact.english, english), "ja": (fact.japanese, [JAPANESE[name] for name in english])}
    questions = []
    for key, (language, (asked, options)) in enumerate(versions.items(), first_id):
        lines = [asked, *(f"{_LETTERS[n]}. {option}" for n, option in enumerate(options))]
        text = "\n".join([*lines, (_BY_LETTER if letter else _BRIEFLY)[language]])
        reference, scorer = (letter, "choice") if letter else (fact.answer, "match")
        questions.append(
            Question(
                key, image, text, kind, language, "", reference, "", GENERAL_RUBRIC, scorer, tuple(options)
            )
        )
    return questions
