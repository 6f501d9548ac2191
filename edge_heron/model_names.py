"""Turning what a user gives as a model into an engine."""

from pathlib import Path

from edge_heron.events import Confirm, Listener, Notice
from edge_heron.extras import require_convert
from edge_heron.hub import is_hub_name
from edge_heron.paths import data_dir
from edge_heron.runtime.bundle_engine import BundleEngine
from edge_heron.runtime.decoder import require_device
from edge_heron.runtime.devices import Hardware
from edge_heron.runtime.engine import Engine
from edge_heron_models import catalogue
from edge_heron_models.bundle import open_bundle
from edge_heron_models.errors import EdgeHeronError
from edge_heron_models.precisions import DEFAULT_QUANT


def open_engine(model: str | Path, hardware: Hardware, on_event: Listener, confirm: Confirm | None) -> Engine:
    require_device(hardware)
    return BundleEngine(open_bundle(_bundle_folder(str(model), on_event, confirm)), hardware)


def _bundle_folder(model: str, on_event: Listener, confirm: Confirm | None) -> Path:
    path, published = Path(model).expanduser(), catalogue.look_up(model)
    if path.exists():
        return path
    if not published and not is_hub_name(model):
        known = ", ".join(entry.name for entry in catalogue.CATALOGUE)
        raise EdgeHeronError(
            f"{model} is not a bundle folder, a hub name such as owner/model, or one of {known}"
        )
    name = published.name if published else model.replace("/", "--")
    folder = data_dir() / "models" / f"{name}-{DEFAULT_QUANT}"
    if not folder.exists():
        require_convert(f"{model} is not converted yet, and converting it")
        on_event(Notice(f"First use of {model}: converting it into {folder}"))
        from edge_heron_convert.convert import ConvertOptions, convert

        convert(model, folder, ConvertOptions(), on_event, confirm)
    return folder
