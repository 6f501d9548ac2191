"""Opening the engine for a model that is ready. Each engine's libraries load only if it is chosen."""

from pathlib import Path
from typing import TYPE_CHECKING

from edge_heron.device.extras import require_onnxruntime
from edge_heron.device.hardware import hardware_for
from edge_heron.engines.engine import Engine
from edge_heron.engines.gguf_files import GgufPair, fetch_pair
from edge_heron.engines.resolve import Ready, resolve
from edge_heron.events import Confirm, Listener, Notice
from edge_heron.records.model import Model
from edge_heron_models.bundle import Bundle, open_bundle
from edge_heron_models.catalogue import refuse_faulty
from edge_heron_models.errors import EdgeHeronError
from edge_heron_models.families import LLAMA_CPP

if TYPE_CHECKING:
    from edge_heron.runtime.vision.embeddings import SharedEmbeddings
    from edge_heron.runtime.weights import Weights

_NO_TILING = "`tiling=False` is for bundles of SmolVLM; give this model `max_image_tokens` instead"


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
    from edge_heron.engines.identity import identity_of, identity_of_gguf
    from edge_heron.engines.local import LocalEngine
    from edge_heron.runtime.model import LocalModel

    hardware = hardware_for(model)
    found = local_files(model, ready, on_event, confirm)
    weights = weights_of(found)
    if isinstance(found, Bundle):
        identity = identity_of(found, model.tiling)
        is_scaled = weights.spec is None or (model.tiling and found.manifest.family.has_tiling)
    else:
        identity = identity_of_gguf(found, weights)
        is_scaled = True
    limit = model.max_image_tokens
    local = LocalModel(weights, hardware, model.tiling, limit, shared)
    if local.frontend:
        local.require_image_limit(local.frontend.least_image_tokens)
    return LocalEngine(local, identity.with_image_limit(limit) if is_scaled else identity, hardware)


def local_files(
    model: Model, ready: Ready, on_event: Listener, confirm: Confirm | None, must_fit: bool = True
) -> Bundle | GgufPair:
    """Downloads a GGUF model if need be. With `must_fit`, not one that is plainly too large."""
    found = ready.weights
    assert found is not None
    if isinstance(found, Path):
        if model.mmproj is not None:
            raise EdgeHeronError(f"`mmproj` is for a GGUF model, and {found} is a bundle")
        bundle = open_bundle(found)
        if bundle.manifest.family is not LLAMA_CPP:
            require_onnxruntime()
        elif not model.tiling:
            raise EdgeHeronError(_NO_TILING)
        return bundle
    if not model.tiling:
        raise EdgeHeronError(_NO_TILING)
    if isinstance(found, GgufPair):
        return found
    from edge_heron.runtime.planning import Needs, allowance, require_fit

    if must_fit and (size := found.repository.missing_bytes(found.files)):
        # The least that it could need: its KV cache is known only once the header is here.
        needs = Needs(size, encoder_bytes=0, cell_bytes=1, image_cells=0, answer_cells=1, separable=False)
        require_fit(found.repository.name, needs, None, allowance(hardware_for(model)))
    return fetch_pair(found.repository, found.files, on_event, confirm)


def weights_of(found: Bundle | GgufPair) -> "Weights":
    from edge_heron.runtime.weights import Weights

    if isinstance(found, Bundle):
        return Weights.of_bundle(found)
    weights = Weights.of_gguf(found.parts, found.mmproj)
    refuse_faulty(checksums=weights.checksums.values())
    return weights


def open_weights(model: Model, on_event: Listener, confirm: Confirm | None) -> "Weights":
    """For a command that examines a local model, and converts none."""
    found = resolve(model, on_event)
    if not isinstance(found, Ready):
        raise EdgeHeronError(f"{model.name} is a checkpoint, not a bundle or a GGUF model; convert it first")
    return weights_of(local_files(model, found, on_event, confirm))
