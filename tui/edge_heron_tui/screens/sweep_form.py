"""Choosing what a sweep tries, and what is good enough."""

from pathlib import Path

from textual.widgets import Input

from edge_heron.text.language import tr
from edge_heron.text.quantities import parse_size, size_text
from edge_heron_models.precisions import DEFAULT_SWEEP, QUANTIZATIONS
from edge_heron_tui.screens.dialogs import Form, field
from edge_heron_tui.session import Session
from edge_heron_tui.tasks import SweepChoices, Task
from edge_heron_tui.widgets.option_row import OptionRow

_TILINGS = {"yes": (True,), "no": (False,), "both": (True, False)}
_IMAGE_TOKENS = ("64", "256", "512", "1024", "all")


def sweep_form(session: Session, task: Task) -> Form[Task]:
    settings = session.launch.settings
    shown_memory = size_text(settings.max_memory) if settings.max_memory else ""

    def accept(
        quants: str, tiling: str, tokens: str, prompt: str, least: str, memory: str, latency: str, prefer: str
    ) -> Task:
        try:
            most = settings.max_memory if memory == shown_memory else parse_size(memory) if memory else None
        except ValueError:
            raise ValueError(tr("Max memory is a size with its unit, such as 5.2GB.")) from None
        choices = {
            "quants": quants.split() or None,
            "tilings": _TILINGS[tiling],
            "image_tokens": [None if each == "all" else each for each in tokens.split()] or [None],
            "prompts": [None, prompt] if prompt else [None],
            "min_score": _number(least, tr("Min score is a number from 0 to 100.")),
            "max_memory": most,
            "max_latency": _number(latency.removesuffix("s"), tr("Max latency is a number of seconds.")),
            "prefer": prefer or None,
        }
        chosen = task.model_copy(update={"sweep": SweepChoices.model_validate(choices)})
        chosen.sweep_options(settings)  # so that what it refuses is shown here
        return chosen

    fields: dict[str, Input | OptionRow] = {
        tr("Quantize to"): OptionRow({name: name for name in QUANTIZATIONS}, several=True),
        tr("Tiling"): OptionRow(
            {"yes": tr("yes"), "no": tr("no"), "both": tr("both")}, "yes" if settings.tiling else "no"
        ),
        tr("Image tokens"): OptionRow(
            {n: tr("no limit") if n == "all" else n for n in _IMAGE_TOKENS}, several=True
        ),
        tr("Second prompt"): field(None, tr("another to try, with {{question}} in it")),
        tr("Min score"): field(None, tr("what is good enough to ship, from 0 to 100")),
        tr("Max memory"): field(shown_memory, tr("what is free, or such as 5.2GB")),
        tr("Max latency"): field(None, tr("seconds for one question; any, if empty")),
        tr("Prefer"): OptionRow(
            {"": tr("score"), "speed": tr("speed"), "size": tr("size"), "memory": tr("memory")}
        ),
    }
    about = tr(
        "{models} on {benchmark}. ← and → choose, and Space ticks. With no quantization ticked, a bundle is "
        "tried as it is, and a checkpoint at {usual}.",
        models=", ".join("/".join(Path(name).parts[-2:]) for name in task.models),
        benchmark=Path(task.bench).name,
        usual=", ".join(DEFAULT_SWEEP),
    )
    return Form(tr("Sweep"), about, fields, accept)


def _number(text: str, meaning: str) -> float | None:
    try:
        return float(text) if text else None
    except ValueError:
        raise ValueError(meaning) from None
