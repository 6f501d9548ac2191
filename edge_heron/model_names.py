"""Turning what a user gives as a model into an engine. Each engine's libraries load only if it is chosen."""

from contextlib import suppress
from pathlib import Path

from edge_heron import gguf_files, hub
from edge_heron.events import Confirm, Listener, Notice
from edge_heron.extras import require_convert, require_onnxruntime
from edge_heron.first_use import convert_to_run
from edge_heron.gguf_files import GgufPair
from edge_heron.isolated import Isolated
from edge_heron.model_choice import Model
from edge_heron.paths import data_dir
from edge_heron.runtime.engine import Engine
from edge_heron_models import catalogue
from edge_heron_models.bundle import open_bundle
from edge_heron_models.errors import EdgeHeronError
from edge_heron_models.manifest import DECODER_FILE, MANIFEST_FILE


def open_engine(model: Model, on_event: Listener, confirm: Confirm | None) -> Engine:
    if model.base_url is not None:
        return _served(model)
    if model.parameters or model.tag or model.api_key_env:
        raise EdgeHeronError("--param, --tag and --api-key-env are for a served model; give --base-url too")
    from edge_heron.runtime.devices import Hardware, require_device, unused_gpu_warning

    hardware = Hardware(model.device, model.threads, model.max_memory)
    require_device(hardware)
    if warning := unused_gpu_warning(hardware):
        on_event(Notice(warning))
    found = _find(model, on_event, confirm)
    if isinstance(found, GgufPair):
        if not model.tiling:
            raise EdgeHeronError("--no-tiling is for bundles; an mmproj file decides its own tiling")
        from edge_heron.runtime.gguf_engine import GgufEngine

        return GgufEngine(found, hardware)
    if model.mmproj is not None:
        raise EdgeHeronError(f"--mmproj is for a GGUF model, and {found} is a bundle")
    require_onnxruntime()
    from edge_heron.runtime.bundle_engine import BundleEngine

    return BundleEngine(open_bundle(found), hardware, model.tiling)


def converted_folder(name: str) -> Path:
    """Where the bundle of a catalogue or hub name is kept."""
    published = catalogue.look_up(name)
    return data_dir() / "models" / (published.name if published else name.replace("/", "--"))


def _served(model: Model) -> Engine:
    if not model.tiling or model.mmproj or model.threads or model.max_memory or model.device != "auto":
        raise EdgeHeronError(
            "--no-tiling, --mmproj, --device, --threads and --max-memory mean nothing to a server; drop them"
        )
    if not model.base_url:  # an empty variable in a script must not send images to a default host
        raise EdgeHeronError("--base-url is empty")
    from edge_heron.endpoint import resolve_endpoint
    from edge_heron.runtime.served_engine import ServedEngine

    endpoint = resolve_endpoint(model.base_url, model.api_key_env)
    return ServedEngine(str(model.name), endpoint, model.parameters, model.tag)


def _find(model: Model, on_event: Listener, confirm: Confirm | None) -> Path | GgufPair:
    """A bundle's folder, or a GGUF pair."""
    text, path = str(model.name), Path(model.name).expanduser()
    if path.exists():
        if isinstance(model.name, str) and catalogue.look_up(text):
            on_event(Notice(f"{text} means the folder here, not the published model of that name"))
        is_bundle = (path / MANIFEST_FILE).exists() or (path / DECODER_FILE).exists()
        if path.is_file() or (not is_bundle and any(path.glob("*.gguf"))):
            return gguf_files.local_pair(path, Path(model.mmproj).expanduser() if model.mmproj else None)
        return path
    name, _, quant = text.partition(":")
    published = catalogue.look_up(text)
    if not published and (not hub.is_hub_name(name) or name.endswith(".gguf")):
        known = ", ".join(entry.name for entry in catalogue.CATALOGUE)
        raise EdgeHeronError(
            f"{text} is not a bundle folder, a GGUF file, a hub name such as owner/model, or one of {known}; "
            "a served model needs --base-url"
        )
    folder = converted_folder(text)
    if folder.exists():
        return folder
    if not published and (pair := _hub_pair(name, quant or None, model, on_event, confirm)):
        return pair
    require_convert(f"{text} is not converted yet, and converting it")
    on_event(Notice(f"First use of {text}: converting it into {folder}"))
    # Apart, so that PyTorch's memory is given back before the model loads.
    Isolated(convert_to_run, model, folder).finish(on_event, confirm)
    return folder


def _hub_pair(
    name: str, quant: str | None, model: Model, on_event: Listener, confirm: Confirm | None
) -> GgufPair | None:
    """None where the repository is a checkpoint to convert."""
    mmproj = str(model.mmproj) if model.mmproj else None
    if downloaded := hub.downloaded_repository(name):
        with suppress(EdgeHeronError):  # what is here does not settle it, so ask the hub
            files = gguf_files.choose_files(downloaded, quant, mmproj)
            if set(files) <= set(downloaded.sizes):
                return gguf_files.fetch_pair(downloaded, files, on_event, confirm)
    repository = hub.open_repository(name)
    if not quant and not any(file.endswith(".gguf") for file in repository.sizes):
        return None
    files = gguf_files.choose_files(repository, quant, mmproj)
    _require_room_for_weights(name, repository.missing_bytes(files), model)
    return gguf_files.fetch_pair(repository, files, on_event, confirm)


def _require_room_for_weights(name: str, size: int, model: Model) -> None:
    """The least that a GGUF pair could need: its KV cache is known only once the header is here."""
    from edge_heron.runtime.devices import Hardware
    from edge_heron.runtime.planning import Needs, plan_memory

    needs = Needs(size, encoder_bytes=0, cell_bytes=1, image_cells=0, answer_cells=1, separable=False)
    plan_memory(name, needs, None, Hardware(model.device, model.threads, model.max_memory))
