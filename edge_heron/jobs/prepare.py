"""From a model's name to its engine, converting it on first use."""

import gc
from pathlib import Path

from edge_heron.device.extras import require_convert
from edge_heron.device.hardware import hardware_for
from edge_heron.engines.engine import Engine
from edge_heron.engines.opening import check_settings, open_engine
from edge_heron.engines.resolve import NeedsConversion, Ready, resolve
from edge_heron.events import Confirm, Listener, Notice
from edge_heron.jobs.child import ChildJob
from edge_heron.records.model import Model
from edge_heron.runtime.vision.shared import SharedEmbeddings
from edge_heron_models.bundle import why_not_a_bundle
from edge_heron_models.errors import EdgeHeronError
from edge_heron_models.precisions import AUTO_VISION


def open_model(
    model: Model, on_event: Listener, confirm: Confirm | None, shared: SharedEmbeddings | None = None
) -> Engine:
    check_settings(model, on_event)
    found = resolve(model, on_event)
    if isinstance(found, NeedsConversion):
        if found.local:  # the user chooses its quantization and where its bundle goes
            raise EdgeHeronError(why_not_a_bundle(Path(found.source)))
        require_convert(f"{found.source} is not converted yet, and converting it")
        folder = found.bundle_folder()
        on_event(Notice(f"First use of {found.source}: converting it into {folder}"))
        # Apart, so that PyTorch's memory is given back before the model loads.
        ChildJob(convert_to_run, model, folder).finish(on_event, confirm)
        found = Ready(folder)
    return open_engine(model, found, on_event, confirm, shared)


def convert_to_run(
    model: Model, out: Path, quant: str | None = None, *, on_event: Listener, confirm: Confirm | None
) -> None:
    """Refuses before any download what would not fit. Meant for a process of its own.

    The memory is read before PyTorch loads, because the process that answers will not hold PyTorch.
    """
    require_convert("convert")
    from edge_heron.runtime.planning import allowance

    allowed = allowance(hardware_for(model))
    from edge_heron_convert.convert import ConvertOptions, convert

    gc.freeze()  # or each of the converter's collections walks all of PyTorch
    convert(model.name, out, ConvertOptions(quant, AUTO_VISION, must_fit=allowed), on_event, confirm)
