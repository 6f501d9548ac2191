"""Converting a model in order to run it on this device."""

from pathlib import Path

from edge_heron.events import Confirm, Listener
from edge_heron.extras import require_convert
from edge_heron.model_choice import Model


def convert_to_run(
    model: Model, out: Path, quant: str | None = None, *, on_event: Listener, confirm: Confirm | None
) -> None:
    """Refuses before any download what would not fit. Meant for a process of its own.

    The memory is read before PyTorch loads, because the process that answers will not hold PyTorch.
    """
    require_convert("convert")
    from edge_heron.runtime.devices import Hardware
    from edge_heron.runtime.planning import allowance

    allowed = allowance(Hardware(model.device, model.threads, model.max_memory))
    from edge_heron_convert.convert import ConvertOptions, convert

    convert(model.name, out, ConvertOptions(quant, must_fit=allowed), on_event, confirm)
