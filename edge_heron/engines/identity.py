"""What a local model's runs are called, and filed under."""

from typing import Any

from edge_heron.engines.engine import ModelIdentity
from edge_heron.engines.gguf_files import GgufPair
from edge_heron.records.runs import ModelInfo
from edge_heron.runtime.weights import Weights
from edge_heron_models.bundle import Bundle
from edge_heron_models.hashing import content_key


def identity_of_gguf(pair: GgufPair, weights: Weights) -> ModelIdentity:
    details: dict[str, Any] = {
        "family": "gguf",
        "source": pair.source,
        "files": {path.name: checksum for path, checksum in weights.checksums.items()},
        "bytes": sum(path.stat().st_size for path in weights.checksums),
    }
    if calibration := weights.calibration:
        details["calibration"] = calibration.benchmark
    images = calibration.images if calibration else ()
    info = ModelInfo(**details)
    return ModelIdentity(pair.label, weights.fingerprint, info, images, takes_images=pair.mmproj is not None)


def identity_of(bundle: Bundle, tiling: bool) -> ModelIdentity:
    manifest = bundle.manifest
    label, fingerprint = f"{manifest.name}-{manifest.quant}", bundle.fingerprint
    details: dict[str, Any] = {
        "family": manifest.model.family,
        "source": manifest.source.name,
        "revision": manifest.source.revision,
        "quant": manifest.quant,
        "vision": manifest.vision,
        "bytes": sum(entry.bytes for entry in manifest.files.values()),
    }
    if manifest.vision != manifest.family.usual_vision and not manifest.vision_by_default:
        label += f"-{manifest.vision}"
    if manifest.calibration:
        label, details["calibration"] = f"{label}-calibrated", manifest.calibration.benchmark
    if manifest.family.has_tiling:
        details["tiling"] = tiling
        if not tiling:
            label, fingerprint = f"{label}-untiled", content_key(fingerprint, "untiled")
    details["fingerprint"] = fingerprint
    images = manifest.calibration.images if manifest.calibration else ()
    return ModelIdentity(label, fingerprint, ModelInfo(**details), images)
