"""The questions and answer lengths of perf.heron_7b. As a program, `edge-heron run` held to those lengths."""

import math
import random
import sys
from dataclasses import replace
from statistics import NormalDist
from unittest.mock import patch

from edge_heron.benchmarks.load import load_benchmark
from edge_heron.records.questions import Question, QuestionId, by_image

# A log-normal with Heron-GIT's median of 23 tokens on Heron-Bench, cut at its longest, has its mean of 42.
_MEDIAN, _SIGMA, _LONGEST = 23, 1.2, 219
_EOS = 3


def first_questions(bench: str, images: int) -> list[Question]:
    groups = list(by_image(load_benchmark(bench).questions).values())
    return [question for group in groups[:images] for question in group]


def answer_lengths(questions: list[Question]) -> dict[QuestionId, int]:
    """One from each equal slice of the distribution, dealt by seed: ten plain draws would stray."""
    spread = NormalDist(math.log(_MEDIAN), _SIGMA)
    lengths = [round(math.exp(spread.inv_cdf((i + 0.5) / len(questions)))) for i in range(len(questions))]
    random.Random(0).shuffle(lengths)
    return {question.id: min(length, _LONGEST) for question, length in zip(questions, lengths, strict=True)}


def answer_tokens(length: int) -> list[int]:
    """Random weights would never stop by themselves."""
    return [*random.Random(length).choices(range(1000, 60000), k=length - 1), _EOS]


def main(bundle: str, bench: str, images: str, *options: str) -> None:
    from edge_heron.cli.main import cli
    from edge_heron.runtime.generation import ContextBudget, GenerationRequest

    questions = first_questions(bench, int(images))
    lengths, plan = iter(answer_lengths(questions).values()), ContextBudget.plan

    def planned(room: ContextBudget, prompt_ids: list[int], limit: int | None) -> GenerationRequest:
        # The limit stays the model's own: the runtime must not know how long an answer will be.
        return replace(plan(room, prompt_ids, limit), forced=answer_tokens(next(lengths)))

    with patch.object(ContextBudget, "plan", planned):
        cli(["run", "--model", bundle, "--bench", bench, "--limit", str(len(questions)), *options])


if __name__ == "__main__":
    main(*sys.argv[1:])
