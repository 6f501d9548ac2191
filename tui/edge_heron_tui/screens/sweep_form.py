"""Asking for a sweep's quantizations and limits."""

from dataclasses import replace
from pathlib import Path

from edge_heron.jobs.run import RunOptions
from edge_heron.jobs.sweep.options import SweepOptions
from edge_heron.text.sizes import parse_size, size_text
from edge_heron_models.precisions import DEFAULT_SWEEP
from edge_heron_tui.screens.dialogs import Form, field
from edge_heron_tui.session import Session

_TILINGS = {"yes": (True,), "no": (False,), "both": (True, False)}


def sweep_form(session: Session, models: list[str], bench: str) -> Form[SweepOptions]:
    settings = session.launch.settings
    shown_memory = size_text(settings.max_memory) if settings.max_memory else ""

    def accept(quants: str, tiling: str, memory: str, latency: str) -> SweepOptions:
        if tiling not in _TILINGS:
            raise ValueError("Tiling is yes, no or both")
        try:
            most = settings.max_memory if memory == shown_memory else parse_size(memory) if memory else None
        except ValueError as error:
            raise ValueError(f"Max memory: {error}") from None
        try:
            seconds = float(latency.removesuffix("s")) if latency else None
        except ValueError:
            raise ValueError("Max latency is a number of seconds") from None
        return SweepOptions(
            quants=tuple(quants.lower().replace(",", " ").split()) or None,
            tilings=_TILINGS[tiling],
            model=replace(settings, max_memory=most, tiling=True),
            run=RunOptions(limit=session.limit, decoding=session.decoding),
            max_latency=seconds,
        )

    fields = {
        "Quants": field(None, f"a bundle as it is; a checkpoint at {','.join(DEFAULT_SWEEP)}"),
        "Tiling": field("yes" if settings.tiling else "no", "yes, no or both"),
        "Max memory": field(shown_memory, "what is free, or such as 5.2GB"),
        "Max latency": field(None, "seconds for one question; any, if empty"),
    }
    names = ", ".join("/".join(Path(name).parts[-2:]) for name in models)
    about = f"{names} on {Path(bench).name}, with the settings under Start. Space there ticks models."
    return Form("Sweep", about, fields, accept)
