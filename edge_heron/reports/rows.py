"""The leaderboard and the answers as flat rows, for CSV and Weights & Biases."""

import csv
import io
import re
from collections.abc import Iterator, Sequence

from edge_heron.records.runs import Run
from edge_heron.records.scores import Score
from edge_heron.reports.boards import boards
from edge_heron.reports.leaderboard import RunReport, score_in
from edge_heron.reports.results import transcript
from edge_heron.store.connection import Store
from edge_heron.store.runs import run_answers
from edge_heron.text.escaping import escaped

Record = dict[str, str | float | None]
# Where a spreadsheet may start a cell. One that splits at semicolons or tabs pays no heed to our quotes.
_FORMULA_START = re.compile(r'(?:^|(?<=[;\t\n]))(?=(?:[^\S\t\n]|")*[=+\-@＝＋－＠])')


def score_rows(reports: Sequence[RunReport]) -> Iterator[Record]:
    for board in boards(reports):
        for entry in board.entries:
            row: Record = {
                name: getattr(entry, name) for name in ("name", "benchmark", "judge", "judge_endpoint")
            }
            row["rank"] = board.rank(entry)
            row |= {name: getattr(entry, name) for name in ("questions", "answered", "judged", "failed")}
            low, high = entry.pooled_interval or (None, None)
            later: Record = {"pooled": entry.pooled, "pooled_low": low, "pooled_high": high}
            later |= {"correct": entry.correct, "unclear": entry.unclear, **entry.signs}
            settlers = ", ".join(entry.settled_by or ())
            later |= {"score_at_most": entry.score_at_most, "settled_by": settlers or None}
            if entry.fields:
                later |= {"wholly_right": entry.wholly_right, "valid_json": entry.valid_json}
                for name, points in entry.fields.items():
                    low, high = (entry.field_intervals or {})[name] or (None, None)
                    later |= {f"field_{name}": points, f"field_{name}_low": low, f"field_{name}_high": high}
            groups = {"": ["average", *entry.categories], "subcategory_": list(entry.subcategories or ())}
            for prefix, names in groups.items():
                for name in names:
                    # A category may be called "name".
                    column = f"category_{name}" if prefix + name in row | later else prefix + name
                    score, interval = score_in(entry, name, subcategory=bool(prefix))
                    low, high = interval or (None, None)
                    row |= {column: score, f"{column}_low": low, f"{column}_high": high}
            yield row | _costs(entry) | later


def answer_rows(store: Store, run: Run) -> Iterator[Record]:
    """One for each answer and judge."""
    exchanges, stored = transcript(store, run), run_answers(store, run.name)
    for exchange in exchanges:
        question = exchange.question
        generated = stored[question.id].generated if question.id in stored else None
        for judge in list(exchange.results) or ([""] if exchange.answer is not None else []):
            result = exchange.results.get(judge)
            score = result if isinstance(result, Score) else None
            yield {
                "name": run.name,
                "question_id": str(question.id),
                "image": question.image,
                "category": question.category,
                "subcategory": question.subcategory,
                "question": question.text,
                "answer": exchange.answer,
                "reference": question.reference,
                "judge": judge or None,
                "answer_mark": score.points if score else None,
                "reference_mark": score.out_of if score else None,
                "reasons": result.explanation if result else None,
                "scorer": question.scorer,
                "extracted": score.extracted if score else None,
                "cut_off": int(exchange.cut_off),
                "confidence": generated.confidence if generated else None,
                "unclear": int(score.unclear) if score else None,
            }


def as_csv(rows: Sequence[Record]) -> str:
    columns, text = list(dict.fromkeys(name for row in rows for name in row)) or ["name"], io.StringIO()
    lines: list[Sequence[object]] = [columns, *([row.get(name) for name in columns] for row in rows)]
    csv.writer(text, lineterminator="\n").writerows([_inert_cell(cell) for cell in cells] for cells in lines)
    return "\ufeff" + text.getvalue()  # without it, Excel does not read UTF-8


def _inert_cell(cell: object) -> object:
    """A spreadsheet would run text that starts like a formula, even inside quotes."""
    if not isinstance(cell, str):
        return cell
    return _FORMULA_START.sub("'", escaped(cell.replace("\r\n", "\n")))


def _costs(entry: RunReport) -> Record:
    speed, device, drift = entry.speed, entry.device, entry.drift_record
    return {
        "quant": entry.model_info.quant,
        "bytes": entry.model_info.bytes,
        "mean_kl": drift.mean_kl if drift else None,
        "first_token_s": speed.first_token_s if speed else None,
        "tokens_per_s": speed.tokens_per_s if speed else None,
        "seconds_per_answer": speed.seconds_per_answer if speed else None,
        "peak_memory_bytes": device.peak_memory_bytes if device else None,
        "joules_per_answer": device.joules_per_answer if device else None,
        "machine": device.machine if device else None,
        "cost_usd": entry.cost_usd,
        "reproduce": " && ".join(entry.reproduce),
    }
