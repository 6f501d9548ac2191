"""Opening the engine for a model that is ready. Each engine's libraries load only if it is chosen."""

from pathlib import Path
from typing import TYPE_CHECKING

from edge_heron.device.extras import require_onnxruntime
from edge_heron.device.hardware import Hardware, hardware_for
from edge_heron.engines.engine import Engine
from edge_heron.engines.gguf_files import GgufPair, fetch_pair
from edge_heron.engines.resolve import HubPair, Ready
from edge_heron.events import Confirm, Listener, Notice
from edge_heron.records.model import Model
from edge_heron_models.bundle import open_bundle
from edge_heron_models.catalogue import refuse_faulty
from edge_heron_models.errors import EdgeHeronError

if TYPE_CHECKING:
    from edge_heron.runtime.vision.shared import SharedEmbeddings


def check_settings(model: Model, on_event: Listener) -> None:
    """Before anything is downloaded or converted."""
    if model.base_url is not None:
        local = (model.mmproj, model.threads, model.max_memory, model.max_image_tokens)
        if not model.tiling or any(local) or model.device != "auto":
            raise EdgeHeronError(
                "`tiling=False`, `mmproj`, `device`, `threads`, `max_image_tokens` and `max_memory` "
                "mean nothing to a server; drop them"
            )
        if not model.base_url:  # an empty variable in a script must not send images to a default host
            raise EdgeHeronError("`base_url` is empty")
        return
    if model.parameters or model.tag or model.api_key_env or model.price:
        raise EdgeHeronError(
            "`parameters`, `tag`, `price` and `api_key_env` are for a served model; give `base_url` too"
        )
    refuse_faulty(str(model.name).partition(":")[0])
    from edge_heron.runtime.llama.devices import require_device, unused_gpu_warning

    require_device(hardware_for(model))
    if warning := unused_gpu_warning(hardware_for(model)):
        on_event(Notice(warning))


def open_engine(
    model: Model,
    ready: Ready,
    on_event: Listener,
    confirm: Confirm | None,
    shared: "SharedEmbeddings | None" = None,
) -> Engine:
    if ready.weights is None:
        from edge_heron.engines.served import ServedEngine
        from edge_heron.remote.endpoint import resolve_endpoint

        endpoint = resolve_endpoint(model.base_url, model.api_key_env)
        return ServedEngine(
            str(model.name), endpoint, model.parameters, model.tag, model.max_cost, model.price
        )
    if isinstance(ready.weights, Path):
        if model.mmproj is not None:
            raise EdgeHeronError(f"`mmproj` is for a GGUF model, and {ready.weights} is a bundle")
        require_onnxruntime()
        from edge_heron.engines.bundle import BundleEngine

        return BundleEngine(
            open_bundle(ready.weights), hardware_for(model), model.tiling, model.max_image_tokens, shared
        )
    if not model.tiling:
        raise EdgeHeronError("`tiling=False` is for bundles; an mmproj file decides its own tiling")
    from edge_heron.engines.gguf import GgufEngine

    hardware, pair = hardware_for(model), ready.weights
    if isinstance(pair, HubPair):
        pair = _fetch(pair, hardware, on_event, confirm)
    engine = GgufEngine(pair, hardware, model.max_image_tokens)  # which loads nothing yet
    refuse_faulty(checksums=(engine.identity.info.files or {}).values())
    return engine


def _fetch(pair: HubPair, hardware: Hardware, on_event: Listener, confirm: Confirm | None) -> GgufPair:
    from edge_heron.runtime.planning import Needs, plan_memory

    if size := pair.repository.missing_bytes(pair.files):
        # The least that it could need: its KV cache is known only once the header is here.
        needs = Needs(size, encoder_bytes=0, cell_bytes=1, image_cells=0, answer_cells=1, separable=False)
        plan_memory(pair.repository.name, needs, None, hardware)
    return fetch_pair(pair.repository, pair.files, on_event, confirm)
