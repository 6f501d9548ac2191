"""Logging scores and answers to Weights & Biases."""

from collections.abc import Sequence
from importlib.util import find_spec

from edge_heron.reports.boards import boards
from edge_heron.reports.leaderboard import RunReport
from edge_heron.reports.rows import answer_rows
from edge_heron.store.connection import Store
from edge_heron.store.runs import require_run
from edge_heron_models.errors import EdgeHeronError, one_line


def log_to_wandb(store: Store, reports: Sequence[RunReport], project: str) -> int:
    """One W&B run for each benchmark and judge, so that no table mixes them. Returns how many."""
    if find_spec("wandb") is None:
        raise EdgeHeronError(
            'logging to W&B needs an extra; in your clone of edge-heron, run: pip install ".[wandb]"'
        )
    import wandb

    judged = [board for board in boards(reports) if board.entries[0].judge]
    for board in judged:
        first = board.entries[0]
        scores = [
            [
                entry.name if entry.whole else f"{entry.name} ({entry.judged}/{entry.questions} judged)",
                entry.average,
            ]
            + [(entry.scores or {}).get(name) for name in first.categories]
            for entry in board.entries
        ]
        answers = [
            row
            for entry in board.entries
            for row in answer_rows(store, require_run(store, entry.name))
            if str(row["judge"] or first.judge).startswith(str(first.judge))
        ]
        setting = {
            "benchmark": first.benchmark,
            "judge": first.judge,
            "judge_parameters": first.judge_parameters,
        }
        try:
            # Or it would upload this machine's name, its packages and, on some accounts, the code.
            quiet = wandb.Settings(
                silent=True,
                console="off",
                host="edge-heron",
                save_code=False,
                disable_code=True,
                disable_git=True,
                x_save_requirements=False,
                x_disable_stats=True,
                x_disable_meta=True,
                x_disable_machine_info=True,
            )
            with wandb.init(
                project=project, name=f"{first.benchmark} {first.judge}", config=setting, settings=quiet
            ) as run:
                score_table = wandb.Table(columns=["Name", "mean", *first.categories], data=scores)
                cells = [list(row.values()) for row in answers]
                run.log({"scores": score_table, "answers": wandb.Table(columns=list(answers[0]), data=cells)})
        except wandb.Error as error:
            raise EdgeHeronError(
                f"wandb: {one_line(error)}; with no network, set WANDB_MODE=offline"
            ) from None
    return len(judged)
