"""The drawn benchmark's questions. Each is asked in English and in Japanese, and scored by rule."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from pathlib import Path

from edge_heron.benchmarks.benchmark import GENERAL_RUBRIC, Benchmark
from edge_heron.benchmarks.drawn.catalogue import NAME
from edge_heron.benchmarks.drawn.marks import Mark
from edge_heron.benchmarks.drawn.scenes import JAPANESE, KINDS, Dice, Fact
from edge_heron.files.owned import writing_into
from edge_heron.records.questions import Question

_ROUNDS = 8
"""A round is one picture of each kind, so the first questions are a fair spread."""
_PICTURES = {f"{kind}-{n + 1}.png": kind for n in range(_ROUNDS) for kind in KINDS}
_LETTERS = "ABCD"
_BRIEFLY = {"en": "Answer briefly.", "ja": "簡潔に答えてください。"}
_BY_LETTER = {"en": "Answer with the letter.", "ja": "選択肢のアルファベットだけで答えてください。"}


def load_drawn(folder: Path, images: bool) -> Benchmark:
    """Draws the pictures into `folder`/images the first time that they are wanted."""
    scenes = {image: KINDS[kind](Dice(image)) for image, kind in _PICTURES.items()}
    # Every letter is right equally often, so a model that always says A scores what chance does.
    letters = cycle("BDACCADB")
    questions: list[Question] = []
    for image, (_, facts) in scenes.items():
        for fact in facts:
            letter = next(letters) if fact.options else None
            questions += _in_both_languages(len(questions), image, _PICTURES[image], fact, letter)
    if images:
        draw_missing(folder, {image: marks for image, (marks, _) in scenes.items()})
    return Benchmark(NAME, folder / "images", tuple(questions))


def draw_missing(folder: Path, pictures: Mapping[str, Sequence[Mark]]) -> None:
    if missing := [image for image in pictures if not (folder / "images" / image).is_file()]:
        from edge_heron.benchmarks.drawn.pictures import draw

        with writing_into(folder) as staging:
            (staging / "images").mkdir()
            for image in missing:
                draw(pictures[image]).save(staging / "images" / image)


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
