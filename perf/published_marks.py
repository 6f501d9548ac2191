"""How far the rules agree with the marks that MMMU-Pro and MathVista publish for models' answers.

python -m perf.published_marks MMMU_CLONE MATHVISTA_CLONE prints JSON. Each answer on which they differ
goes to stderr, as a line of JSON.
"""

import ast
import json
import string
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from edge_heron.records.questions import Question, Rubric
from edge_heron.scoring.rules.lookup import score_by_rule

MATHVISTA = ("bard/output_bard", "claude/output_claude", "llava/output_llava_llama_2_13b")
Marked = tuple[Question, str, bool]


def asked(text: str, reference: str, options: list[object]) -> Question:
    scorer = "choice" if options else "match"
    return Question(
        0, "", text, "", None, "", reference, "", Rubric("", ""), scorer, tuple(map(str, options))
    )


def mmmu_pro(clone: Path) -> Iterator[Marked]:
    for path in sorted(clone.glob("mmmu-pro/output/*.jsonl")):
        for row in map(json.loads, path.read_bytes().splitlines()):
            question = asked(row.get("question", ""), row["answer"], ast.literal_eval(row["options"]))
            yield question, row["response"], row["if_right"]


def mathvista(clone: Path) -> Iterator[Marked]:
    for name in MATHVISTA:
        for row in json.loads((clone / "results" / f"{name}.json").read_bytes()).values():
            options = row["choices"] or []
            reference = string.ascii_uppercase[options.index(row["answer"])] if options else row["answer"]
            yield asked(row["question"], reference, options), row["response"], row["true_false"]


def tally(rows: Iterator[Marked]) -> dict[str, int]:
    counts = Counter[str]()
    for question, answer, theirs in rows:
        score = score_by_rule(question, answer)
        ours = "right" if score.points else "unclear" if score.unclear else "wrong"
        counts[f"upstream {'right' if theirs else 'wrong'}, {ours} here"] += 1
        if bool(score.points) != theirs:
            found = {"ours": ours, "question": question.text, "reference": question.reference}
            print(json.dumps(found | {"options": question.options, "answer": answer}), file=sys.stderr)
    return dict(sorted(counts.items()))


if __name__ == "__main__":
    figures = {
        "MMMU-Pro": tally(mmmu_pro(Path(sys.argv[1]))),
        "MathVista": tally(mathvista(Path(sys.argv[2]))),
    }
    print(json.dumps(figures, indent=1))
